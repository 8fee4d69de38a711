#pragma once

#include <string_view>

#include "model/network/optics.hpp"

namespace gpuward::fabric {

// Reads the output of `mlxlink -m -c`, or of `ethtool -m`.
Module parse_module(std::string nic, std::string_view text);

}  // namespace gpuward::fabric
