#pragma once

#include "analysis/health/gpu/rules.hpp"

namespace gpuward::gpu {

// Applies the rules for a live node to the readings of one file, such as `nvidia-smi -q -l` gives. Not thread-safe.
class SavedReadings {
 public:
  void add(Reading reading, std::optional<double> time);

  size_t count() const { return count_; }
  // Each has the worst severity that it reached.
  const Findings& findings() const { return findings_; }

 private:
  size_t count_ = 0;
  Trends trends_;
  Findings findings_;
};

}  // namespace gpuward::gpu
