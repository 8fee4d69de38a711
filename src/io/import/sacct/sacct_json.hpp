#pragma once

#include <array>
#include <functional>
#include <span>

#include "base/tabular/input.hpp"

namespace gpuward::fleet {

inline constexpr std::array<std::string_view, 11> kSacctJsonColumns{"JobIDRaw",  "Cluster",    "Account",  "User",
                                                                    "Partition", "State",      "Submit",   "Start",
                                                                    "End",       "ElapsedRaw", "AllocTRES"};

using TakeRow = std::function<void(std::span<const std::string_view> cells, size_t line)>;

// Reads the output of `sacct --json` in constant memory, and gives each job as a row of those columns.
Result<> read_sacct_json(tabular::Buffer& text, const TakeRow& take);

}  // namespace gpuward::fleet
