#pragma once

// Reads JSON straight into structs, which is many times as fast as through a Json. It is slow to compile, so use it
// only for large or numerous documents.

#include <simdjson.h>

#include "base/json.hpp"

namespace gpuward {

// These throw if a value has the wrong type.
struct JsonReader {
  using Element = simdjson::dom::element;

  static void read(Element from, std::string& into) { into = from.get_string().value(); }
  static void read(Element from, bool& into) { into = from.get_bool().value(); }
  static void read(Element from, double& into) { into = from.get_double().value(); }
  template <std::integral T>
  static void read(Element from, T& into) {
    into = static_cast<T>(from.is_int64() ? from.get_int64().value_unsafe()
                                          : static_cast<int64_t>(std::clamp(from.get_double().value(), -9e18, 9e18)));
  }
  static void read(Element from, Instant& into) {
    std::string_view text = from.get_string().value();
    const auto written = take_iso_time(text);
    if (!written) throw std::invalid_argument("a time is not in ISO 8601");
    into.seconds = written->seconds;
  }
  template <class T>
  static void read(Element from, std::optional<T>& into) {
    from.is_null() ? into.reset() : read(from, into.emplace());
  }
  template <class T>
  static void read(Element from, std::vector<T>& into) {
    const simdjson::dom::array items = from.get_array().value();
    into.clear();
    into.reserve(items.size());
    for (const Element item : items) read(item, into.emplace_back());
  }
  template <class T>
    requires std::is_class_v<T>
  static void read(Element from, T& into) {
    if constexpr (HasJsonFields<T>) {
      const simdjson::dom::object members = from.get_object().value();
      // The members are nearly always in the order in which they were written.
      json_fields(into, [&, next = members.begin()](std::string_view key, auto& member) mutable {
        Element found;
        if (next != members.end() && next.key_equals(key)) {
          read(next.value(), member);
          ++next;
        } else if (members.at_key(key).get(found) == simdjson::SUCCESS) {
          read(found, member);
        }
      });
    } else {
      parse_json(simdjson::minify(from)).get_to(into);
    }
  }

  // Calls `use` with the document's root, which lasts only as long as the call.
  static auto with_root(std::string_view text, auto use) {
    constexpr size_t kMaxKeptBytes = size_t{256} << 10;
    thread_local simdjson::dom::parser kept;
    simdjson::dom::parser own;
    return use((text.size() <= kMaxKeptBytes ? kept : own).parse(text.data(), text.size()).value());
  }
};

// Throws if the text is not JSON of that shape.
template <class T>
T from_json_text(std::string_view text) {
  return JsonReader::with_root(text, [](JsonReader::Element root) {
    T value{};
    JsonReader::read(root, value);
    return value;
  });
}

}  // namespace gpuward
