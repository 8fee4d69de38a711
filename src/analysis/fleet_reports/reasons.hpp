#pragma once

#include <string_view>

// Drain reasons of the fleet commands. The drain limit counts only faults, whose reasons start with "gpuward: ".
namespace gpuward::fleet {

constexpr std::string_view kFleetReason = "gpuward fleet: ";
constexpr std::string_view kRolloutReason = "gpuward fleet: rollout";
constexpr std::string_view kRolloutFailedReason = "gpuward fleet: failed its rollout";
constexpr std::string_view kDiagReason = "gpuward fleet: diagnostics";
constexpr std::string_view kDiagFailedReason = "gpuward fleet: failed its diagnostics";
constexpr std::string_view kTestReason = "gpuward fleet: testing";
constexpr std::string_view kTestFailedReason = "gpuward fleet: failed its tests";
constexpr std::string_view kHeldReason = "gpuward fleet: held";

}  // namespace gpuward::fleet
