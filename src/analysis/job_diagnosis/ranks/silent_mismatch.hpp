#pragma once

#include <map>

#include "analysis/job_diagnosis/ranks/topology.hpp"

namespace gpuward::diagnosis {

// NCCL does not compare its members' calls, and a mismatch need not hang: it can finish with wrong data. This finds
// one in a job that goes on. Not thread-safe.
class SilentMismatch {
 public:
  // Call it every few seconds.
  void look(const RankTable& table, const Topology& topology);
  const std::optional<Root>& found() const { return found_; }

 private:
  struct Earlier {
    std::optional<uint64_t> differed_at;  // The count of launches at which two members' last calls differed.
    uint64_t finished = 0;                // The most collectives that a member had finished,
    double finished_at = 0;               // and when it reported that.
    uint64_t fewest_launched = 0;
  };

  void look_at(const RankTable& table, const Topology& topology, uint32_t communicator);

  std::map<uint64_t, Earlier> earlier_;  // By communicator.
  uint64_t version_ = 0;                 // Of the topology.
  std::optional<Root> found_;
};

}  // namespace gpuward::diagnosis
