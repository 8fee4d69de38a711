#include "base/tabular/saved_table.hpp"

#include <cmath>
#include <utility>

#include "base/tabular/numbers.hpp"

namespace gpuward::tabular {
namespace {

constexpr size_t kMaxTitleLines = 30;
constexpr size_t kMaxLinesInCell = 50;

}  // namespace

std::string Header::plain(std::string_view name) {
  std::string text = lower(name);
  std::erase_if(text, [](unsigned char c) { return std::isalnum(c) == 0; });
  return text;
}

std::optional<size_t> Header::find(std::initializer_list<std::string_view> names) const {
  for (const auto name : names) {
    if (const auto found = std::ranges::find(names_, plain(name)); found != names_.end())
      return static_cast<size_t>(found - names_.begin());
  }
  return std::nullopt;
}

Result<SavedTable> SavedTable::open(const std::string& path, std::initializer_list<std::string_view> key_columns) {
  auto lines = os::LineReader::open(path);
  return lines ? open(std::move(*lines), path, key_columns) : failure(lines);
}

Result<SavedTable> SavedTable::open(os::LineReader lines, const std::string& path,
                                    std::initializer_list<std::string_view> key_columns) {
  SavedTable table(std::move(lines));
  std::string previous;
  std::optional<size_t> first_row;
  while (const auto line = table.lines_.number() < kMaxTitleLines ? table.lines_.next() : std::nullopt) {
    if (table.take_fixed_header(std::exchange(previous, *line), *line, key_columns)) return table;
    if (!first_row && std::ranges::count(*line, '|') > 1 && is_digit(line->front())) first_row = table.lines_.number();
    for (const char delimiter : {'|', '\t', ';', ','}) {
      if (!contains(*line, {&delimiter, 1})) continue;
      table.splitter_ = Splitter(delimiter);
      table.outer_.reset();
      const char last = trim(*line).empty() ? ' ' : trim(*line).back();
      const bool is_one_cell = line->starts_with('"') && std::ranges::count(*line, '"') == 2;
      if (delimiter == '|' && (is_one_cell || last == ',' || last == ';'))
        table.outer_.emplace(last == ';' ? ';' : ',');
      auto names = table.cells_of(*line);
      while (!names.empty() && names.back().empty()) names = names.first(names.size() - 1);
      table.header_ = Header(names);
      if (names.size() < 2 || !table.header_.find(key_columns)) continue;
      table.first_name_ = names[0];
      return table;
    }
  }
  if (const auto status = table.status(); !status) return failure(status);
  if (first_row)
    return failure("{} has no header above line {}; add a line with the columns' names, or save it without --noheader",
                   path, *first_row);
  return failure(ErrorCode::NoHeader,
                 "{} has no header line with a column {}, separated by |, commas, semicolons or tabs", path,
                 *key_columns.begin());
}

bool SavedTable::take_fixed_header(std::string_view names, std::string_view dashes,
                                   std::initializer_list<std::string_view> key_columns) {
  if (!contains(dashes, "- -") || dashes.find_first_not_of("- ") != dashes.npos) return false;
  const auto columns = words(dashes), headings = words(names);
  header_ = Header(headings);
  if (columns.size() != headings.size() || !header_.find(key_columns)) return false;
  for (const char* start = dashes.data(); const auto column : columns)
    widths_.push_back(static_cast<size_t>(column.end() - std::exchange(start, column.end())));
  first_name_ = headings[0];
  dashes_ = trim(dashes);
  return true;
}

std::span<const std::string_view> SavedTable::cells_of(std::string_view line) {
  if (has_fixed_widths()) {
    literal_cells_.clear();
    if (trim(line) == dashes_) return {};
    for (const size_t width : widths_) {
      literal_cells_.push_back(trim(line.substr(0, width)));
      line.remove_prefix(std::min(width, line.size()));
      // The row is out of line, so its cells cannot be trusted.
      if (!line.empty() && line[0] != ' ') break;
    }
    return literal_cells_;
  }
  const char delimiter = splitter_.delimiter();
  if (!outer_ && delimiter == '|' && line.starts_with('"') && line.ends_with('"') && !contains(line, "\"|"))
    outer_.emplace(',');
  if (outer_ && outer_->split(line)) {
    joined_.clear();
    for (const auto cell : outer_->cells()) joined_.append(cell) += outer_->delimiter();
    line = std::string_view(joined_).substr(0, joined_.find_last_not_of(outer_->delimiter()) + 1);
  }
  bool is_closed = splitter_.split(line);
  // sacct quotes nothing, so there a quote is part of someone's job name.
  if (delimiter == '|' && (!is_closed || splitter_.cells().size() < header_.size())) {
    literal_cells_ = split(line, delimiter);
    return literal_cells_;
  }
  if (!is_closed) joined_ = std::string(line);
  for (size_t more = 0; !is_closed && more < kMaxLinesInCell; ++more) {
    const auto rest = lines_.next();
    if (!rest) break;
    is_closed = splitter_.split(joined_.append("\n").append(*rest));
  }
  if (!is_closed) literal_cells_ = {joined_};
  return is_closed ? splitter_.cells() : literal_cells_;
}

std::optional<std::span<const std::string_view>> SavedTable::next() {
  while (const auto line = lines_.next()) {
    line_ = lines_.number();
    auto cells = cells_of(*line);
    while (cells.size() > header_.size() && cells.back().empty()) cells = cells.first(cells.size() - 1);
    if (std::ranges::all_of(cells, [](std::string_view cell) { return trim(cell).empty(); })) continue;
    if (!cells[0].ends_with(first_name_) || Header(cells) != header_) return cells;
  }
  return std::nullopt;
}

std::optional<int64_t> whole_number_in(std::string_view cell) {
  if (auto rest = cell; !cell.empty() && is_digit(cell[0])) {
    if (const auto plain = take_number<int64_t>(rest); plain && rest.empty()) return plain;
  }
  if (cell.find_first_of("eExX") != cell.npos) return std::nullopt;
  std::optional<int64_t> largest;  // "1.000" is a thousand.
  for (const bool decimal_comma : {false, true}) {
    const auto number = read_number(cell, decimal_comma);
    if (number && number->suffix.empty() && number->value >= 0 && number->value < 1e15 &&
        number->value == std::floor(number->value))
      largest = std::max<int64_t>(largest.value_or(0), std::llround(number->value));
  }
  return largest;
}

}  // namespace gpuward::tabular
