#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/gpu/state.hpp"
#include "sources/gpu/nvidia/nvml/library.hpp"

namespace gpuward::nvml {

// Makes NVML calls on one GPU or MIG device. A failed call returns nothing, never zero. `reach` shows whether any call
// found the GPU lost or in need of a reset. Not thread-safe.
class DeviceQuery {
 public:
  DeviceQuery(Library& library, Device device) : library_(library), device_(device) {}

  template <class... Args>
  Status call(std::string_view name, Args... args) {
    if (reach_ == gpu::Reachability::Lost) return kGpuIsLost;  // Each further call could wait out a timeout.
    return update_reach(library_.call(name, device_, args...));
  }

  // For a call whose last parameter receives one number.
  template <class Number = unsigned, class... Args>
  std::optional<double> number(double scale, std::string_view name, Args... args) {
    Number value{};
    return call(name, args..., &value) == kSuccess ? std::optional(static_cast<double>(value) * scale) : std::nullopt;
  }

  std::string text(std::string_view name);
  // One value for each request, in order.
  std::vector<std::optional<double>> fields(std::span<FieldValue> requests);

  Library& library() { return library_; }
  gpu::Reachability reach() const { return reach_; }

 private:
  Status update_reach(Status status);

  Library& library_;
  Device device_;
  gpu::Reachability reach_ = gpu::Reachability::Ok;
};

// Reads the identity and versions, which do not change while the driver is loaded.
void read_identity(DeviceQuery& device, gpu::GpuState& gpu);
// Reads everything that changes and is cheap to query.
void read_state(DeviceQuery& device, gpu::GpuState& gpu);
// Reads the limits and settings, which seldom change. On an H100 they take a third of the time of a whole reading.
void read_limits(DeviceQuery& device, gpu::GpuState& gpu);
// Sums the error counters of all links. This takes dozens of requests for each GPU.
void read_nvlink_errors(DeviceQuery& device, gpu::GpuState& gpu);

}  // namespace gpuward::nvml
