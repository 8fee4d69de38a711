#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

// Nearly every cell is a few digits with at most a decimal mark. These are read eight at a time, with no branch that
// depends on them.
namespace gpuward::tabular {

static_assert(std::endian::native == std::endian::little);

// Every cell, and every line that is cut into cells, is followed by at least this many bytes that may be loaded.
constexpr size_t kCellPadding = 64;

struct PlainNumber {
  uint64_t digits = 0;
  unsigned decimals = 0;
  unsigned marks = 0;
  bool is_valid = false;

  // Fifteen digits and their power of ten are both exact, so the quotient is rounded as strtod would round it.
  double value() const {
    static constexpr double kTens[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const auto whole = static_cast<double>(static_cast<int64_t>(digits));
    return decimals == 0 ? whole : whole / kTens[decimals];
  }
};

// `count` is from 1 to 8.
[[gnu::always_inline]] inline PlainNumber read_eight(const char* text, size_t count, char mark) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  word = (word ^ kEachByte * '0') << (64 - 8 * count);  // Each digit is now its value, after leading zeros.
  PlainNumber number{.is_valid = true};
  if (const uint64_t others = ((word + kEachByte * 0x76) | word) & kEachByte * 0x80; others != 0) {
    const auto shift = static_cast<unsigned>(std::countr_zero(others)) - 7;
    const bool is_mark = static_cast<char>(word >> shift) == (mark ^ '0') && (others & (others - 1)) == 0;
    number = {0, 7 - shift / 8, 1, is_mark && count > 1};
    word = (word & (0 - (others << 1))) | (word & ((others >> 7) - 1)) << 8;
  }
  // Neighbours merge into numbers of two, four and eight digits.
  word = (word * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ff;
  word = (word * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffff;
  number.digits = word * (1 + (uint64_t{10'000} << 32)) >> 32;
  return number;
}

// `cell` must be padded.
[[gnu::always_inline]] inline PlainNumber read_plain_number(std::string_view cell, char mark) {
  if (cell.size() - 1 < 8) return read_eight(cell.data(), cell.size(), mark);
  if (cell.size() - 1 >= 15) return {};
  const PlainNumber head = read_eight(cell.data(), cell.size() - 8, mark);
  const PlainNumber tail = read_eight(cell.data() + cell.size() - 8, 8, mark);
  return {head.digits * (tail.marks > 0 ? 10'000'000 : 100'000'000) + tail.digits,
          head.marks > 0 ? head.decimals + 8 : tail.decimals, head.marks + tail.marks,
          head.is_valid && tail.is_valid && head.marks + tail.marks < 2};
}

}  // namespace gpuward::tabular
