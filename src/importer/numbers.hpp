#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

#include "core/text.hpp"

// Numbers as people and spreadsheets write them.
namespace gpuward::importer {

// What a number shows of its writer's decimal mark. "1,234" and "1.234" could be read either way.
enum class Mark : uint8_t { None, Point, Comma, PointOrThousands, CommaOrThousands };

struct WrittenNumber {
  double value = 0;
  Mark mark = Mark::None;
  std::string_view suffix;  // What follows, such as a unit.
};

// With a sign, either decimal mark, digit groups, an exponent, or in hexadecimal. `decimal_comma` only decides what
// could be read either way.
std::optional<WrittenNumber> read_number(std::string_view text, bool decimal_comma);

// "", "N/A", "[Not Supported]", "NaN", "-" and their like.
bool says_missing(std::string_view text);
// DCGM's in-band values for "blank", "not found", "not supported" and "not permitted".
bool is_dcgm_blank(double value);

// Consumes digits with at most one `mark` among them, which is nearly every cell, and gives NaN for anything else.
// Fifteen digits and their power of ten are both exact, so the quotient is rounded as strtod would round it.
inline double take_plain_number(std::string_view& text, char mark, bool& has_mark) {
  static constexpr double kTens[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const char* const first = text.data();
  const char* const end = first + text.size();
  const char* at = first;
  uint64_t digits = 0;
  for (; at < end && is_digit(*at); ++at) digits = digits * 10 + static_cast<uint64_t>(*at - '0');
  const char* fraction = at;
  has_mark = at < end && *at == mark;
  if (has_mark) {
    for (fraction = ++at; at < end && is_digit(*at); ++at) digits = digits * 10 + static_cast<uint64_t>(*at - '0');
  }
  const auto count = at - first - (has_mark ? 1 : 0);
  if (count == 0 || count > 15) return std::numeric_limits<double>::quiet_NaN();
  text = {at, static_cast<size_t>(end - at)};
  return static_cast<double>(static_cast<int64_t>(digits)) / kTens[at - fraction];
}

}  // namespace gpuward::importer
