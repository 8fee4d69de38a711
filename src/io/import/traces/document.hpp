#pragma once

#include <span>

#include "base/result.hpp"
#include "base/tabular/input.hpp"
#include "base/text.hpp"

namespace gpuward::traces {

// The data of a JSON file or a pickle. Every scalar is held as text. A pickle may put one value in many places, or
// inside itself, so values refer to each other by index and nothing here recurses.
struct Document {
  enum class Kind : uint8_t { Scalar, List, Map };
  // A scalar is a range of `text`, and a list or a map a range of `items`. In a map, each key is followed by its value.
  struct Node {
    Kind kind = Kind::Scalar;
    uint32_t first = 0;
    uint32_t size = 0;
    uint32_t room = 0;  // For items.
  };

  static constexpr size_t kMaxValues = size_t{1} << 23;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  uint32_t add(Node node) {
    nodes.push_back(node);
    return static_cast<uint32_t>(nodes.size() - 1);
  }
  uint32_t add_scalar(std::string_view value) {
    text += value;
    return add({Kind::Scalar, static_cast<uint32_t>(text.size() - value.size()), static_cast<uint32_t>(value.size())});
  }
  // `more` must not be a part of `items`.
  void append(uint32_t to, std::span<const uint32_t> more);

  std::vector<Node> nodes;
  std::string text;
  std::vector<uint32_t> items;
  uint32_t top = 0;
};

// A view of one value in a document, which must outlive it. A missing value has no text and no members.
class Value {
 public:
  Value() = default;
  Value(const Document& document, uint32_t index) : document_(&document), node_(&document.nodes[index]) {}

  bool is_map() const { return node_ && node_->kind == Document::Kind::Map; }
  bool is_list() const { return node_ && node_->kind == Document::Kind::List; }
  std::string_view text() const {
    return is_scalar() ? std::string_view(document_->text.data() + node_->first, node_->size) : std::string_view();
  }
  std::optional<int64_t> integer() const;

  size_t size() const { return items().size() / (is_map() ? 2 : 1); }
  // Returns an item of a list, or a value of a map.
  Value at(size_t index) const { return item(is_map() ? 2 * index + 1 : index); }
  std::string_view key(size_t index) const { return is_map() ? item(2 * index).text() : ""; }
  // Looks only among the first few dozen members.
  Value operator[](std::string_view name) const { return is_map() ? at(place_of(name)) : Value(); }
  size_t place_of(std::string_view name) const;
  std::span<const uint32_t> items() const {
    return node_ && !is_scalar() ? std::span(document_->items.data() + node_->first, node_->size)
                                 : std::span<const uint32_t>();
  }

 private:
  bool is_scalar() const { return node_ && node_->kind == Document::Kind::Scalar; }
  Value item(size_t index) const { return index < items().size() ? Value(*document_, items()[index]) : Value(); }

  const Document* document_ = nullptr;
  const Document::Node* node_ = nullptr;
};

// Fails on bad nesting or at a size limit. Several top-level values become a list. Equal stack traces ("frames") are
// stored once.
Result<Document> read_json(tabular::Buffer& text);

inline bool looks_like_pickle(std::string_view head) { return head.size() > 1 && head[0] == '\x80' && head[1] <= 9; }
// Reads protocols 2 to 5 as plain data. It fails on any opcode that would import, build or call something.
Result<Document> read_pickle(std::string bytes);

}  // namespace gpuward::traces
