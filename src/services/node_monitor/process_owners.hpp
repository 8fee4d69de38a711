#pragma once

#include "services/node_monitor/job_tracker.hpp"

namespace gpuward::node {

// Remembers which job each GPU process belongs to, because a process that causes an Xid is often gone before the log
// is read. Not thread-safe.
class ProcessOwners {
 public:
  explicit ProcessOwners(os::Root root) : root_(std::move(root)) {}

  void observe(std::span<const gpu::GpuState> gpus, double uptime);
  // A program's own fault harms only its process. If jobs share the GPU, this keeps only those that own the processes.
  void narrow_jobs(Finding& event, const Holdings& holdings) const;

 private:
  struct Owner {
    std::optional<std::string> key;
    double seen_at = 0;
  };

  const os::Root root_;
  std::map<int64_t, Owner> owners_;  // By pid.
};

}  // namespace gpuward::node
