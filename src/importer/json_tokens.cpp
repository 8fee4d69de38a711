#include "importer/json_tokens.hpp"

#include "core/text.hpp"

namespace gpuward::importer {
namespace {

bool is_filler(int c) { return c <= ' ' || c == ',' || c == ':'; }
bool ends_bare_word(int c) { return is_filler(c) || c == '}' || c == ']' || c == '{' || c == '[' || c == '"'; }

}  // namespace

int JsonTokens::get() {
  const int c = peek();
  if (c != kEnd) text_.skip(1);
  if (c == '\n') ++line_;
  return c;
}

void JsonTokens::skip_comment() {
  const bool is_block = get() == '*';
  for (int c = get(); c != kEnd; c = get()) {
    if (is_block ? c == '*' && peek() == '/' && get() != kEnd : c == '\n') return;
  }
}

void JsonTokens::read_escape() {
  const int c = get();
  if (c != 'u')
    return scalar_.push_back(contains("bfnrt", std::string(1, static_cast<char>(c))) ? ' ' : static_cast<char>(c));
  std::string hex;
  while (hex.size() < 4 && std::isxdigit(peek())) hex += static_cast<char>(get());
  const unsigned point = to_number<unsigned>(hex, 16).value_or('?');
  const int tail = point < 0x80 ? 0 : point < 0x800 ? 1 : 2;
  scalar_ += static_cast<char>((tail == 0 ? 0 : tail == 1 ? 0xc0 : 0xe0) | point >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) scalar_ += static_cast<char>(0x80 | (point >> (6 * i) & 0x3f));
}

bool JsonTokens::read_string(int quote) {
  for (int c = get(); c != kEnd && !met_long_scalar(); c = get()) {
    if (c == quote) return true;
    if (c == '\\') {
      read_escape();
    } else {
      scalar_ += static_cast<char>(c);
    }
  }
  return false;
}

JsonTokens::Kind JsonTokens::next() {
  if (met_long_scalar()) return Kind::End;
  for (int c = get(); c != kEnd; c = get()) {
    if (is_filler(c)) continue;
    if (c == '{' || c == '[') return c == '{' ? Kind::Object : Kind::Array;
    if (c == '}' || c == ']') return Kind::Close;
    if (c == '/' && (peek() == '/' || peek() == '*')) {
      skip_comment();
      continue;
    }
    scalar_.clear();
    was_quoted_ = c == '"' || c == '\'';
    if (was_quoted_) return read_string(c) ? Kind::Scalar : Kind::End;
    scalar_ += static_cast<char>(c);
    while (!ends_bare_word(peek()) && !met_long_scalar()) scalar_ += static_cast<char>(get());
    return Kind::Scalar;
  }
  return Kind::End;
}

}  // namespace gpuward::importer
