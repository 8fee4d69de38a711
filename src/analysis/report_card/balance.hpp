#pragma once

#include "analysis/report_card/gpu_tally.hpp"

namespace gpuward::report {

// Measures how evenly one signal is spread over a job's GPUs and over its minutes. Not thread-safe.
class Balance {
 public:
  explicit Balance(double idle_ratio) : idle_ratio_(idle_ratio) {}

  // `own` is the spread of its minutes' means.
  void add_gpu(Figure mean, const Spread& own) {
    means_.push_back(mean);
    temporal_.push_back(own.max >= idle_ratio_ ? Figure(1 - evenness(own)) : std::nullopt);
  }

  // Whether some GPU was busy in some minute.
  bool is_busy() const { return std::ranges::any_of(temporal_, &Figure::has_value); }
  bool is_usable() const { return is_busy() && std::ranges::all_of(means_, &Figure::has_value); }
  Figure load_balance() const {
    Spread spread;
    for (const auto mean : means_) spread.add(mean);
    return is_busy() && spread.mean.count > 1 ? Figure(evenness(spread)) : std::nullopt;
  }
  Figure spatial_imbalance(const MinuteSpreads& minutes) const {
    Mean<> imbalance;
    for (const auto& [number, gpus] : minutes) {
      if (gpus.max >= idle_ratio_ && gpus.mean.count > 1) imbalance.add(1 - evenness(gpus));
    }
    return imbalance.value();
  }
  // These are in the order in which the GPUs were added.
  const Figures& means() const { return means_; }
  const Figures& temporal_imbalances() const { return temporal_; }

 private:
  static double evenness(const Spread& spread) { return std::min(1.0, *spread.mean.value() / spread.max); }

  double idle_ratio_;
  Figures means_, temporal_;
};

}  // namespace gpuward::report
