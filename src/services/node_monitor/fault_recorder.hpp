#pragma once

#include "services/node_monitor/passive_checks.hpp"
#include "services/node_monitor/process_owners.hpp"
#include "services/remediation/state_file.hpp"
#include "sources/kernel_log/live_log.hpp"
#include "sources/kernel_log/pstore.hpp"

namespace gpuward::node {

// Reads pstore and follows the kernel log, and keeps the faults in the node's state file up to date. Not thread-safe.
class FaultRecorder {
 public:
  FaultRecorder(const os::Root& root, std::optional<uint64_t> next_record, remediation::StateFile& state,
                Result<std::string> boot_id)
      : state_(state),
        boot_id_(std::move(boot_id)),
        log_(root, next_record),
        owners_(root),
        panic_(kernel_log::read_last_panic(root, os::now())) {}

  // Reads the log, and returns whether any message has come since the last `record`.
  bool poll();
  // Stores new faults, clears those that a reset has repaired, and expires warnings older than `warning_s`. It needs
  // the GPUs and the allocations of `observed`, and fills in `kernel`, `state` and `state_problem`.
  void record(Observation& observed, bool in_job, double warning_s);
  std::optional<uint64_t> next_record() const { return log_.next(); }

 private:
  remediation::StateFile& state_;
  const Result<std::string> boot_id_;
  kernel_log::LiveLog log_;
  ProcessOwners owners_;
  const std::optional<kernel_log::StoredPanic> panic_;  // Read once, because only a reboot brings a new one.
  kernel_log::Batch pending_;                           // Kept until the state that holds its faults has been saved.
  bool has_new_messages_ = false;
  CollectorHealth health_;
};

// Stores a diagnostic's critical findings as faults, which count against their GPUs until a reset.
void record_failures(remediation::StateFile& file, const Findings& findings, const std::optional<JobId>& job);

}  // namespace gpuward::node
