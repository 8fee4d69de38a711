#pragma once

#include "model/finding.hpp"
#include "model/network/optics.hpp"

namespace gpuward::fabric {

// Holds each module against its own limits, and against the others of its part number. It gives one warning for each at
// most.
Findings judge_optics(std::span<const Module> modules);

}  // namespace gpuward::fabric
