#pragma once

#include "services/cluster_state/context.hpp"

namespace gpuward::hub {

// Keeps the hub's latest scan of the InfiniBand fabric, and finds the jobs whose routes cross its faults. Thread-safe.
class ScanWatch {
 public:
  // Loads the stored scan.
  explicit ScanWatch(Context& context);

  // Scans from the hub's own ports.
  Result<> scan();
  // Takes a scan that was made just now, here or on another machine.
  void ingest(infiniband::Scan scan);
  void accept_cabling();

  // Returns the latest scan's warnings and faults, each with its jobs.
  Findings findings();

 private:
  void publish(infiniband::Scan scan);

  Context& context_;
  std::mutex update_mutex_;  // Orders the updates of the scan.
  std::mutex routes_mutex_;  // Guards the rest.
  std::shared_ptr<const infiniband::JudgedScan> routed_scan_;
  std::map<int64_t, std::vector<int64_t>> routes_;  // By job, the routes through each of that scan's faults.
};

}  // namespace gpuward::hub
