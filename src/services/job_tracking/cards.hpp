#pragma once

#include <semaphore>

#include "services/job_tracking/job_diagnoses.hpp"
#include "services/job_tracking/job_tallies.hpp"

namespace gpuward::hub {

// Builds jobs' report cards. An open job's comes from its running tally. Once all of a job's samples are in, its card
// is made from them and stored. Thread-safe.
class Cards {
 public:
  // This is called regularly while a card is built. It throws to cancel the work.
  using Interrupt = std::function<void()>;

  Cards(Context& context, JobDiagnoses& diagnoses, JobTallies& tallies)
      : context_(context), diagnoses_(diagnoses), tallies_(tallies) {}

  // Returns the card as JSON, or nullopt if the hub is too busy. Fails if the samples cannot be read. With
  // `max_gpus`, it lists only that many, the least busy ones.
  Result<std::optional<std::string>> card_of(const store::StoredJob& job, const Interrupt& interrupt,
                                             std::optional<size_t> max_gpus = std::nullopt);
  // Does the same for many jobs, whose cards are to be combined.
  Result<std::optional<std::vector<report::Card>>> abridged_cards_of(std::span<const store::StoredJob> jobs,
                                                                     const Interrupt& interrupt);

  // Stores the card of each job that has ended and whose samples are in. Call it from one thread only.
  Result<> finish_jobs();

 private:
  // An open job's card is cached for five times as long as it took to build.
  struct CachedCard {
    std::counting_semaphore<> turn{1};  // Guards the other members.
    report::Card card;
    os::Deadline good_until = os::Deadline::in(0);
  };

  Strings awaited_nodes(const JobRecord& job, double waited_s) const;
  Result<> finish_if_complete(const store::StoredJob& job);
  void reopen_completed_jobs();
  double end_of(const JobRecord& job) const;
  report::Subject subject_of(const store::StoredJob& job, double end, bool is_final) const;
  Result<report::Card> make_from_samples(const store::StoredJob& job, bool is_final, const Interrupt& interrupt);
  Result<report::Card> make_open_card(const store::StoredJob& job, const Interrupt& interrupt);

  Context& context_;
  JobDiagnoses& diagnoses_;
  JobTallies& tallies_;
  std::map<int64_t, std::pair<std::string, os::Deadline>> failures_;  // finish_jobs' errors, and when to retry.
  std::counting_semaphore<> build_slots_{4};
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<CachedCard>> cache_;
};

}  // namespace gpuward::hub
