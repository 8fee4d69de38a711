#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <vector>

#include "base/result.hpp"

namespace gpuward::os {

// The attributes of a netlink message, or of one that nests others. It points into the bytes that it was made from.
class NetlinkAttributes {
 public:
  // Parsing stops at the first truncated attribute.
  explicit NetlinkAttributes(std::string_view bytes);

  std::vector<std::string_view> all(int type) const;
  NetlinkAttributes nested(int type) const { return NetlinkAttributes(first(type)); }
  std::string text(int type) const { return std::string(first(type).substr(0, first(type).find('\0'))); }
  template <class T>
  std::optional<T> get(int type) const {
    return as<T>(first(type));
  }

  template <class T>
  static std::optional<T> as(std::string_view bytes) {
    if (bytes.size() < sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

 private:
  std::string_view first(int type) const;

  std::vector<std::pair<int, std::string_view>> items_;
};

struct NetlinkRequest {
  int protocol;
  int type;
  bool is_dump;
  std::string header{};  // The family's own, before the attributes.
  std::vector<std::pair<int, std::string>> attributes{};
};

// Sends the request, and calls `each` with the payload of every response message. The error is only errno's text.
Result<> query_netlink(const NetlinkRequest& request, const std::function<void(std::string_view)>& each);

}  // namespace gpuward::os
