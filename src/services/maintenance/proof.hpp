#pragma once

#include "services/node_monitor/monitor.hpp"

namespace gpuward::maintenance {

// What the checks of a node that is out of service found.
struct Proof {
  Strings faults;
  Strings gaps;         // GPU checks that could not run, which do not count as a pass.
  std::string summary;  // "8 passed, 2 not run (dcgm, probe)"
  Measurements measurements{};
  std::optional<double> peak_celsius{};
};

Proof prove(const Assessment& assessment);
// The caller must have made sure that no job can start on the node.
Proof run_deep_checks(node::Monitor& monitor);

// Lists the processes that have a GPU open, besides gpu.allowed_processes.
Strings gpu_users(const node::Observation& observed, const NodeConfig& config, const os::Root& root);

}  // namespace gpuward::maintenance
