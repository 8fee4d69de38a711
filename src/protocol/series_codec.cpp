#include "protocol/series_codec.hpp"

#include <zstd.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <protozero/pbf_writer.hpp>

#include "protocol/fields.hpp"

namespace gpuward::series {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

constexpr uint32_t kFormatVersion = 1;
constexpr size_t kMaxBytes = size_t{64} << 20;
// The range of times that a card's arithmetic can take: up to the year 2200.
constexpr int64_t kLatestMs = 7'258'118'400'000;

enum BlockField : uint32_t { kVersion = 1, kCount, kTimes, kFamily, kPart, kColumn };
enum FamilyField : uint32_t { kName = 1, kStep };
enum LabelsField : uint32_t { kLabelName = 1, kLabelValue };
enum ColumnField : uint32_t { kFamilyNumber = 1, kPartNumber, kRuns, kNumbers };
enum NumbersField : uint32_t { kOrder = 1, kBase, kResiduals };

// Unsigned, so that a difference may wrap around.
using Numbers = std::vector<uint64_t>;

void differentiate(Numbers& numbers) {
  for (size_t i = numbers.size(); i-- > 1;) numbers[i] -= numbers[i - 1];
}

size_t bits_of(const Numbers& numbers) {
  size_t bits = 0;
  for (const uint64_t each : numbers) bits += std::bit_width(protozero::encode_zigzag64(static_cast<int64_t>(each)));
  return bits;
}

// Uses the smallest of three encodings: offsets from the mean suit noise, differences suit a drifting gauge, and second
// differences suit a counter. Trailing zeros are left out, so a constant has the same size at any length.
void put_numbers(pbf_writer message, Numbers numbers) {
  uint64_t base = numbers[0];
  uint32_t order = 0;
  Numbers best;
  if (std::ranges::any_of(numbers, [&](uint64_t each) { return each != base; })) {
    double middle = 0;
    for (uint64_t& each : numbers) {
      each -= base;
      middle += static_cast<double>(static_cast<int64_t>(each));
    }
    const auto shift = static_cast<uint64_t>(to_steps(middle, static_cast<double>(numbers.size())));
    best = numbers;
    for (uint64_t& each : best) each -= shift;
    size_t fewest = bits_of(best);
    for (const uint32_t tried : {1U, 2U}) {
      differentiate(numbers);
      if (const size_t bits = bits_of(numbers); bits < fewest)
        std::tie(fewest, order, best) = std::tie(bits, tried, numbers);
    }
    if (order == 0) base += shift;
    while (!best.empty() && best.back() == 0) best.pop_back();
  }
  if (order != 0) message.add_uint32(kOrder, order);
  message.add_sint64(kBase, static_cast<int64_t>(base));
  message.add_packed_sint64(kResiduals, best.begin(), best.end());
}

struct DamagedBlock : std::runtime_error {
  using runtime_error::runtime_error;
};

void require(bool holds, const char* what) {
  if (!holds) throw DamagedBlock(what);
}

// Advances to the next field that has the wire type that `expected` gives for its number. Returns false at the end.
template <class Expected>
bool next_field(pbf_reader& message, Expected expected) {
  while (message.next()) {
    if (message.wire_type() == expected(message.tag())) return true;
    message.skip();
  }
  return false;
}
constexpr auto kVarint = protozero::pbf_wire_type::varint;
constexpr auto kBytes = protozero::pbf_wire_type::length_delimited;

void get_numbers(pbf_reader message, size_t count, Numbers& numbers) {
  uint64_t base = 0;
  uint32_t order = 0;
  numbers.clear();
  while (next_field(message, [](uint32_t tag) { return tag == kResiduals ? kBytes : kVarint; })) {
    if (message.tag() == kOrder) {
      order = message.get_uint32();
    } else if (message.tag() == kBase) {
      base = static_cast<uint64_t>(message.get_sint64());
    } else if (message.tag() == kResiduals) {
      for (const int64_t each : message.get_packed_sint64()) {
        require(numbers.size() < count, "a series has too many values");
        numbers.push_back(static_cast<uint64_t>(each));
      }
    } else {
      message.skip();
    }
  }
  require(order <= 2, "a series has an unknown order");
  numbers.resize(count);
  for (uint32_t pass = 0; pass < order; ++pass) {
    for (size_t i = 1; i < count; ++i) numbers[i] += numbers[i - 1];
  }
  for (uint64_t& each : numbers) each += base;
}

void put_column(pbf_writer& into, const Column& column, double step) {
  Numbers numbers;
  std::vector<uint32_t> runs{0};  // Present and absent in turn.
  for (const double value : column.values) {
    const bool present = !std::isnan(value);
    if (present != (runs.size() % 2 == 1)) runs.push_back(0);
    ++runs.back();
    if (present) numbers.push_back(static_cast<uint64_t>(to_steps(value, step)));
  }
  if (numbers.empty()) return;
  pbf_writer message(into, kColumn);
  message.add_uint32(kFamilyNumber, column.family);
  message.add_uint32(kPartNumber, column.part);
  if (runs.size() > 1) message.add_packed_uint32(kRuns, runs.begin(), runs.end());
  put_numbers({message, kNumbers}, std::move(numbers));
}

class Decoder {
 public:
  explicit Decoder(const Wanted& wanted) : wanted_(wanted) {}

