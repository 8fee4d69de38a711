#pragma once

#include <cmath>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/sample.hpp"

namespace gpuward::series {

// Sorted by name, with no empty value.
using LabelSet = std::vector<std::pair<std::string, std::string>>;

std::string_view label_of(const LabelSet& labels, std::string_view name);

// Identifies a series in a table that would otherwise hold millions of labels. Equal arguments give equal hashes.
inline uint64_t hash_with(uint64_t hash, std::string_view text) {
  return (hash ^ std::hash<std::string_view>()(text)) * 0x9e3779b97f4a7c15 + 1;
}
uint64_t hash_of(const LabelSet& labels);

// A block describes itself, so that it can be kept by a hub that does not know its metrics.
struct Family {
  std::string name;
  double step = 1;  // Every value is a whole number of these.

  bool operator==(const Family&) const = default;
};

double from_steps(int64_t steps, double step);
void from_steps(std::span<const uint64_t> steps, double step, double* values);
int64_t to_steps(double value, double step);

struct Column {
  uint32_t family = 0;
  uint32_t part = 0;
  std::vector<double> values;  // One for each of the block's times; NaN where there is none.
};

// The limits of a block that is stored or sent.
constexpr size_t kMaxTimes = 20'000;
constexpr size_t kMaxFamilies = 4096;
constexpr size_t kMaxParts = 65536;
constexpr size_t kMaxValues = size_t{16} << 20;  // A column counts as at least 64.

// One node's series over a time range.
struct Block {
  std::vector<int64_t> times_ms;
  std::vector<Family> families;
  std::vector<LabelSet> parts;
  std::vector<Column> columns;
};

// Keeps only the times from `from_ms` to `to_ms`, both included.
Block clipped(Block block, int64_t from_ms, int64_t to_ms);

inline void shift_times(Block& block, double seconds) {
  for (int64_t& time_ms : block.times_ms) time_ms += std::llround(seconds * 1000);
}

// Gathers samples, or other blocks, into one block. Series may start and end at any time. Not thread-safe.
class BlockBuilder {
 public:
  // Rounds each value to the catalogue's precision.
  void add(int64_t time_ms, const SampleSet& samples);
  void add(const Block& block);

  // For values that come series by series: give all the times first, then fill in each series' own.
  void set_times(std::vector<int64_t> times_ms) { block_.times_ms = std::move(times_ms); }
  std::vector<double>& values_of(const Family& family, LabelSet labels);

  const std::vector<int64_t>& times_ms() const { return block_.times_ms; }
  // Whether the result would stay within what a stored block may hold.
  bool has_room_for(const Block& block) const;
  // Leaves the builder empty.
  Block take();

 private:
  uint32_t family_number(const Family& family);
  uint32_t part_number(const LabelSet& labels);
  std::vector<double>& column(uint32_t family, uint32_t part);

  Block block_;
  std::map<LabelSet, uint32_t> parts_;
  std::unordered_map<uint64_t, size_t> columns_;
};

}  // namespace gpuward::series
