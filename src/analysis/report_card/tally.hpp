#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "analysis/report_card/rows.hpp"

// Small accumulators whose size does not grow with the number of samples.
namespace gpuward::report {

inline std::optional<double> if_valid(double value) { return is_valid(value) ? std::optional(value) : std::nullopt; }

// These ignore an operand that is missing.
inline double larger(double a, double b) { return a > b || !is_valid(b) ? a : b; }
inline double sum_of(double a, double b) { return !is_valid(a) ? b : !is_valid(b) ? a : a + b; }

// A running mean that ignores missing values.
template <class Number = double>
struct Mean {
  Number sum = 0;
  Number count = 0;

  void add(double value) {
    sum += is_valid(value) ? static_cast<Number>(value) : 0;
    count += is_valid(value) ? 1 : 0;
  }
  void add(std::optional<double> value, double weight = 1) {
    if (value) merge({static_cast<Number>(*value * weight), static_cast<Number>(weight)});
  }
  void merge(const Mean& other) {
    sum += other.sum;
    count += other.count;
  }
  std::optional<double> value() const { return count > 0 ? std::optional<double>(sum / count) : std::nullopt; }
};

// Several running means, laid out for vectorisation.
template <class Number, size_t Count>
struct Means {
  static_assert(Count % 4 == 0);

  std::array<Number, Count> sums{};
  std::array<Number, Count> counts{};

  void add(const std::array<Number, Count>& values) {
    for (size_t i = 0; i < Count; ++i) {
      const Number value = values[i];
      const Number known = value == value ? value : 0;
      const Number one = value == value ? 1 : 0;
      sums[i] += known;
      counts[i] += one;
    }
  }
  void merge(const Means& other) {
    for (size_t i = 0; i < Count; ++i) {
      sums[i] += other.sums[i];
      counts[i] += other.counts[i];
    }
  }
  Mean<Number> operator[](size_t i) const { return {sums[i], counts[i]}; }
};

struct Spread {
  Mean<> mean;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  void add(std::optional<double> value) {
    if (!value) return;
    mean.add(*value);
    min = std::min(min, *value);
    max = std::max(max, *value);
  }
  std::optional<double> minimum() const { return mean.count > 0 ? std::optional(min) : std::nullopt; }
  std::optional<double> maximum() const { return mean.count > 0 ? std::optional(max) : std::nullopt; }
  std::optional<double> total() const { return mean.count > 0 ? std::optional(mean.sum) : std::nullopt; }
};

constexpr double kFinestStep = 1.0 / 16;

// Equal time bins for a run of unknown length. When all are in use, neighbours merge and the step doubles.
template <class Cell>
class Bins {
 public:
  explicit Bins(size_t max_bins) : max_bins_(max_bins) {}

  Cell& at(double offset) {
    while (offset >= step_ * static_cast<double>(max_bins_)) coarsen();
    const auto index = static_cast<size_t>(std::max(0.0, offset) * per_second_);
    if (index >= cells_.size()) {
      cells_.reserve(max_bins_);
      cells_.resize(index + 1);
    }
    return cells_[index];
  }

  void coarsen_to(double step) {
    while (step_ < step) coarsen();
  }

  double step() const { return step_; }
  const std::vector<Cell>& cells() const { return cells_; }

 private:
  void coarsen() {
    for (size_t i = 0; i < cells_.size(); i += 2) {
      cells_[i / 2] = cells_[i];
      if (i + 1 < cells_.size()) cells_[i / 2].merge(cells_[i + 1]);
    }
    cells_.resize((cells_.size() + 1) / 2);
    step_ *= 2;
    per_second_ /= 2;
  }

  size_t max_bins_;
  double step_ = kFinestStep;
  double per_second_ = 1 / kFinestStep;
  std::vector<Cell> cells_;
};

}  // namespace gpuward::report