  Block run(pbf_reader message) {
    while (next_field(message, [](uint32_t tag) { return tag <= kCount ? kVarint : kBytes; })) {
      switch (message.tag()) {
        case kVersion:
          require(message.get_uint32() <= kFormatVersion, "its format is that of a newer gpuward");
          break;
        case kCount:
          require(count_ == 0, "it has two counts");
          count_ = message.get_uint32();
          require(count_ <= kMaxTimes, "it has too many times");
          break;
        case kTimes:
          get_numbers(message.get_message(), count_, numbers_);
          block_.times_ms.assign(numbers_.begin(), numbers_.end());
          break;
        case kFamily:
          get_family(message.get_message());
          break;
        case kPart:
          require(unread_parts_.size() < kMaxParts, "it has too many label sets");
          unread_parts_.emplace_back(message.get_message());
          block_.parts.emplace_back();
          break;
        case kColumn:
          get_column(message.get_message());
          break;
        default:
          message.skip();
      }
    }
    require(count_ > 0 && block_.times_ms.size() == count_, "it has no times");
    require(std::ranges::all_of(block_.times_ms, [](int64_t time) { return time >= 0 && time < kLatestMs; }),
            "a timestamp is out of range");
    return std::move(block_);
  }

 private:
  void get_family(pbf_reader message) {
    require(block_.families.size() < kMaxFamilies, "it has too many metrics");
    Family& family = block_.families.emplace_back();
    while (message.next()) {
      const auto field = protocol::take_field(message);
      if (field.is_fixed64(kStep)) family.step = std::bit_cast<double>(field.number);
      if (field.is_bytes(kName)) family.name = field.bytes;
    }
    require(family.step >= 1e-12 && family.step <= 1e12, "a metric's precision is out of range");
    is_wanted_.push_back(!wanted_ || wanted_(family.name));
  }

  // This runs only for wanted columns, because the labels are most of the work in a short block.
  void get_part(uint32_t part) {
    pbf_reader& message = unread_parts_[part];
    LabelSet& labels = block_.parts[part];
    if (message) labels.reserve(4);
    while (message.next(kLabelName, kBytes)) {
      std::string name = message.get_string();
      require(message.next(kLabelValue, kBytes) && labels.size() < 32, "a label set is broken");
      labels.emplace_back(std::move(name), message.get_string());
    }
  }

