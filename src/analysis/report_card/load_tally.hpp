#pragma once

#include <numeric>
#include <span>

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/rows.hpp"

namespace gpuward::report {

// How one GPU's activity and power are spread over its samples.
class LoadTally {
 public:
  void add(const Row& row) {
    for (size_t i = 0; i < kActivities; ++i) {
      if (row.values[i] >= 0) count(i * kPercents + static_cast<size_t>(std::min(100 * row.values[i] + 0.999, 100.0)));
    }
    if (row[Channel::PowerW] >= 0)
      count(kFirstPowerBin + static_cast<size_t>(std::min(row[Channel::PowerW] / kPowerBinWatts, kPowerBins - 1.0)));
  }

  // Returns the 95th percentile, rounded up to a percent, of one of the first four channels.
  Figure p95(Channel channel) const {
    const auto counts = counts_from<kPercents>(static_cast<size_t>(channel) * kPercents);
    const int64_t all = std::reduce(counts.begin(), counts.end(), int64_t{0});
    size_t percent = 0;
    for (int64_t below = counts[0]; 20 * below < 19 * all;) below += counts[++percent];
    return all > 0 ? Figure(static_cast<double>(percent) / 100) : std::nullopt;
  }

  void add_power_to(std::vector<int64_t>& histogram) const {
    const auto counts = counts_from<kPowerBins>(kFirstPowerBin);
    for (size_t bin = 0; bin < counts.size(); ++bin) {
      if (counts[bin] == 0) continue;
      histogram.resize(std::max(histogram.size(), bin + 1));
      histogram[bin] += counts[bin];
    }
  }

 private:
  static constexpr size_t kActivities = 4, kPercents = 101, kPowerBins = 120;
  static constexpr size_t kFirstPowerBin = kActivities * kPercents;
  // The counts take 2 KB, which is too much for each GPU of a file that has only a few rows.
  static constexpr size_t kMaxListed = 128;

  void count(size_t bin) {
    if (!counts_.empty()) {
      ++counts_[bin];
      return;
    }
    listed_.push_back(static_cast<uint16_t>(bin));
    if (listed_.size() < kMaxListed) return;
    counts_.resize(kFirstPowerBin + kPowerBins);
    for (const uint16_t each : std::exchange(listed_, {})) ++counts_[each];
  }

  template <size_t Count>
  std::array<uint32_t, Count> counts_from(size_t first) const {
    std::array<uint32_t, Count> counts{};
    if (!counts_.empty()) std::ranges::copy(std::span(counts_).subspan(first, Count), counts.begin());
    for (const size_t bin : listed_) {
      if (bin >= first && bin < first + Count) ++counts[bin - first];
    }
    return counts;
  }

  std::vector<uint16_t> listed_;  // The bin of each value, until there are enough of them to count.
  std::vector<uint32_t> counts_;
};

}  // namespace gpuward::report
