#pragma once

#include <cstring>

#include "nccl/layout.hpp"

// How a process's variables choose the plugin's mode. The plugin includes this, so it needs no C++ library.
namespace gpuward::nccl {

inline constexpr const char* kModeNames[] = {"off", "light", "hang", "metrics", "toggle"};

struct ModeChoice {
  layout::Mode mode = layout::Mode::Metrics;
  const char* bad_variable = nullptr;  // One that names no mode, and was passed over.
};

// `variable` gives the value of a name, or null.
template <class Lookup>
ModeChoice choose_mode(const Lookup& variable) {
  static constexpr const char* kAliases[] = {nullptr, nullptr, "0", "1", "2"};
  static constexpr struct {
    const char* name;
    const char* const* values;
  } kSources[] = {
      {"GPUWARD_NCCL_MODE", kModeNames}, {"GPUSD_PERF_DEBUG", kAliases}, {"GPUWARD_NCCL_DEFAULT_MODE", kModeNames}};
  ModeChoice choice;
  for (const auto& [name, values] : kSources) {
    const char* value = variable(name);
    if (!value || !*value) continue;
    for (size_t mode = 0; mode < sizeof kModeNames / sizeof *kModeNames; ++mode) {
      if (values[mode] && std::strcmp(values[mode], value) == 0) {
        return {static_cast<layout::Mode>(mode), choice.bad_variable};
      }
    }
    choice.bad_variable = name;
  }
  return choice;
}

// Why the plugin fell back to the light mode.
constexpr const char* describe(layout::Fallback fallback) {
  return fallback == layout::Fallback::SmallShm
             ? "/dev/shm has under 256 MiB free, and NCCL needs room there to time operations"
             : "the task has under 2 CPUs, and NCCL spins on one to time operations";
}

}  // namespace gpuward::nccl
