#pragma once

#include "diagnosis/pace.hpp"

namespace gpuward::diagnosis {

// How much more one rank worked than its role's median, in each window that is known of both, newest first.
class Excess {
 public:
  struct Proof {
    size_t scale;    // Windows to a block.
    size_t windows;  // How many of the newest it rests on.
  };

  Excess(const Rank& rank, const Role& role, int64_t from, int64_t end);

  size_t size() const { return size_; }
  int64_t window(size_t i) const { return windows_[i]; }
  double mean(size_t first, size_t count) const {
    return (sums_[first + count] - sums_[first]) / static_cast<double>(count);
  }
  double mean() const { return size_ > 0 ? mean(0, size_) : 0; }
  // The share of the blocks in the newest `count` windows that show it.
  double persistence(size_t count, size_t scale) const;
  // How many of the newest windows it has lasted.
  size_t length(double size) const;
  // That it has been at least `least`, and too steadily to be chance. Steps are not aligned with windows, so blocks of
  // several widths are tried, from `least_scale` up.
  std::optional<Proof> prove(double least, size_t least_scale) const;

 private:
  size_t size_ = 0;
  std::array<double, Shares::kWindows + 1> sums_;
  std::array<int64_t, Shares::kWindows> windows_;
};

}  // namespace gpuward::diagnosis
