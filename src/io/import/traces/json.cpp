#include <map>
#include <unordered_map>

#include "base/tabular/json_tokens.hpp"
#include "io/import/traces/document.hpp"

namespace gpuward::traces {
namespace {

using Kind = Document::Kind;
using Token = tabular::JsonTokens::Kind;

constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxTokens = 8 * Document::kMaxValues;

class JsonBuilder {
 public:
  size_t depth() const { return open_.size(); }
  bool is_full() const {
    return document_.nodes.size() > Document::kMaxValues || document_.text.size() > Document::kMaxBytes;
  }

  void open(Kind kind) {
    const bool is_member =
        !open_.empty() && open_.back().kind == Kind::Map && (stack_.size() - open_.back().first) % 2 == 1;
    if (frames_depth_ > 0 || (is_member && Value(document_, stack_.back()).text() == "frames")) ++frames_depth_;
    open_.push_back({kind, stack_.size()});
  }

  void close() {
    const auto [kind, first] = open_.back();
    open_.pop_back();
    const auto items = std::span(stack_).subspan(first);
    auto index = static_cast<uint32_t>(document_.nodes.size());
    if (frames_depth_ > 0) {
      --frames_depth_;
      index = frames_.try_emplace({kind, {items.begin(), items.end()}}, index).first->second;
    }
    if (index == document_.nodes.size()) document_.append(document_.add({kind}), items);
    stack_.resize(first);
    stack_.push_back(index);
  }

  void scalar(const std::string& text) {
    const auto [known, is_new] = scalars_.try_emplace(text);
    if (is_new) known->second = document_.add_scalar(text);
    stack_.push_back(known->second);
  }

  Document finish() {
    document_.top = stack_.size() == 1 ? stack_[0] : document_.add({Kind::List});
    if (stack_.size() != 1) document_.append(document_.top, stack_);
    return std::move(document_);
  }

 private:
  struct Open {
    Kind kind;
    size_t first;  // Of its items, in the stack.
  };

  Document document_;
  std::vector<uint32_t> stack_;
  std::vector<Open> open_;
  std::unordered_map<std::string, uint32_t> scalars_;  // Most are the same few keys.
  std::map<std::pair<Kind, std::vector<uint32_t>>, uint32_t> frames_;
  size_t frames_depth_ = 0;
};

}  // namespace

Result<Document> read_json(tabular::Buffer& text) {
  tabular::JsonTokens tokens(text);
  JsonBuilder builder;
  size_t count = 0;
  for (Token token = tokens.next(); token != Token::End; token = tokens.next()) {
    if (token == Token::Scalar) {
      if (builder.depth() > 0) builder.scalar(tokens.scalar());
    } else if (token != Token::Close) {
      builder.open(token == Token::Object ? Kind::Map : Kind::List);
    } else if (builder.depth() > 0) {
      builder.close();
    } else {
      return failure("line {} closes a bracket that is not open", tokens.line());
    }
    if (builder.depth() > kMaxDepth)
      return failure("line {} nests deeper than the limit of {}", tokens.line(), kMaxDepth);
    if (builder.is_full() || ++count > kMaxTokens)
      return failure("it holds more than the limit for one file; give each rank's dump a file of its own");
  }
  if (!text.error().empty()) return tl::unexpected(text.error());
  if (tokens.is_scalar_too_long())
    return failure("line {} has a value longer than the limit of {} KiB", tokens.line(), tabular::kMaxLineBytes >> 10);
  if (builder.depth() > 0) return failure("the JSON is cut short at line {}", tokens.line());
  return builder.finish();
}

}  // namespace gpuward::traces
