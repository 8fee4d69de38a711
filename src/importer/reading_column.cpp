#include "importer/reading_column.hpp"

namespace gpuward::importer {
namespace {

// No GPU has more GiB than this, and a count of MiB is whole.
constexpr double kMostGib = 400;

}  // namespace

ReadingColumn::ReadingColumn(std::string heading, const Meaning& meaning, bool decimal_comma, bool in_smaller_unit)
    : numbers(decimal_comma),
      heading_(std::move(heading)),
      meaning_(meaning),
      dimension_(dimension_of(meaning.slot)),
      unit_(in_smaller_unit ? smaller_unit(dimension_)
            : meaning.unit  ? meaning.unit
                            : usual_unit(dimension_)),
      largest_(largest_plausible(dimension_)),
      largest_in_smaller_(smaller_unit(dimension_) ? largest_ / smaller_unit(dimension_)->scale : largest_) {}

const Unit* ReadingColumn::unit_named(std::string_view suffix) {
  if (suffix != last_suffix_) last_unit_ = find_unit(last_suffix_ = suffix, dimension_);
  return last_unit_;
}

double ReadingColumn::reject_text(std::string_view cell, size_t line) {
  if (!says_missing(cell)) unreadable_.add(line, cell);
  return report::kMissing;
}

double ReadingColumn::reject_number(double number, std::string_view cell, size_t line) {
  out_of_range_.add(line, cell);
  if (number > 0 && !is_dcgm_blank(number)) too_large_.add(line, cell);
  return report::kMissing;
}

tl::unexpected<std::string> ReadingColumn::doubt(const Occurrences& example, std::string_view problem) const {
  return failure("line {}: \"{}\" under \"{}\" {}; give --map '{}={}:UNIT' with one of: {}", example.line, example.text,
                 heading_, problem, heading_, quantity_name(slot()), unit_names(dimension_));
}

Result<bool> ReadingColumn::is_in_smaller_unit() const {
  const bool is_unstated = !meaning_.unit;
  const bool may_change = is_unstated || (meaning_.rank == Rank::Vendor && meaning_.unit == usual_unit(dimension_));
  if (may_change && 2 * only_fit_smaller_ > nonzero_.count) return true;
  if (is_unstated && dimension_ == Dimension::Share && only_fit_smaller_ > 0) {
    if (100 * only_fit_smaller_ >= fractions_) return true;
    return doubt(too_large_.count > 0 ? too_large_ : nonzero_,
                 "could be a slip among ratios, or show that all are percent");
  }
  if (meaning_.rank != Rank::Mapped && too_large_.count >= 3 && 2 * too_large_.count > nonzero_.count &&
      dimension_ != Dimension::None) {
    return doubt(too_large_, fmt::format("is too large for {}, as most of them are", unit_->name));
  }
  if (!is_unstated || nonzero_.count == 0) return false;
  if (slot() == slot_of(report::Channel::Utilization) && fractions_ == 0)
    return doubt(nonzero_, "could be 1% or 100%, as there are only zeros and ones");
  if (dimension_ == Dimension::Memory && fractions_ > 0 && most_ < kMostGib)
    return doubt(nonzero_, "is too small and too exact to be taken for MiB");
  if (dimension_ == Dimension::Energy) return doubt(nonzero_, "could be J or mJ");
  return false;
}

}  // namespace gpuward::importer
