#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "model/ids.hpp"

// What a card is made from, whether it comes from a store or from a user's file.
namespace gpuward::report {

// Activities are ratios from 0 to 1, and rates are bytes a second.
enum class Channel : uint8_t {
  Utilization,
  EngineActive,
  SmActive,
  DramActive,
  Fp64Active,
  Fp32Active,
  Fp16Active,
  TensorActive,
  TensorImmaActive,
  TensorHmmaActive,
  TensorDfmaActive,
  MemoryUsedMib,
  MemoryTotalMib,
  PowerW,
  PowerLimitW,
  EnergyJ,  // A counter.
  TemperatureC,
  SmClockMhz,
  ClockEvents,  // NVML's bit mask.
  NvlinkTransmitRate,
  NvlinkReceiveRate,
  PcieTransmitRate,
  PcieReceiveRate,
  NcclWait,  // The measured share of time inside NCCL operations.
  // These three are the node's, repeated in the rows of each of its GPUs. The rates add both directions.
  NetworkRate,
  IoRate,
  CpuBusy,
};
constexpr size_t kChannels = static_cast<size_t>(Channel::CpuBusy) + 1;
// The compiler vectorises only a loop that leaves no remainder.
constexpr size_t kPaddedChannels = (kChannels + 3) / 4 * 4;

// A missing value is NaN, because an optional is too slow for billions of rows. Comparisons with NaN are false.
constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
inline bool is_valid(double value) { return !std::isnan(value); }

// One GPU at one moment.
struct Row {
  Row() { values.fill(kMissing); }
  double& operator[](Channel channel) { return values[static_cast<size_t>(channel)]; }
  double operator[](Channel channel) const { return values[static_cast<size_t>(channel)]; }

  double time = 0;  // Seconds.
  std::array<double, kPaddedChannels> values;
};

struct GpuIdentity {
  std::string node;  // May be empty.
  GpuId id;
  std::string model;                // As the driver names it; may be empty.
  std::optional<int> mig_instance;  // If the rows are those of one instance.
};

}  // namespace gpuward::report
