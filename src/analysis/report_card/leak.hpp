#pragma once

#include <utility>

#include "analysis/report_card/tally.hpp"
#include "base/time.hpp"

namespace gpuward::report {

struct Leak {
  double since = 0;
  double growth_mib = 0;
  double mib_per_hour = 0;
  std::optional<double> full_in_s;  // From the last sample.
};

// Detects a leak as a steady rise in the minimum memory use over each tenth of the run. The level alone proves nothing,
// because allocators keep freed memory and some reserve the whole GPU at once.
class MemoryFloor {
 public:
  void add(double time, double used_mib) {
    if (!start_ && used_mib < kInUseMib) return;
    if (!start_) start_ = time;
    last_ = time;
    latest_mib_ = used_mib;
    if (is_binned()) return bins_.at(time - *start_).merge({static_cast<float>(used_mib), 1});
    first_points_.emplace_back(time - *start_, static_cast<float>(used_mib));
    if (first_points_.size() == kMaxFirstPoints) bin_first_points();
  }

  bool was_used() const { return start_.has_value(); }
  bool is_long_enough() const { return floors().has_value(); }
  std::optional<Leak> leak(std::optional<double> capacity_mib) const;

  static constexpr double kInUseMib = 100;

 private:
  struct Cell {
    float min_mib = std::numeric_limits<float>::infinity();
    uint32_t samples = 0;

    void merge(const Cell& other) { *this = {std::min(min_mib, other.min_mib), samples + other.samples}; }
  };
  using Floors = std::array<double, 10>;

  // The bins take 8 KB, which is too much for each GPU of a file that has only a few rows.
  static constexpr size_t kMaxFirstPoints = 128;

  bool is_binned() const { return !bins_.cells().empty(); }
  void bin_first_points();
  double warm_up() const { return std::max(5 * kMinute, (last_ - *start_) / 10); }
  std::optional<Floors> floors() const;

  std::optional<double> start_;
  double last_ = 0;
  double latest_mib_ = 0;
  std::vector<std::pair<double, float>> first_points_;
  Bins<Cell> bins_{1024};
};

}  // namespace gpuward::report
