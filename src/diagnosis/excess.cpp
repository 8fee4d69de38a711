#include "diagnosis/excess.hpp"

#include <algorithm>
#include <cmath>

namespace gpuward::diagnosis {
namespace {

constexpr std::array<size_t, 12> kScales{1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 21};
constexpr double kLeastPersistence = 0.8;
constexpr double kShows = 1.0 / 3;  // Of the mean.

// The square of what Student's t must reach, by the count of blocks. Chance gives that about once in a million, or
// less: every rank of a healthy job is tried at every scale, every few seconds.
const auto kSquaredBars = [] {
  std::array<double, Shares::kWindows + 1> bars{};
  for (size_t blocks = 2; blocks < bars.size(); ++blocks)
    bars[blocks] = std::pow(6 + 120 / std::pow(blocks - 1, 1.2), 2);
  return bars;
}();

}  // namespace

Excess::Excess(const Rank& rank, const Role& role, int64_t from, int64_t end) {
  sums_[0] = 0;
  for (int64_t window = end - 1; window >= std::max({from, end - Shares::kWindows, int64_t{0}}); --window) {
    const float median = role.levels[window % Shares::kWindows].median;
    const auto work = rank.shares.work(window);
    if (!work || median < 0) continue;
    windows_[size_] = window;
    sums_[size_ + 1] = sums_[size_] + (*work - median);
    ++size_;
  }
}

double Excess::persistence(size_t count, size_t scale) const {
  const size_t blocks = count / scale;
  if (blocks == 0) return 1;
  size_t showing = 0;
  for (size_t block = 0; block < blocks; ++block) showing += mean(block * scale, scale) > kShows * mean(0, count);
  return static_cast<double>(showing) / static_cast<double>(blocks);
}

size_t Excess::length(double size) const {
  size_t best = 1;
  const auto gain = [&](size_t count) { return sums_[count] - static_cast<double>(count) * size / 2; };
  for (size_t count = 2; count <= size_; ++count) {
    if (gain(count) > gain(best)) best = count;
  }
  return best;
}

std::optional<Excess::Proof> Excess::prove(double least, size_t least_scale) const {
  for (const size_t scale : kScales) {
    if (scale < least_scale) continue;
    double squares = 0;
    for (size_t blocks = 1; blocks * scale <= size_; ++blocks) {
      const double block = mean((blocks - 1) * scale, scale);
      squares += block * block;
      const double average = mean(0, blocks * scale);
      if (blocks < kLeastWindows || average < least) continue;
      const auto count = static_cast<double>(blocks);
      const double variance = (squares - count * average * average) / (count - 1);
      if (count * average * average >= kSquaredBars[blocks] * variance && mean(0, scale) > kShows * average &&
          persistence(blocks * scale, scale) >= kLeastPersistence)
        return Proof{scale, blocks * scale};
    }
  }
  return std::nullopt;
}

}  // namespace gpuward::diagnosis
