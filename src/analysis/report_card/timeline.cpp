#include "analysis/report_card/timeline.hpp"

#include "analysis/report_card/watch.hpp"

namespace gpuward::report {
namespace {

using enum Channel;

constexpr std::array<std::string_view, kLines> kNames{
    "utilization",   "sm_active",          "tensor_active",       "dram_active",    "memory_mib", "power_w",
    "temperature_c", "nvlink_bytes_per_s", "network_bytes_per_s", "io_bytes_per_s", "cpu_busy",   "nccl_wait"};
constexpr size_t kPowerLine = 5;
constexpr size_t kMaxHeatmapCells = 250'000;

bool has_heatmap(size_t line) { return line < 2 || kNames[line] == "nccl_wait"; }

// Power gives the shape, and the total is the card's own figure, which may come from the counter.
Line energy_line(const std::vector<Spread>& power, double total) {
  double sum = 0;
  for (const auto& step : power) sum += step.mean.sum;
  Line line{"energy_j"};
  double so_far = 0;
  for (const auto& step : power) {
    so_far += step.mean.sum;
    line.mean.push_back(shortened(sum > 0 ? total * so_far / sum : 0));
  }
  return line;
}

}  // namespace

Figure shortened(Figure value) {
  if (!value || *value == 0) return value;
  const double digits = 3 - std::floor(std::log10(std::abs(*value)));
  const double scale = std::pow(10, std::abs(digits));
  return digits >= 0 ? std::round(*value * scale) / scale : std::round(*value / scale) * scale;
}

void GpuTimeline::add(double offset, const Row& row) {
  const std::array<double, kLines> values{
      utilization_of(row), row[SmActive], row[TensorActive], row[DramActive],
      row[MemoryUsedMib],  row[PowerW],   row[TemperatureC], sum_of(row[NvlinkTransmitRate], row[NvlinkReceiveRate]),
      row[NetworkRate],    row[IoRate],   row[CpuBusy],      row[NcclWait]};
  decltype(Cell::sums) narrowed{};
  std::ranges::copy(values, narrowed.begin());
  if (offset >= step_s_ * kMaxSteps) {
    double step_s = step_s_;
    while (offset >= step_s * kMaxSteps) step_s *= 2;
    coarsen_to(step_s);
  }
  const auto step = static_cast<uint16_t>(std::max(0.0, offset) * per_second_);
  if (step != open_step_) store_open_bin();
  open_step_ = step;
  open_.add(narrowed);
  ++open_rows_;
}

void GpuTimeline::store_open_bin() {
  if (open_rows_ > 0) append(open_step_, std::exchange(open_rows_, 0.0F), std::exchange(open_, {}));
}

void GpuTimeline::append(uint16_t step, float rows, const Cell& cell) {
  if (steps_.empty() || steps_.back() != step) steps_.push_back(step);
  const auto last_of = [&](std::vector<float>& values) -> float& {
    if (values.capacity() < steps_.size()) values.reserve(std::min(kMaxSteps, 2 * steps_.size() + 4));
    values.resize(steps_.size());
    return values.back();
  };
  for (size_t line = 0; line < kLines; ++line) {
    auto& [sums, missing] = lines_[line];
    if (sums.empty() && cell.counts[line] == 0) continue;
    if (sums.empty()) missing = rows_;
    last_of(sums) += cell.sums[line];
    if (cell.counts[line] < rows) last_of(missing) += rows - cell.counts[line];
  }
  last_of(rows_) += rows;
}

void GpuTimeline::coarsen_to(double step_s) {
  store_open_bin();
  GpuTimeline coarser;
  coarser.step_s_ = step_s;
  coarser.per_second_ = 1 / step_s;
  for (size_t bin = 0; bin < steps_.size(); ++bin) {
    Cell cell;
    for (size_t line = 0; line < kLines; ++line) {
      const auto [sum, count] = mean_at(line, bin);
      cell.sums[line] = sum;
      cell.counts[line] = count;
    }
    coarser.append(static_cast<uint16_t>(steps_[bin] * step_s_ / step_s), rows_[bin], cell);
  }
  *this = std::move(coarser);
}

inline Mean<float> GpuTimeline::mean_at(size_t line, size_t bin) const {
  const auto& [sums, missing] = lines_[line];
  if (sums.empty()) return {};
  return {sums[bin], rows_[bin] - (bin < missing.size() ? missing[bin] : 0)};
}

TimelineBuilder::TimelineBuilder(double span, double interval) : step_(kFinestStep) {
  while (span >= step_ * GpuTimeline::kMaxSteps || step_ < 1.2 * interval) step_ *= 2;
}

// Calls `visit(step, mean)` for each step that has rows, where a step is 2 to the power of `doublings` bins.
void GpuTimeline::for_each_step(size_t line, int doublings, const auto& visit) const {
  Mean<float> mean;
  size_t step = 0;
  const auto take = [&](size_t next, Mean<float> more) {
    if (next != step && mean.count > 0) visit(step, std::exchange(mean, {}));
    step = next;
    mean.merge(more);
  };
  for (size_t bin = 0; bin < lines_[line].sums.size(); ++bin)
    take(size_t{steps_[bin]} >> doublings, mean_at(line, bin));
  if (open_rows_ > 0) take(size_t{open_step_} >> doublings, open_[line]);
  if (mean.count > 0) visit(step, mean);
}

void TimelineBuilder::add(const GpuTimeline& gpu) {
  const int doublings = std::clamp(std::ilogb(step_ / gpu.step_s_), 0, 16);
  const size_t steps = gpu.open_rows_ > 0 ? (size_t{gpu.open_step_} >> doublings) + 1 : 0;
  for (size_t line = 0; line < kLines; ++line) {
    auto& spreads = lines_[line];
    spreads.resize(std::max(spreads.size(), steps));
    auto* const row = has_heatmap(line) ? &rows_[line].emplace_back() : nullptr;
    gpu.for_each_step(line, doublings, [&](size_t step, Mean<float> mean) {
      const float value = mean.sum / mean.count;
      spreads[step].add(value);
      if (!row) return;
      if (row->empty()) row->assign(steps, NAN);
      (*row)[step] = value;
    });
  }
}

Heatmap TimelineBuilder::heatmap(size_t line, std::span<const size_t> order) const {
  const size_t steps = lines_[line].size();
  size_t merged = 1;
  while (order.size() * (steps / merged) > kMaxHeatmapCells && steps / merged > 32) merged *= 2;
  Heatmap heatmap{std::string(kNames[line]), step_ * static_cast<double>(merged)};
  for (const size_t gpu : order) {
    const std::vector<float>& values = rows_[line][gpu];
    auto& row = heatmap.percent.emplace_back((steps + merged - 1) / merged);
    for (size_t first = 0; first < values.size(); first += merged) {
      Mean<> mean;
      for (size_t step = first; step < std::min(first + merged, values.size()); ++step)
        mean.add(static_cast<double>(values[step]));
      if (mean.value()) row[first / merged] = static_cast<int>(std::lround(*mean.value() * 100));
    }
  }
  return heatmap;
}

Timeline TimelineBuilder::finish(std::span<const size_t> order, Figure energy_j) const {
  Timeline timeline{.step_s = step_};
  for (size_t line = 0; line < kLines; ++line) {
    if (std::ranges::none_of(lines_[line], [](const Spread& step) { return step.mean.count > 0; })) continue;
    Line& into = timeline.lines.emplace_back(Line{std::string(kNames[line])});
    for (const auto& step : lines_[line]) {
      into.mean.push_back(shortened(step.mean.value()));
      into.min.push_back(shortened(step.minimum()));
      into.max.push_back(shortened(step.maximum()));
    }
    if (line == kPowerLine && energy_j) timeline.lines.push_back(energy_line(lines_[line], *energy_j));
    if (has_heatmap(line)) timeline.heatmaps.push_back(heatmap(line, order));
  }
  return timeline;
}

}  // namespace gpuward::report
