#pragma once

#include "services/job_tracking/job_diagnoses.hpp"
#include "services/job_tracking/job_tallies.hpp"
#include "services/job_tracking/warning_mailer.hpp"

namespace gpuward::hub {

// Keeps the running jobs' tallies up to date, raises a card's findings while the job still runs, and gives them to its
// verdict. Not thread-safe.
class Watcher {
 public:
  Watcher(Context& context, JobDiagnoses& diagnoses, JobTallies& tallies)
      : context_(context), diagnoses_(diagnoses), tallies_(tallies) {}

  Result<> update();
  // Returns the warnings for owners that held at the last update.
  const std::vector<DueWarning>& warnings() const { return warnings_; }

 private:
  Context& context_;
  JobDiagnoses& diagnoses_;
  JobTallies& tallies_;
  std::set<int64_t> watched_;
  std::vector<DueWarning> warnings_;
};

}  // namespace gpuward::hub
