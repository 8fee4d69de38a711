#pragma once

#include <map>

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/models.hpp"
#include "analysis/report_card/tally.hpp"

namespace gpuward::report {

// Work is memory-bound or compute-bound only if it reaches this fraction of the peak.
constexpr double kNearRoof = 0.4;

// Accumulates the roofline of one GPU from rows, or of a job from its GPUs' tallies. Not thread-safe.
class RooflineTally {
 public:
  // Activity is a share of cycles, so it is scaled from the row's clock to the one that `roofs` assume.
  void add(const Row& row, const Roofs& roofs);
  // Each of the GPU's samples stands for `seconds`, and each GPU counts once in the means.
  void merge_gpu(const RooflineTally& gpu, double seconds);

  std::optional<RooflinePoint> point(const Roofs& roofs) const;
  Roofline roofline(const Roofs& roofs) const;

 private:
  void count_recent();
  bool has_points() const { return memory_side_ + compute_side_ > 0; }
  std::optional<RooflinePoint> point_of(size_t pipe, const Roofs& roofs) const;

  unsigned recorded_ = 0;  // A bit for each pipe that has had a value.
  Mean<> dram_;
  std::array<Mean<>, kPipes> pipes_;
  int64_t memory_side_ = 0;
  int64_t compute_side_ = 0;
  int64_t inactive_ = 0;
  std::array<std::vector<uint32_t>, kPipes> samples_;  // One GPU's count in each cell, by pipe.
  // Cells are counted in batches so that cache misses overlap, since many GPUs' grids outgrow the cache.
  std::array<uint16_t, 32> recent_{};
  size_t recent_count_ = 0;
  std::map<int, double> seconds_;  // A job's GPU time in each non-empty cell.
};

// Computes a point from mean activities. Returns nothing for an idle pipe.
std::optional<RooflinePoint> point_at(std::string_view pipe, double activity, double dram, Figure peak_tflops,
                                      Figure gb_per_s);
// Returns `Roofline::bound` for the mean activities of the memory and of the busiest pipe.
std::string bound_of(double dram, double pipe);

}  // namespace gpuward::report
