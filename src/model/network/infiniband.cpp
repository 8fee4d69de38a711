#include "model/network/infiniband.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gpuward::infiniband {

const Port* Device::find(int number) const {
  const auto found = std::ranges::lower_bound(ports, number, {}, &Port::number);
  return found != ports.end() && found->number == number ? &*found : nullptr;
}

Port& Device::find_or_add(int number) {
  const auto found = std::ranges::lower_bound(ports, number, {}, &Port::number);
  return found != ports.end() && found->number == number ? *found : *ports.insert(found, {.number = number});
}

const Device* Scan::find(Guid guid) const {
  const auto found = std::ranges::lower_bound(devices, guid, {}, &Device::guid);
  return found != devices.end() && found->guid == guid ? &*found : nullptr;
}

const Port* Scan::find(End end) const {
  const Device* device = find(end.device);
  return device ? device->find(end.port) : nullptr;
}

void Scan::sort_devices() { std::ranges::sort(devices, {}, &Device::guid); }

std::string to_string(Rate rate) {
  return std::string(trim(fmt::format("{}x {}", rate.lanes, kSpeedNames[static_cast<size_t>(rate.speed)])));
}

std::string guid_text(Guid guid) { return fmt::format("0x{:016x}", guid); }

}  // namespace gpuward::infiniband
