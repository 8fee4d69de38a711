#pragma once

#include <memory>

#include "sim/nccl/profiler_abi.hpp"

namespace gpuward::sim {

// One communicator's hold on the profiler plugin, which is found, opened and closed as NCCL 2.28 does it. Without a
// plugin the mask is 0.
class Profiler {
 public:
  Profiler(uint64_t communicator, int nodes, int ranks, int rank);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // The kinds of event to raise now: those that the plugin asks for, and their ancestors.
  int wanted() const;
  // Null if the event is not among `wanted`, or the plugin declines it.
  void* start(int wanted, profiler::Descriptor descriptor) const;
  void record(void* handle, profiler::State state, uint64_t* argument = nullptr) const;
  void stop(void* handle) const;

 private:
  void* library_ = nullptr;
  const profiler::Table* table_ = nullptr;
  void* context_ = nullptr;
};

}  // namespace gpuward::sim
