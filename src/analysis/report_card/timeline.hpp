#pragma once

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/tally.hpp"

namespace gpuward::report {

constexpr size_t kLines = 12;

// Rounds to four significant digits, which is more than a chart can show.
Figure shortened(Figure value);

// One GPU's means over time, in at most `kMaxSteps` bins. It keeps only the bins and the lines that have values.
class GpuTimeline {
 public:
  static constexpr size_t kMaxSteps = 400;

  void add(double offset, const Row& row);

 private:
  friend class TimelineBuilder;
  using Cell = Means<float, kLines>;
  // Both are in the order of `steps_`.
  struct Sums {
    std::vector<float> sums;
    std::vector<float> missing;  // Rows without a value. Trailing zeros are left out.
  };

  void store_open_bin();
  void append(uint16_t step, float rows, const Cell& cell);
  void coarsen_to(double step_s);
  Mean<float> mean_at(size_t line, size_t bin) const;
  void for_each_step(size_t line, int doublings, const auto& visit) const;

  double step_s_ = kFinestStep;
  double per_second_ = 1 / kFinestStep;
  std::vector<uint16_t> steps_;
  std::vector<float> rows_;
  std::array<Sums, kLines> lines_;
  Cell open_;
  float open_rows_ = 0;
  uint16_t open_step_ = 0;
};

class TimelineBuilder {
 public:
  // The step is chosen so that `span` fits and each step has a sample.
  TimelineBuilder(double span, double interval);

  void add(const GpuTimeline& gpu);
  // `order` gives the card's GPUs as indices into the order of the calls to `add`.
  Timeline finish(std::span<const size_t> order, Figure energy_j) const;

 private:
  Heatmap heatmap(size_t line, std::span<const size_t> order) const;

  double step_;
  std::array<std::vector<Spread>, kLines> lines_;
  std::array<std::vector<std::vector<float>>, kLines> rows_;  // Only of the lines that have a heatmap.
};

}  // namespace gpuward::report
