#include "analysis/report_card/roofline.hpp"

#include <span>
#include <utility>

#include "analysis/report_card/routine_notes.hpp"

namespace gpuward::report {
namespace {

using enum Channel;

constexpr double kActive = 0.01;
constexpr int kPerDecade = 10;
constexpr int kRows = 3 * kPerDecade;
constexpr int kColumns = 2 * kRows;
constexpr size_t kCells = size_t{kRows} * kColumns;
constexpr size_t kTensor = kPipes - 1;

// In the order of kPipeNames.
std::array<double, kPipes> pipes_of(const Row& row) {
  double fp64_tensor = row[TensorDfmaActive];
  if (const double rest = row[TensorActive] - row[TensorHmmaActive] - row[TensorImmaActive];
      !is_valid(fp64_tensor) && is_valid(rest)) {
    fp64_tensor = std::max(0.0, rest);
  }
  const double tensor = is_valid(row[TensorActive] - fp64_tensor) ? std::max(0.0, row[TensorActive] - fp64_tensor)
                        : is_valid(row[TensorActive])             ? row[TensorActive]
                                                                  : row[TensorHmmaActive];
  return {row[Fp64Active], fp64_tensor, row[Fp32Active], row[Fp16Active], tensor};
}

// Under a power cap, a busy H100 runs a quarter below its rated clock. The clock is read at one instant, so an idle
// GPU's says nothing about the work earlier in the interval.
std::array<double, kPipes> at_rated_clock(std::array<double, kPipes> pipes, double mhz, const Roofs& roofs) {
  constexpr double kIdleClockRatio = 0.3;
  if (!roofs.mhz[0] || !is_valid(mhz) || mhz < kIdleClockRatio * *roofs.mhz[0]) return pipes;
  for (size_t pipe = 0; pipe < kPipes; ++pipe) pipes[pipe] = std::min(pipes[pipe] * mhz / *roofs.mhz[pipe], 1.0);
  return pipes;
}

// Bin 0 starts at a ratio of 0.001. The epsilon keeps an exact power of ten in the bin that it starts.
inline int bin_of(double ratio, int bins) {
  const float place = std::log2(static_cast<float>(ratio)) * (kPerDecade * 0.30103F) + kRows + 1e-4F;
  return static_cast<int>(std::clamp(place, 0.0F, static_cast<float>(bins - 1)));
}

}  // namespace

void RooflineTally::add(const Row& row, const Roofs& roofs) {
  const double dram = row[DramActive];
  if (!is_valid(dram)) return;
  const auto pipes = at_rated_clock(pipes_of(row), row[SmClockMhz], roofs);
  unsigned valid = 0;
  size_t busiest = 0;
  for (size_t pipe = 0; pipe < kPipes; ++pipe) {
    if (!is_valid(pipes[pipe])) continue;
    if (valid == 0 || pipes[pipe] > pipes[busiest]) busiest = pipe;
    valid |= 1U << pipe;
  }
  // A pipe that shows up late proves the rows before it incomplete.
  if ((valid & ~recorded_) != 0 && (recorded_ & ~valid) == 0) *this = {};
  recorded_ |= valid;
  if (valid == 0 || valid != recorded_) return;

  dram_.add(dram);
  for (size_t pipe = 0; pipe < kPipes; ++pipe) pipes_[pipe].add(pipes[pipe]);
  const double activity = std::max(0.0, pipes[busiest]);
  if (dram < kActive && activity < kActive) {
    ++inactive_;
    return;
  }
  ++(dram >= activity ? memory_side_ : compute_side_);
  const int column = dram > 0 ? bin_of(activity / dram, kColumns) : kColumns - 1;
  count(static_cast<uint16_t>((static_cast<int>(busiest) * kColumns + column) * kRows + bin_of(activity, kRows)));
}

std::pair<uint16_t, uint32_t>& RooflineTally::place_of(uint16_t cell) {
  for (size_t place = cell * size_t{40503} >> 6;; ++place) {
    auto& entry = samples_[place & (samples_.size() - 1)];
    if (entry.first == cell || entry.second == 0) return entry;
  }
}

void RooflineTally::count(uint16_t cell) {
  if (2 * used_places_ >= samples_.size()) {
    for (const auto& entry : std::exchange(samples_, decltype(samples_)(std::max<size_t>(8, 2 * samples_.size())))) {
      if (entry.second > 0) place_of(entry.first) = entry;
    }
  }
  auto& [own, samples] = place_of(cell);
  own = cell;
  used_places_ += samples++ == 0;
}

void RooflineTally::merge_gpu(const RooflineTally& gpu, double seconds) {
  recorded_ |= gpu.recorded_;
  dram_.add(gpu.dram_.value());
  for (size_t pipe = 0; pipe < kPipes; ++pipe) pipes_[pipe].add(gpu.pipes_[pipe].value());
  memory_side_ += gpu.memory_side_;
  compute_side_ += gpu.compute_side_;
  inactive_ += gpu.inactive_;
  for (const auto& [cell, samples] : gpu.samples_) {
    seconds_.resize(kPipes * kCells);
    seconds_[cell] += samples * seconds;
  }
}

std::optional<RooflinePoint> point_at(std::string_view pipe, double activity, double dram, Figure peak_tflops,
                                      Figure gb_per_s) {
  if (activity <= 0) return std::nullopt;
  RooflinePoint point{std::string(pipe), activity};
  if (dram > 0) point.ridge_ratio = activity / dram;
  if (peak_tflops) point.tflops = activity * *peak_tflops;
  if (peak_tflops && gb_per_s && dram > 0) point.flop_per_byte = activity / dram * *peak_tflops * 1e3 / *gb_per_s;
  return point;
}

std::optional<RooflinePoint> RooflineTally::point_of(size_t pipe, const Roofs& roofs) const {
  if (!has_points()) return std::nullopt;
  return point_at(kPipeNames[pipe], pipes_[pipe].value().value_or(0), *dram_.value(), roofs.tflops[pipe],
                  roofs.gb_per_s);
}

std::optional<RooflinePoint> RooflineTally::point(const Roofs& roofs) const {
  const auto busiest = std::ranges::max_element(pipes_, {}, &Mean<>::value);
  return point_of(static_cast<size_t>(busiest - pipes_.begin()), roofs);
}

std::string bound_of(double dram, double pipe) {
  return std::max(dram, pipe) < kNearRoof ? "below-both-roofs" : dram >= pipe ? "memory-bound" : "compute-bound";
}

Roofline RooflineTally::roofline(const Roofs& roofs) const {
  if (!dram_.value()) return {};
  Roofline result{.bound = "inactive",
                  .point = point(roofs),
                  .bandwidth_gb_per_s = roofs.gb_per_s,
                  .memory_side_samples = memory_side_,
                  .compute_side_samples = compute_side_,
                  .inactive_samples = inactive_,
                  .bins_per_decade = kPerDecade};
  double plotted = 0;
  for (const double seconds : seconds_) plotted += seconds;
  for (size_t pipe = 0; pipe < kPipes; ++pipe) {
    if ((recorded_ & 1U << pipe) == 0) continue;
    Pipe& into =
        result.pipes.emplace_back(Pipe{std::string(kPipeNames[pipe]), roofs.tflops[pipe], 0, point_of(pipe, roofs)});
    for (int cell = 0; !seconds_.empty() && cell < kRows * kColumns; ++cell) {
      const double seconds = seconds_[pipe * kCells + static_cast<size_t>(cell)];
      if (seconds == 0) continue;
      into.cells.push_back({cell / kRows - kRows, cell % kRows - kRows, seconds / plotted});
      into.share += seconds / plotted;
    }
  }
  if (seconds_.empty()) return result;

  result.bound = bound_of(*dram_.value(), result.point ? result.point->fraction_of_peak : 0);
  result.notes.emplace_back(routine::kRooflineMethod);
  if (pipes_[kTensor].value() > 0 && roofs.tflops[kTensor]) result.notes.emplace_back(routine::kTensorType);
  return result;
}

}  // namespace gpuward::report
