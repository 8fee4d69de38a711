#pragma once

#include <climits>

#include "nccl/layout.hpp"

namespace gpuward::plugin {

enum class Verbosity : uint8_t { Silent, Version, Info, Trace };

struct Settings {
  nccl::layout::Mode asked;
  nccl::layout::Fallback fallback;
  const char* bad_variable;  // Null if there is none.
  Verbosity verbosity;
  int rank;  // Each is -1 if it is not known.
  int step;
  char directory[PATH_MAX];  // Empty if there is none.

  nccl::layout::Mode mode() const {
    return fallback == nccl::layout::Fallback::None ? asked : nccl::layout::Mode::Light;
  }
};

// From the environment, the task's CPUs and /dev/shm.
void read_settings(Settings& settings);

}  // namespace gpuward::plugin
