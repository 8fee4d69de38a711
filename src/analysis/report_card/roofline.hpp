#pragma once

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
  void count(uint16_t cell);
  std::pair<uint16_t, uint32_t>& place_of(uint16_t cell);
  bool has_points() const { return memory_side_ + compute_side_ > 0; }
  std::optional<RooflinePoint> point_of(size_t pipe, const Roofs& roofs) const;

  unsigned recorded_ = 0;  // A bit for each pipe that has had a value.
  Mean<> dram_;
  std::array<Mean<>, kPipes> pipes_;
  int64_t memory_side_ = 0;
  int64_t compute_side_ = 0;
  int64_t inactive_ = 0;
  // One GPU's count in each cell, as a hash table with open addressing. A count of 0 marks a free place.
  std::vector<std::pair<uint16_t, uint32_t>> samples_;
  size_t used_places_ = 0;
  std::vector<double> seconds_;  // A job's GPU time in each cell.
};

// Computes a point from mean activities. Returns nothing for an idle pipe.
std::optional<RooflinePoint> point_at(std::string_view pipe, double activity, double dram, Figure peak_tflops,
                                      Figure gb_per_s);
// Returns `Roofline::bound` for the mean activities of the memory and of the busiest pipe.
std::string bound_of(double dram, double pipe);

}  // namespace gpuward::report
