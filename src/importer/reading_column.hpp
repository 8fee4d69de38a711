#pragma once

#include "importer/names.hpp"
#include "importer/number_column.hpp"

namespace gpuward::importer {

// Turns a column's cells into the card's unit, and gathers the evidence on what unit they are in.
class ReadingColumn {
 public:
  ReadingColumn(std::string heading, const Meaning& meaning, bool decimal_comma, bool in_smaller_unit);

  // NaN if it is missing, unreadable or out of range.
  double read(std::string_view cell, size_t line) {
    auto suffix = cell;
    const double number = numbers.take(suffix, line);
    if (std::isnan(number)) return reject_text(cell, line);
    const Unit* unit = suffix.empty() ? unit_ : unit_named(suffix);
    if (!unit) return reject_text(cell, line);
    if (suffix.empty()) weigh(number, cell, line);
    const double value = number * unit->scale + unit->offset;
    const bool is_plausible = value >= 0 && value <= largest_ && (number < 2e9 || !is_dcgm_blank(number));
    return is_plausible ? value : reject_number(number, cell, line);
  }

  size_t slot() const { return meaning_.slot; }
  const std::string& heading() const { return heading_; }
  Result<bool> is_in_smaller_unit() const;
  // The unit it was read in, if nothing stated that one.
  const Unit* assumed_unit() const { return nonzero_.count > 0 && unit_ != meaning_.unit ? unit_ : nullptr; }
  const Occurrences& unreadable() const { return unreadable_; }
  const Occurrences& out_of_range() const { return out_of_range_; }

  NumberColumn numbers;

 private:
  void weigh(double number, std::string_view cell, size_t line) {
    const bool counts = (number > 0) & (number <= largest_in_smaller_) && (number < 2e9 || !is_dcgm_blank(number));
    if (nonzero_.count == 0 && counts) {
      nonzero_.add(line, cell);
    } else {
      nonzero_.count += counts;
    }
    only_fit_smaller_ += counts & (number > largest_);
    fractions_ += counts & (number != static_cast<double>(static_cast<int64_t>(counts ? number : 0)));
    most_ = std::max(most_, counts ? number : 0);
  }
  const Unit* unit_named(std::string_view suffix);
  double reject_text(std::string_view cell, size_t line);
  double reject_number(double number, std::string_view cell, size_t line);
  tl::unexpected<std::string> doubt(const Occurrences& example, std::string_view problem) const;

  std::string heading_;
  Meaning meaning_;
  Dimension dimension_;
  const Unit* unit_;  // Of a number without one.
  double largest_;
  double largest_in_smaller_;
  std::string last_suffix_;
  const Unit* last_unit_ = nullptr;

  // These four are about the numbers without a unit.
  Occurrences nonzero_;
  int64_t only_fit_smaller_ = 0;
  int64_t fractions_ = 0;
  double most_ = 0;

  Occurrences unreadable_;
  Occurrences out_of_range_;
  Occurrences too_large_;
};

}  // namespace gpuward::importer
