#include "base/json_writer.hpp"

#include <algorithm>

namespace gpuward {
namespace {

// Rounds to `digits`, and returns the shortest text. Printing with a precision takes several times as long.
char* put_rounded(char* out, char* end, double value, int digits) {
  static constexpr double kTens[] = {1,   1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7, 1e8,
                                     1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16};
  const double size = std::abs(value);
  if (size < 1e-4 || size >= kTens[digits]) {
    double rounded = 0;
    std::from_chars(out, std::to_chars(out, end, value, std::chars_format::general, digits).ptr, rounded);
    const bool is_whole = size >= 1 && size < 1e15;
    return is_whole ? std::to_chars(out, end, static_cast<int64_t>(rounded)).ptr : std::to_chars(out, end, rounded).ptr;
  }
  int decimals = 0;
  while (size * kTens[decimals] < kTens[digits - 1]) ++decimals;
  auto whole = static_cast<uint64_t>(std::nearbyint(size * kTens[decimals]));
  for (; decimals > 0 && whole % 10 == 0; whole /= 10) --decimals;
  if (value < 0) *out++ = '-';
  if (decimals == 0) return std::to_chars(out, end, whole).ptr;
  const auto unit = static_cast<uint64_t>(kTens[decimals]);
  char* point = std::to_chars(out, end, whole / unit).ptr;
  // The added unit keeps the fraction's leading zeros, and the point then takes its place.
  out = std::to_chars(point, end, unit + whole % unit).ptr;
  *point = '.';
  return out;
}

}  // namespace

void JsonWriter::write(const std::string& value) {
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c < 0x7f && c != '"' && c != '\\'; };
  if (std::ranges::all_of(value, is_plain)) {
    (text += '"').append(value) += '"';
  } else {
    text += dump(value);
  }
}

void JsonWriter::write(double value) {
  if (!std::isfinite(value)) return void(text += "null");
  if (std::abs(value) < 1e15 && value == static_cast<double>(static_cast<int64_t>(value))) {
    write(static_cast<int64_t>(value));
    if (options_.digits == 0) text += ".0";
    return;
  }
  char digits[40];
  text.append(digits, options_.digits > 0 ? put_rounded(digits, std::end(digits), value, options_.digits)
                                          : std::to_chars(digits, std::end(digits), value).ptr);
}

void JsonWriter::write(const Json& value) {
  if (value.is_number_float()) return write(value.get<double>());
  if (!value.is_structured() || value.empty()) return void(text += dump(value));
  const bool has_lines = value.is_object() || value[0].is_structured() || value[0].is_string();
  open(value.is_array() ? '[' : '{');
  for (const auto& item : value.items()) {
    if (has_lines) start_line();
    if (value.is_object()) {
      write(item.key());
      text += options_.is_indented ? ": " : ":";
    }
    write(item.value());
    text += ',';
  }
  close(value.is_array() ? ']' : '}', has_lines);
}

void JsonWriter::close(char bracket, bool has_lines) {
  --depth_;
  if (text.back() == ',') {
    text.pop_back();
    if (has_lines) start_line();
  }
  text += bracket;
}

}  // namespace gpuward
