#include "io/import/traces/document.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpuward::traces {
namespace {

constexpr size_t kMaxMembersSearched = 64;
constexpr size_t kLongestInteger = 32;

}  // namespace

void Document::append(uint32_t to, std::span<const uint32_t> more) {
  Node& node = nodes[to];
  const auto size = static_cast<uint32_t>(node.size + more.size());
  if (node.size == 0) {
    node = {node.kind, static_cast<uint32_t>(items.size()), size, size};
    items.insert(items.end(), more.begin(), more.end());
    return;
  }
  if (size > node.room) {
    const size_t moved = items.size();
    node.room = 2 * size;
    items.resize(moved + node.room);
    std::copy_n(items.data() + std::exchange(node.first, static_cast<uint32_t>(moved)), node.size,
                items.data() + moved);
  }
  std::ranges::copy(more, items.data() + node.first + std::exchange(node.size, size));
}

std::optional<int64_t> Value::integer() const {
  const std::string_view digits = text();
  if (digits.empty() || digits.size() > kLongestInteger) return std::nullopt;
  if (const auto exact = to_number<int64_t>(digits)) return exact;
  const auto real = to_number<double>(digits);  // As 3.0, from a tool that has no integers.
  return real && *real == std::floor(*real) && std::abs(*real) < 1e18 ? std::optional<int64_t>(*real) : std::nullopt;
}

size_t Value::place_of(std::string_view name) const {
  for (size_t i = 0; is_map() && i < std::min(size(), kMaxMembersSearched); ++i) {
    if (key(i) == name) return i;
  }
  return size();
}

}  // namespace gpuward::traces
