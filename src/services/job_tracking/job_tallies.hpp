#pragma once

#include <mutex>
#include <set>

#include "analysis/report_card/job_tally.hpp"
#include "io/hub_db/jobs.hpp"
#include "services/cluster_state/context.hpp"

namespace gpuward::hub {

// Returns what is known about which of the node's GPUs the job held.
Claim claim_of(Context& context, const store::StoredJob& job, const std::string& node);

// The tally of one job that has no final card yet, to which samples are added as they arrive. Thread-safe.
class RunningTally {
 public:
  RunningTally(Context& context, const JobRecord& job) : context_(context), tally_(job, context.config.report) {}

  // Adds the samples up to `until`, for each node that has not been read in the last `max_age_s`. `interrupt` is called
  // regularly, and may throw.
  Result<> catch_up(const store::StoredJob& job, double until, double max_age_s,
                    const std::function<void()>& interrupt);
  auto read(const auto& use) const {
    const std::lock_guard lock(mutex_);
    return use(tally_);
  }

 private:
  struct Position {
    int64_t next_ms;
    std::optional<double> read_at{};  // An uptime.
  };

  Context& context_;
  mutable std::mutex mutex_;
  JobTally tally_;
  std::map<std::string, Position> nodes_;
};

// The running tallies. They are not stored, so after a restart each job's samples are read again. Thread-safe.
class JobTallies {
 public:
  explicit JobTallies(Context& context) : context_(context) {}

  // Makes one if there is none, or if the job's start has been corrected.
  std::shared_ptr<RunningTally> open(const store::StoredJob& job);
  bool contains(int64_t job) const;
  void keep_only(const std::set<int64_t>& jobs);

 private:
  Context& context_;
  mutable std::mutex mutex_;
  std::map<int64_t, std::pair<Instant, std::shared_ptr<RunningTally>>> tallies_;  // With the job's start.
};

}  // namespace gpuward::hub
