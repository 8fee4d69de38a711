#pragma once

#include <cmath>

#include "core/result.hpp"
#include "importer/numbers.hpp"

namespace gpuward::importer {

// How often something happened in a file, and where first.
struct Occurrences {
  int64_t count = 0;
  size_t line = 0;
  std::string text;

  void add(size_t at, std::string_view what) {
    if (count++ > 0) return;
    line = at;
    text = printable(what, 60);
  }
};

// The decimal marks that were seen in numbers that can be read only one way.
struct MarksSeen {
  bool point = false;
  bool comma = false;
};

// Reads a column's numbers with one decimal mark, and gathers the evidence on whether it is the right one.
class NumberColumn {
 public:
  explicit NumberColumn(bool decimal_comma) : mark_(decimal_comma ? ',' : '.') {}

  // NaN if the cell does not start with a number. Otherwise what follows the number is left in `cell`.
  double take(std::string_view& cell, size_t line) {
    auto rest = cell;
    bool has_mark = false;
    const double value = take_plain_number(rest, mark_, has_mark);
    if (std::isnan(value) || (has_mark && !is_mark_proven_) || !(rest.empty() || starts_unit(rest)))
      return take_slowly(cell, line);
    cell = rest.substr(rest.starts_with(' ') ? 1 : 0);
    return value;
  }

  MarksSeen marks() const { return marks_; }
  // By its own evidence, or else the rest of the file's.
  Result<bool> has_decimal_comma(MarksSeen in_file, char delimiter) const;

 private:
  static bool starts_unit(std::string_view rest) {
    return rest[0] == '%' || (rest.size() > 1 && rest[0] == ' ' && (rest[1] >= 'A' || rest[1] == '%'));
  }
  double take_slowly(std::string_view& cell, size_t line);

  char mark_;
  bool is_mark_proven_ = false;
  MarksSeen marks_;
  Occurrences open_points_;
  Occurrences open_commas_;
};

}  // namespace gpuward::importer
