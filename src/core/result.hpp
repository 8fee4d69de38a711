#pragma once

#include <fmt/core.h>

#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace gpuward {

// A value, or one line for a person that names why there is none.
template <class T = void>
using Result = tl::expected<T, std::string>;

template <class... Args>
tl::unexpected<std::string> failure(fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(fmt::format(format, std::forward<Args>(args)...));
}

// Passes another result's error on.
template <class T>
tl::unexpected<std::string> failure(const Result<T>& failed) {
  return tl::unexpected(failed.error());
}

}  // namespace gpuward
