#pragma once

#include <charconv>
#include <cmath>

#include "base/json.hpp"

namespace gpuward {

// Writes values straight to text, which is many times as fast as building a Json first.
class JsonWriter {
 public:
  struct Options {
    bool is_indented = false;  // A list of plain values stays on one line.
    int digits = 0;            // If set, numbers keep this many significant digits, and whole ones have no point.
  };

  explicit JsonWriter(Options options) : options_(options) {}

  void write(const std::string& value);
  void write(double value);
  void write(const Json& value);
  void write(Instant value) { write(iso_time(value.seconds)); }
  void write(bool value) { text += value ? "true" : "false"; }
  void write(std::integral auto value) {
    char digits[24];
    text.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  }
  template <class T>
  void write(const std::optional<T>& value) {
    value ? write(*value) : void(text += "null");
  }
  template <class T>
  void write(const std::vector<T>& items) {
    const bool is_plain = std::is_arithmetic_v<T> || requires {
      requires std::is_arithmetic_v<typename T::value_type> && requires(T item) { *item; };
    };
    open('[');
    for (const T& item : items) {
      if (!is_plain) start_line();
      write(item);
      text += ',';
    }
    close(']', !is_plain);
  }
  template <class T>
    requires std::is_class_v<T>
  void write(const T& value) {
    if constexpr (HasJsonFields<T>) {
      open('{');
      json_fields(const_cast<T&>(value), [&](std::string_view key, const auto& member) {
        start_line();
        (text += '"').append(key).append(options_.is_indented ? "\": " : "\":");
        write(member);
        text += ',';
      });
      close('}', true);
    } else {
      write(Json(value));
    }
  }

  std::string text;

 private:
  void open(char bracket) {
    text += bracket;
    ++depth_;
  }
  void start_line() {
    if (options_.is_indented) (text += '\n').append(2 * depth_, ' ');
  }
  void close(char bracket, bool has_lines);

  Options options_;
  size_t depth_ = 0;
};

template <class T>
std::string to_json_text(const T& value, JsonWriter::Options options = {}) {
  JsonWriter writer(options);
  writer.write(value);
  return std::move(writer.text);
}

}  // namespace gpuward
