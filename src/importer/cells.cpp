#include "importer/cells.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "core/text.hpp"

namespace gpuward::importer {
namespace {

static_assert(std::endian::native == std::endian::little);

// The top bit of each of the eight bytes that equals `wanted`.
uint64_t matches(const char* bytes, char wanted) {
  constexpr uint64_t kLow = 0x7f7f7f7f7f7f7f7f;
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  word ^= uint64_t{0x0101010101010101} * static_cast<unsigned char>(wanted);
  return ~(((word & kLow) + kLow) | word | kLow);
}

bool are_one_space_apart(std::string_view left, std::string_view right) { return left.end() + 1 == right.begin(); }

bool are_entity_or_stamp(std::string_view left, std::string_view right) {
  const bool is_entity = left == "GPU" || left == "GPU-I" || left == "GPU-CI";
  const bool is_stamp = !contains(left, ":") && left.find_first_of("-/") != left.npos && contains(right, ":");
  return is_entity || is_stamp;
}

}  // namespace

bool Splitter::split(std::string_view line) {
  if (cells_.size() <= line.size()) cells_.resize(line.size() + 1);
  count_ = 0;
  if (delimiter_ == ' ') {
    split_words(line);
  } else if (contains(line, "\"")) {
    return split_quoted(line);
  } else {
    split_plain(line);
  }
  return true;
}

void Splitter::split_plain(std::string_view line) {
  std::string_view* cell = cells_.data();
  const char* const end = line.data() + line.size();
  const char* first = line.data();
  const char* at = first;
  const auto end_cell = [&](const char* delimiter) {
    *cell++ = trim_cell(first, delimiter);
    first = delimiter + 1;
  };
  for (; end - at >= 8; at += 8) {
    for (uint64_t found = matches(at, delimiter_); found != 0; found &= found - 1)
      end_cell(at + std::countr_zero(found) / 8);
  }
  for (; at < end; ++at) {
    if (*at == delimiter_) end_cell(at);
  }
  *cell++ = trim_cell(first, end);
  count_ = static_cast<size_t>(cell - cells_.data());
}

bool Splitter::split_quoted(std::string_view line) {
  unquoted_.clear();
  unquoted_.reserve(line.size());  // So that it does not move under the cells.
  for (bool more = true; more;) {
    const size_t start = unquoted_.size();
    while (take(line, " ")) continue;
    if (line.starts_with("=\"")) line.remove_prefix(1);  // A spreadsheet's way to keep a cell as text.
    for (bool is_first = true; take(line, "\""); is_first = false) {
      const size_t close = line.find('"');
      if (close == line.npos) return false;
      unquoted_.append(is_first ? "" : "\"").append(line.substr(0, close));
      line.remove_prefix(close + 1);
    }
    const auto rest = line.substr(0, line.find(delimiter_));
    unquoted_.append(rest);
    cells_[count_++] = trim_cell(std::string_view(unquoted_).substr(start));
    more = rest.size() < line.size();
    if (more) line.remove_prefix(rest.size() + 1);
  }
  return true;
}

void Splitter::split_words(std::string_view line) {
  const auto is_space = [](char c) { return static_cast<unsigned char>(c) <= ' '; };
  for (const auto* at = line.begin(); (at = std::find_if_not(at, line.end(), is_space)) != line.end();) {
    const auto* const end = std::find_if(at, line.end(), is_space);
    cells_[count_++] = {at, end};
    at = end;
  }
}

void Splitter::join_words(size_t count, bool (*belong_together)(std::string_view, std::string_view)) {
  size_t surplus = count_ - std::min(count, count_);
  if (surplus == 0) return;
  size_t last = 0;
  for (size_t i = 1; i < count_; ++i) {
    if (surplus > 0 && belong_together(cells_[last], cells_[i])) {
      cells_[last] = {cells_[last].begin(), cells_[i].end()};
      --surplus;
    } else {
      cells_[++last] = cells_[i];
    }
  }
  count_ = last + 1;
}

bool Splitter::fit(size_t count) {
  while (count_ > count && cells_[count_ - 1].empty()) --count_;
  if (delimiter_ != ' ' || count_ <= count) return count_ == count;
  join_words(0, are_entity_or_stamp);
  // Only in an aligned table does a single space tell anything.
  const auto all = cells();
  if (std::ranges::adjacent_find(all, std::not_fn(are_one_space_apart)) != all.end())
    join_words(count, are_one_space_apart);
  return count_ == count;
}

}  // namespace gpuward::importer
