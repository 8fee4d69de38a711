#pragma once

#include <semaphore>

#include "hub/context.hpp"
#include "hub/job_rows.hpp"
#include "store/jobs.hpp"

namespace gpuward::hub {

Claim claim_of(Context& context, const store::StoredJob& job, const std::string& node);

// Report cards of jobs: from the raw samples until a job's are all in, and from then on the one that was stored.
// Thread-safe.
class Cards {
 public:
  explicit Cards(Context& context) : context_(context) {}

  // As JSON.
  Result<std::string> card_of(const store::StoredJob& job);

  // Makes and stores the card of each job that has ended and whose samples are in. For one thread only.
  Result<> finish_jobs();

 private:
  // A card that is dear to make is not made again at once.
  struct Recent {
    std::timed_mutex mutex;
    std::string json;
    os::Deadline good_until = os::Deadline::in(0);
  };

  bool is_complete(const JobRecord& job, double now) const;
  Result<report::Card> make(const store::StoredJob& job, bool is_final);
  Result<report::Card> try_to_make(const store::StoredJob& job, bool is_final);

  Context& context_;
  std::map<int64_t, std::pair<std::string, os::Deadline>> failures_;  // Of finish_jobs, with when to try again.
  std::counting_semaphore<> makers_{4};
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<Recent>> recent_;
};

}  // namespace gpuward::hub
