#include "analysis/report_card/leak.hpp"

namespace gpuward::report {

void MemoryFloor::bin_first_points() {
  for (const auto& [offset, mib] : std::exchange(first_points_, {})) bins_.at(offset).merge({mib, 1});
}

std::optional<MemoryFloor::Floors> MemoryFloor::floors() const {
  if (!start_) return std::nullopt;
  const double judged = last_ - *start_ - warm_up();
  if (judged < 20 * kMinute) return std::nullopt;
  if (!is_binned()) {
    MemoryFloor binned = *this;
    binned.bin_first_points();
    return binned.floors();
  }
  std::array<Cell, std::tuple_size_v<Floors>> tenths;
  uint64_t samples = 0;
  for (size_t i = 0; i < bins_.cells().size(); ++i) {
    const double place = ((static_cast<double>(i) + 0.5) * bins_.step() - warm_up()) / judged;
    if (place < 0) continue;
    tenths[std::min(static_cast<size_t>(place * 10), tenths.size() - 1)].merge(bins_.cells()[i]);
    samples += bins_.cells()[i].samples;
  }
  if (samples < 30 || std::ranges::count(tenths, 0U, &Cell::samples) > 0) return std::nullopt;
  Floors floors;
  std::ranges::transform(tenths, floors.begin(), &Cell::min_mib);
  return floors;
}

std::optional<Leak> MemoryFloor::leak(std::optional<double> capacity_mib) const {
  const auto found = floors();
  if (!found) return std::nullopt;
  const Floors& f = *found;
  const double growth = f[9] - f[0];
  int rises = 0;
  double largest_step = 0;
  for (size_t i = 1; i < f.size(); ++i) {
    rises += f[i] > f[i - 1];
    largest_step = std::max(largest_step, f[i] - f[i - 1]);
  }
  const bool levels_off = f[9] - f[6] < (f[3] - f[0]) / 2;
  if (rises < 7 || growth < std::max(256.0, capacity_mib.value_or(0) / 100) || largest_step > growth / 2 || levels_off)
    return std::nullopt;

  const double per_second = growth / (0.9 * (last_ - *start_ - warm_up()));
  Leak leak{*start_ + warm_up(), growth, per_second * kHour};
  if (capacity_mib) leak.full_in_s = std::max(0.0, *capacity_mib - latest_mib_) / per_second;
  return leak;
}

}  // namespace gpuward::report
