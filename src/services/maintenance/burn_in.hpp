#pragma once

#include "services/maintenance/proof.hpp"

// The caller must have made sure that no job can start on the node.
namespace gpuward::maintenance {

// Runs the deep checks, and then heats all the GPUs at once and measures them, over and over for `duration_s`. Heat,
// slowdowns and rising error counters meanwhile are faults, even if they would only be warnings in a job.
Proof burn_in(node::Monitor& monitor, double duration_s);

// Runs only the probe and nccl-tests.
Proof measure_speeds(node::Monitor& monitor, bool through_nics);

}  // namespace gpuward::maintenance
