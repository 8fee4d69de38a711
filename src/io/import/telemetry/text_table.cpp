#include <algorithm>

#include "base/tabular/cells.hpp"
#include "base/tabular/numbers.hpp"
#include "io/import/telemetry/wide_table.hpp"

namespace gpuward::importer {
namespace {

constexpr size_t kHeadBytes = size_t{128} << 10;
constexpr int kMaxLinesInCell = 50;
constexpr std::string_view kDelimiters = ",;\t| ";

struct Header {
  Strings headings;
  char delimiter = ',';
  size_t recognised = 0;  // The number of known headings.
  size_t line = 0;        // 0 if the file has none, and --map names the columns by position.
};

bool starts_like_a_number(std::string_view cell) { return !cell.empty() && is_digit(cell[0]); }

// Strips a comment mark, and the byte-order mark that a concatenated file leaves.
std::string_view without_marks(std::string_view line) {
  line = tabular::trim_cell(line);
  take(line, "\xef\xbb\xbf");
  take(line, "#");
  return line;
}

Strings cells_of(std::string_view line, char delimiter) {
  tabular::Splitter splitter(delimiter);
  splitter.split(line);
  Strings cells;
  for (const auto cell : splitter.cells()) {
    const bool is_unit_of_last = delimiter == ' ' && !cells.empty() && (cell[0] == '[' || cell[0] == '(');
    (is_unit_of_last ? cells.back().append(" ") : cells.emplace_back()).append(cell);
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::optional<Header> header_with(std::string_view line, char delimiter, const Mappings& mappings) {
  // A log of `dcgmi dmon` that was piped through `ts` has a stamp before every line.
  const size_t entity = delimiter == ' ' ? line.find("#Entity") : line.npos;
  const bool is_stamped = entity != line.npos && !tabular::trim_cell(line.substr(0, entity)).empty();
  // An empty first heading counts, so a tab there stays.
  const bool keeps_start = delimiter == '\t' && line.starts_with('\t');
  Header header{cells_of(keeps_start ? line : without_marks(line.substr(is_stamped ? entity : 0)), delimiter),
                delimiter};
  if (is_stamped) header.headings.insert(header.headings.begin(), "timestamp");
  if (2 * static_cast<size_t>(std::ranges::count_if(header.headings, starts_like_a_number)) >= header.headings.size())
    return std::nullopt;
  Mappings by_name = mappings;
  std::erase_if(by_name, [](const Mapping& mapping) { return to_number<size_t>(mapping.column).has_value(); });
  const auto meanings = meanings_of(header.headings, by_name);
  const auto count = [&](Role role) { return static_cast<size_t>(std::ranges::count(meanings, role, &Meaning::role)); };
  // Among spaces, a title's words such as "GPU0" are no columns.
  const auto of_gpus =
      delimiter == ' ' ? 0 : static_cast<size_t>(std::ranges::count_if(header.headings, [](const auto& each) {
        return split_wide_name(each).has_value();
      }));
  header.recognised = meanings.size() - count(Role::Ignored) + of_gpus;
  const bool names_a_reading = count(Role::Reading) > 0 || (of_gpus > 0 && header.recognised > 1) ||
                               (count(Role::Metric) > 0 && count(Role::Value) > 0);
  return names_a_reading ? std::optional(header) : std::nullopt;
}

bool is_row_of(std::string_view line, const Header& header) {
  tabular::Splitter splitter(header.delimiter);
  return splitter.split(line) && splitter.fit(header.headings.size()) &&
         std::ranges::any_of(splitter.cells(), starts_like_a_number);
}

// The delimiter and the number of cells of a line of numbers. Of a comma and another, the comma may be a decimal mark.
std::optional<Header> shape_of(std::string_view line) {
  for (const char delimiter : std::string_view(";\t|, ")) {
    const Strings cells = cells_of(line, delimiter);
    if (cells.size() < 2 && delimiter != ' ') continue;
    if (cells.empty() || 3 * static_cast<size_t>(std::ranges::count_if(cells, starts_like_a_number)) < cells.size())
      break;
    tabular::Splitter splitter(delimiter);
    splitter.split(line);
    if (delimiter == ' ') splitter.fit(cells.size() - 1);
    Header header{{}, delimiter};
    for (size_t i = 1; i <= (delimiter == ' ' ? splitter.cells().size() : cells.size()); ++i)
      header.headings.push_back(std::to_string(i));
    return header;
  }
  return std::nullopt;
}

// For a file in which no line names a reading.
Result<Header> header_by_position(std::span<const std::string_view> head, const Mappings& mappings) {
  const auto row = std::ranges::find_if(head, [](auto line) { return shape_of(line).has_value(); });
  if (row == head.end()) return failure("it holds no table of GPU readings");
  Header header = *shape_of(*row);
  if (std::ranges::any_of(mappings, [](const Mapping& each) { return to_number<size_t>(each.column).has_value(); }))
    return header;
  const Strings above = row == head.begin() ? Strings{} : cells_of(*(row - 1), header.delimiter);
  if (above.size() < header.headings.size()) {
    return failure(
        "there is no header above line {}; name the columns by position, as --map 1=time --map 2=gpu "
        "--map 3=utilization:percent",
        row - head.begin() + 1);
  }
  return failure("no column is a known GPU reading; name them with --map COLUMN=QUANTITY[:UNIT]. Line {} has: {}",
                 row - head.begin(), join(above, ", "));
}

// Parses the line as a header, if it names at least one reading. The words of long headings may pass for columns, so a
// delimiter that also fits the `next` line wins.
std::optional<Header> header_in(std::string_view line, const Mappings& mappings, std::string_view next = "") {
  const auto merit = [&](const Header& header) {
    return std::pair(header.headings.size() > 1 && is_row_of(next, header), header.recognised);
  };
  std::optional<Header> best;
  for (const char delimiter : kDelimiters) {
    if (delimiter != ',' && line.find(delimiter) == line.npos) continue;
    auto header = header_with(line, delimiter, mappings);
    if (header && (!best || merit(*header) > merit(*best))) best = std::move(header);
  }
  return best;
}

// If the line gives the units of the header's columns, adds them to its headings.
bool take_units(std::string_view line, Header& header) {
  Strings units = cells_of(line.starts_with('\t') ? line : without_marks(line), header.delimiter);
  // Those of `dcgmi dmon` leave gaps, and its names imply them.
  const auto is_among = [](const Strings& cells, std::string_view word) {
    return std::ranges::any_of(cells, [&](const std::string& cell) { return lower(cell) == word; });
  };
  if (header.delimiter == ' ' && is_among(units, "id") && is_among(header.headings, "entity")) return true;
  for (auto& unit : units) std::erase_if(unit, [](char c) { return contains("[]()", {&c, 1}); });
  const bool lines_up =
      header.delimiter == ' ' ? units.size() == header.headings.size() : units.size() <= header.headings.size();
  const auto names_a_unit = [](const std::string& cell) {
    return tabular::is_unit(after(cell, "GPM:").value_or(cell));
  };
  if (!lines_up || std::ranges::any_of(units, starts_like_a_number) || std::ranges::none_of(units, names_a_unit))
    return false;
  for (size_t i = 0; i < units.size(); ++i) {
    if (names_a_unit(units[i])) header.headings[i] += " [" + units[i] + "]";
  }
  return true;
}

// Finds the header in `head`, the start of a file, below any title. Fails if no column is a known reading.
Result<Header> find_header(std::string_view head, const Mappings& mappings) {
  if (tabular::trim_cell(head).empty()) return failure("it is empty");
  const auto head_lines = split(head, '\n');
  // A title may name a reading too, so the best line before the first row wins.
  std::optional<Header> best;
  for (size_t i = 0; i < head_lines.size(); ++i) {
    auto header = header_in(head_lines[i], mappings, i + 1 < head_lines.size() ? head_lines[i + 1] : "");
    if (header && (!best || header->recognised > best->recognised)) {
      best = std::move(header);
      best->line = i + 1;
    } else if (best && best->recognised > 1 && is_row_of(head_lines[i], *best)) {
      break;
    }
  }
  return best ? *best : header_by_position(head_lines, mappings);
}

class TextTable {
 public:
  TextTable(tabular::Buffer& text, const Mappings& mappings, TableSink& sink, Header header)
      : text_(text), mappings_(mappings), sink_(sink), header_(std::move(header)), splitter_(header_.delimiter) {}

  Result<> read() {
    const size_t first_header = header_.line;
    while (sink_.wants_more()) {
      const auto line = next_line();
      if (!line) break;
      if (line_ > first_header) {
        read_line(*line);
      } else if (line_ == first_header) {
        header_lines_ = {std::string(*line)};
      } else if (!is_blank(*line)) {
        sink_.skip(Skip::Title, line_, *line);
      }
      if (header_.headings.size() > kMaxColumns)
        return failure("line {} has {} columns, and the limit is {}", line_, header_.headings.size(), kMaxColumns);
    }
    if (text_.is_full())
      return failure("line {} is longer than the limit of {} KiB", line_ + 1, tabular::kMaxLineBytes >> 10);
    return {};
  }

 private:
  std::optional<std::string_view> next_line() {
    const auto line = text_.take_line();
    if (line) ++line_;
    return line;
  }

  // Also a row of empty cells, and the rule under a header.
  static bool is_blank(std::string_view line) { return line.find_first_not_of(" \t\r,;|\"-=+:\x1a") == line.npos; }

  // A quoted cell may go on over several lines.
  std::string_view split_record(std::string_view line) {
    if (splitter_.split_padded(line)) return line;
    record_ = line;
    for (int i = 0; i < kMaxLinesInCell && record_.size() < tabular::kMaxLineBytes; ++i) {
      const auto more = next_line();
      if (!more || splitter_.split(record_.append("\n").append(*more))) break;
    }
    return record_;
  }

  void read_line(std::string_view line) {
    if (std::ranges::find(header_lines_, line) != header_lines_.end()) return;
    if (!is_announced_) {
      if (is_blank(line)) return;
      if (take_units(line, header_)) return header_lines_.push_back(std::string(line));
      sink_.header(header_.headings, header_.delimiter);
      is_announced_ = true;
    }
    const size_t number = line_;
    line = split_record(line);
    const auto why = splitter_.fit(header_.headings.size()) ? sink_.row(splitter_.cells(), number) : Skip::Ragged;
    if (why && !is_blank(line)) skip_line(line, number, *why);
  }

  void skip_line(std::string_view line, size_t number, Skip why) {
    const auto cells = splitter_.cells();
    const auto numbers = std::ranges::count_if(cells, [](auto cell) { return !cell.empty() && is_digit(cell[0]); });
    const bool may_be_header = 2 * static_cast<size_t>(numbers) < cells.size() || cells.size() == 1;
    // A line of prose that happens to name a reading must not take the header's place.
    if (auto header = may_be_header ? header_in(line, mappings_) : std::nullopt;
        header && 2 * header->recognised > header_.recognised && header->recognised > 1 &&
        (header->delimiter == header_.delimiter || header->recognised > 3)) {
      header_ = std::move(*header);
      header_lines_ = {std::string(line)};
      splitter_ = tabular::Splitter(header_.delimiter);
      is_announced_ = false;
      return;
    }
    const bool is_text = numbers == 0 || (why == Skip::Ragged && (cells.size() == 1 || may_be_header));
    sink_.skip(is_text && why != Skip::NoReading && why != Skip::OtherEntity ? Skip::Text : why, number, line);
  }

  tabular::Buffer& text_;
  const Mappings& mappings_;
  TableSink& sink_;
  Header header_;
  Strings header_lines_;  // As written, to know them again quickly.
  bool is_announced_ = false;
  tabular::Splitter splitter_;
  std::string record_;
  size_t line_ = 0;
};

}  // namespace

Result<> read_text_table(tabular::Buffer& text, const Mappings& mappings, TableSink& sink) {
  while ((text.unread().size() < kHeadBytes || !contains(text.unread(), "\n")) && text.refill()) continue;
  if (text.is_full() && !contains(text.unread(), "\n"))
    return failure("line 1 is longer than the limit of {} KiB", tabular::kMaxLineBytes >> 10);
  auto header = find_header(text.unread(), mappings);
  if (!header) return failure(header);
  return TextTable(text, mappings, sink, std::move(*header)).read();
}

}  // namespace gpuward::importer