  void get_column(pbf_reader message) {
    Column column;
    runs_.clear();
    std::optional<pbf_reader> numbers;
    while (next_field(message, [](uint32_t tag) { return tag <= kPartNumber ? kVarint : kBytes; })) {
      if (message.tag() == kFamilyNumber) {
        column.family = message.get_uint32();
      } else if (message.tag() == kPartNumber) {
        column.part = message.get_uint32();
      } else if (message.tag() == kRuns) {
        for (const uint32_t run : message.get_packed_uint32()) runs_.push_back(run);
      } else if (message.tag() == kNumbers) {
        numbers = message.get_message();
      } else {
        message.skip();
      }
    }
    require(count_ > 0 && numbers && column.family < block_.families.size() && column.part < block_.parts.size(),
            "a series is incomplete");
    if (!is_wanted_[column.family]) return;
    require((block_.columns.size() + 1) * std::max<size_t>(count_, 64) <= kMaxValues, "it has too many values");

    get_part(column.part);
    if (runs_.empty()) runs_ = {static_cast<uint32_t>(count_)};
    size_t present = 0, absent = 0;
    for (size_t i = 0; i < runs_.size(); ++i) (i % 2 == 0 ? present : absent) += runs_[i];
    require(present + absent == count_, "a series has the wrong length");
    get_numbers(*numbers, present, numbers_);
    const double step = block_.families[column.family].step;
    column.values.resize(count_, NAN);
    for (size_t i = 0, to = 0, from = 0; i < runs_.size(); to += runs_[i++]) {
      if (i % 2 != 0) continue;
      from_steps(std::span(numbers_).subspan(from, runs_[i]), step, column.values.data() + to);
      from += runs_[i];
    }
    block_.columns.push_back(std::move(column));
  }

  const Wanted& wanted_;
  Block block_;
  size_t count_ = 0;
  std::vector<bool> is_wanted_;
  std::vector<pbf_reader> unread_parts_;
  Numbers numbers_;
  std::vector<uint32_t> runs_;
};

}  // namespace

std::string encode(const Block& block) {
  std::string bytes;
  pbf_writer message(bytes);
  message.add_uint32(kVersion, kFormatVersion);
  message.add_uint32(kCount, static_cast<uint32_t>(block.times_ms.size()));
  if (!block.times_ms.empty()) put_numbers({message, kTimes}, {block.times_ms.begin(), block.times_ms.end()});
  for (const auto& family : block.families) {
    pbf_writer inner(message, kFamily);
    inner.add_string(kName, family.name);
    inner.add_double(kStep, family.step);
  }
  for (const auto& labels : block.parts) {
    std::string part;  // A nested writer would drop the node's own label set, which is empty.
    pbf_writer inner(part);
    for (const auto& [name, value] : labels) {
      inner.add_string(kLabelName, name);
      inner.add_string(kLabelValue, value);
    }
    message.add_message(kPart, part);
  }
  // One metric's columns look alike, and compress better side by side.
  std::vector<const Column*> columns;
  for (const auto& column : block.columns) columns.push_back(&column);
  std::ranges::stable_sort(columns, {}, &Column::family);
  for (const Column* column : columns) put_column(message, *column, block.families[column->family].step);
  return compress(bytes);
}

Result<Block> decode(std::string_view bytes, const Wanted& wanted) {
  const auto plain = decompress(bytes, kMaxBytes);
  try {
    if (!plain) throw DamagedBlock(plain.error());
    return Decoder(wanted).run(pbf_reader(*plain));
  } catch (const std::exception& error) {
    return failure("a block of samples is unusable: {}", error.what());
  }
}

std::string compress(std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size)) throw std::runtime_error(ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

Result<std::string> decompress(std::string_view bytes, size_t limit) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const auto size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size > limit) return failure("it is not Zstandard, or unpacks to more than {} MiB", limit >> 20);
  std::string plain(size, '\0');
  const size_t written = ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(written)) return failure("it is damaged ({})", ZSTD_getErrorName(written));
  return plain;
}

}  // namespace gpuward::series
