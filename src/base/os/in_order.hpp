#pragma once

#include <deque>
#include <future>

#include "base/result.hpp"

namespace gpuward::os {

// Calls `make(i)` for each i below `count`, up to `width` at once on other threads, and `use(i, made)` in order on this
// one. It stops at the first failure of `use`. `make(i)` has returned before `make(i + width)` starts.
Result<> make_ahead(size_t count, size_t width, const auto& make, const auto& use) {
  std::deque<std::future<decltype(make(count))>> started;
  for (size_t i = 0, next = 0; i < count; ++i) {
    const auto policy = count == 1 ? std::launch::deferred : std::launch::async | std::launch::deferred;
    for (; next < std::min(count, i + width); ++next) started.push_back(std::async(policy, std::cref(make), next));
    auto made = started.front().get();
    started.pop_front();
    if (Result<> used = use(i, std::move(made)); !used) return used;
  }
  return {};
}

}  // namespace gpuward::os
