#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "base/os/lines.hpp"
#include "base/tabular/cells.hpp"

namespace gpuward::tabular {

// Column names, which match whatever their case, spaces and punctuation.
class Header {
 public:
  Header() = default;
  template <class Names>
  explicit Header(const Names& names) {
    for (const auto& name : names) names_.push_back(plain(name));
  }

  // Returns the column of the first of these names that is present.
  std::optional<size_t> find(std::initializer_list<std::string_view> names) const;
  size_t size() const { return names_.size(); }
  bool operator==(const Header&) const = default;

 private:
  static std::string plain(std::string_view name);

  Strings names_;
};

// A table with a header, as a program wrote it or a spreadsheet saved it again. Not thread-safe.
class SavedTable {
 public:
  // The header is the first line with one of `key_columns`, whatever separates its cells. Columns of fixed widths need
  // a line of dashes below it.
  static Result<SavedTable> open(const std::string& path, std::initializer_list<std::string_view> key_columns);

  // `path` is only for messages.
  static Result<SavedTable> open(os::LineReader lines, const std::string& path,
                                 std::initializer_list<std::string_view> key_columns);

  const Header& header() const { return header_; }
  // Returns the next row that is neither blank nor a repeated header. Its cell count may differ from the header's.
  std::optional<std::span<const std::string_view>> next();
  // A value that did not fit its column then ends with a plus.
  bool has_fixed_widths() const { return !widths_.empty(); }
  size_t line() const { return line_; }
  Result<> status() const { return lines_.status(); }

 private:
  explicit SavedTable(os::LineReader lines) : lines_(std::move(lines)) {}
  bool take_fixed_header(std::string_view names, std::string_view dashes,
                         std::initializer_list<std::string_view> key_columns);
  std::span<const std::string_view> cells_of(std::string_view line);

  os::LineReader lines_;
  Header header_;
  std::string first_name_;
  Splitter splitter_{','};
  // A spreadsheet that opens sacct's output cuts it at its own separator, and quotes or pads what it saves.
  std::optional<Splitter> outer_;
  std::vector<size_t> widths_;  // With the spaces before each column.
  std::string dashes_;
  std::string joined_;
  std::vector<std::string_view> literal_cells_;
  size_t line_ = 0;
};

// Removes the ".0" from an id that a program has saved as a real number.
inline std::string_view without_point(std::string_view id) {
  return id.substr(0, id.size() - (id.ends_with(".0") ? 2 : 0));
}

// Parses a count that may have digit groups. Refuses one that a spreadsheet may have rounded, such as 1.19E+06.
std::optional<int64_t> whole_number_in(std::string_view cell);

}  // namespace gpuward::tabular
