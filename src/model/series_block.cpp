#include "model/series_block.hpp"

#include <algorithm>
#include <utility>

namespace gpuward::series {

std::string_view label_of(const LabelSet& labels, std::string_view name) {
  const auto found = std::ranges::find(labels, name, &LabelSet::value_type::first);
  return found == labels.end() ? std::string_view() : found->second;
}

uint64_t hash_of(const LabelSet& labels) {
  uint64_t hash = 0;
  for (const auto& [name, value] : labels) hash = hash_with(hash_with(hash, name), value);
  return hash;
}

// Dividing gives 0.57 where multiplying by 0.01 gives 0.5700000000000001.
double from_steps(int64_t steps, double step) {
  return step < 1 ? static_cast<double>(steps) / (1 / step) : static_cast<double>(steps) * step;
}

void from_steps(std::span<const uint64_t> steps, double step, double* values) {
  for (const uint64_t each : steps) *values++ = from_steps(static_cast<int64_t>(each), step);
}

int64_t to_steps(double value, double step) {
  constexpr double kMax = 4e18;
  const double steps = std::clamp(value / step, -kMax, kMax);
  return static_cast<int64_t>(std::abs(steps) < 1e15 ? steps + std::copysign(0.5, steps) : steps);
}

Block clipped(Block block, int64_t from_ms, int64_t to_ms) {
  const auto is_inside = [&](int64_t time) { return time >= from_ms && time <= to_ms; };
  if (std::ranges::all_of(block.times_ms, is_inside)) return block;
  const auto times = block.times_ms;
  const auto clip = [&](auto& values) {
    size_t kept = 0;
    for (size_t i = 0; i < times.size(); ++i) {
      if (is_inside(times[i])) values[kept++] = values[i];
    }
    values.resize(kept);
  };
  clip(block.times_ms);
  for (auto& column : block.columns) clip(column.values);
  std::erase_if(block.columns, [](const Column& column) {
    return std::ranges::all_of(column.values, [](double value) { return std::isnan(value); });
  });
  return block;
}

uint32_t BlockBuilder::family_number(const Family& family) {
  const auto number = static_cast<uint32_t>(std::ranges::find(block_.families, family) - block_.families.begin());
  if (number == block_.families.size()) block_.families.push_back(family);
  return number;
}

uint32_t BlockBuilder::part_number(const LabelSet& labels) {
  const auto [entry, is_new] = parts_.try_emplace(labels, block_.parts.size());
  if (is_new) block_.parts.push_back(entry->first);
  return entry->second;
}

std::vector<double>& BlockBuilder::column(uint32_t family, uint32_t part) {
  const auto [entry, is_new] = columns_.try_emplace(uint64_t{family} << 32 | part, block_.columns.size());
  if (is_new) block_.columns.push_back({family, part});
  auto& values = block_.columns[entry->second].values;
  values.resize(block_.times_ms.size(), NAN);
  return values;
}

std::vector<double>& BlockBuilder::values_of(const Family& family, LabelSet labels) {
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  std::ranges::sort(labels);
  return column(family_number(family), part_number(labels));
}

void BlockBuilder::add(int64_t time_ms, const SampleSet& samples) {
  block_.times_ms.push_back(time_ms);
  std::vector<uint32_t> parts;
  for (const auto& labels : samples.parts) {
    LabelSet own;
    for (const auto& [name, value] : labels) {
      if (!value.empty()) own.emplace_back(name, value);
    }
    std::ranges::sort(own);
    parts.push_back(part_number(own));
  }
  std::array<std::optional<uint32_t>, kMetrics> families;
  for (const auto& sample : samples.samples) {
    const MetricInfo& metric = info(sample.metric);
    auto& family = families[static_cast<size_t>(sample.metric)];
    if (!family) family = family_number({std::string(metric.name), metric.precision});
    if (std::isfinite(sample.value))
      column(*family, parts[sample.part]).back() =
          from_steps(to_steps(sample.value, metric.precision), metric.precision);
  }
}

void BlockBuilder::add(const Block& block) {
  const auto before = static_cast<ptrdiff_t>(block_.times_ms.size());
  block_.times_ms.insert(block_.times_ms.end(), block.times_ms.begin(), block.times_ms.end());
  std::vector<uint32_t> families, parts;
  for (const auto& family : block.families) families.push_back(family_number(family));
  for (const auto& labels : block.parts) parts.push_back(part_number(labels));
  for (const auto& each : block.columns)
    std::ranges::copy(each.values, column(families[each.family], parts[each.part]).begin() + before);
}

bool BlockBuilder::has_room_for(const Block& block) const {
  const size_t times = block_.times_ms.size() + block.times_ms.size();
  return times <= kMaxTimes && block_.families.size() + block.families.size() <= kMaxFamilies &&
         block_.parts.size() + block.parts.size() <= kMaxParts &&
         (block_.columns.size() + block.columns.size()) * std::max<size_t>(times, 64) <= kMaxValues;
}

Block BlockBuilder::take() {
  for (auto& column : block_.columns) column.values.resize(block_.times_ms.size(), NAN);
  return std::exchange(*this, {}).block_;
}

}  // namespace gpuward::series
