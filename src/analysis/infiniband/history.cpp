#include "analysis/infiniband/history.hpp"

#include <algorithm>
#include <utility>

namespace gpuward::infiniband {
namespace {

constexpr size_t kMaxRises = 256;

bool counts_traffic(Count count) { return count == Count::TransmitWait || count == Count::TransmitData; }

void add_rises(const Scan& before, const Port& old, const Scan& now, Port& port) {
  std::ranges::copy_if(old.rises, std::back_inserter(port.rises),
                       [&](const Rise& rise) { return !counts_traffic(rise.count) && now.time - rise.time < kHour; });
  for (size_t i = 0; i < kCounts.size(); ++i) {
    const auto earlier = before.omits_zeros ? old.counts[i].value_or(0) : old.counts[i];
    if (!earlier) continue;
    port.has_earlier_counts = true;
    if (!port.counts[i]) port.counts[i] = now.omits_zeros ? std::nullopt : earlier;
    if (!port.counts[i]) continue;
    // After a reset, all that the counter holds is new.
    const uint64_t amount = *port.counts[i] >= *earlier ? *port.counts[i] - *earlier : *port.counts[i];
    if (amount > 0)
      port.rises.push_back({static_cast<Count>(i), amount, now.time, std::max(now.time - before.time, 0.0)});
  }
  if (port.rises.size() > kMaxRises) port.rises.erase(port.rises.begin(), port.rises.end() - kMaxRises);
}

void add_link(const Scan& before, const Port& old, const Scan& now, Port& port) {
  if (port.peer == old.peer)
    port.best = {std::max(old.best.lanes, old.rate.lanes), std::max(old.best.speed, old.rate.speed)};
  port.is_unused = old.is_unused && port.state == State::Down;
  if (port.peer.device != 0 || old.peer.device == 0) return;
  const double last_seen = old.last_seen.value_or(before.time);
  const Port* far = now.find(old.peer);
  const bool has_moved = far && far->is_linked();
  if (has_moved || now.time - last_seen > kMissingLinkMemory) return;
  port.peer = old.peer;
  port.last_seen = last_seen;
  port.best = std::max(old.best, old.rate);
}

void add_managers(const Scan& before, double time, Subnet& subnet) {
  const auto old = std::ranges::find(before.subnets, subnet.entry, &Subnet::entry);
  if (old == before.subnets.end()) return;
  std::ranges::copy_if(old->master_changes, std::back_inserter(subnet.master_changes),
                       [&](double change) { return time - change < kDay; });
  const auto is_master_at = [](const Subnet& in, End at) {
    return std::ranges::count(in.managers, Manager{at, Role::Master}) > 0;
  };
  const auto earlier = std::ranges::find(old->managers, Role::Master, &Manager::role);
  subnet.last_master = old->last_master;
  if (earlier != old->managers.end() && !is_master_at(*old, subnet.last_master)) subnet.last_master = earlier->at;
  const auto master = std::ranges::find(subnet.managers, Role::Master, &Manager::role);
  if (master == subnet.managers.end() || is_master_at(subnet, subnet.last_master)) return;
  if (subnet.last_master.device != 0) subnet.master_changes.push_back(time);
  subnet.last_master = master->at;
}

// The output of ibqueryerrors alone says nothing of the cabling, which is then taken to be unchanged.
void copy_cabling(const Scan& before, Scan& now) {
  std::vector<Device> devices = before.devices;
  for (auto& device : devices) {
    for (auto& port : device.ports) {
      const Port* counted = now.find({device.guid, port.number});
      port.counts = counted ? counted->counts : Port().counts;
      port.has_extended_counts = counted && counted->has_extended_counts;
      port.rises.clear();
    }
    if (const Device* same = now.find(device.guid)) {
      for (const auto& port : same->ports) {
        if (!device.find(port.number)) device.find_or_add(port.number) = port;
      }
    }
  }
  std::ranges::copy_if(now.devices, std::back_inserter(devices),
                       [&](const Device& each) { return !before.find(each.guid); });
  now.devices = std::move(devices);
  now.sort_devices();
}

}  // namespace

void add_history(const Scan& before, Scan& now) {
  if (!now.has_cabling) copy_cabling(before, now);
  std::vector<Device> gone;
  for (const Device& old : before.devices) {
    if (now.find(old.guid) || now.time - old.last_seen.value_or(before.time) > kMissingLinkMemory) continue;
    Device& kept = gone.emplace_back(Device{old.guid, old.is_switch, old.description});
    kept.last_seen = old.last_seen.value_or(before.time);
  }
  std::ranges::move(gone, std::back_inserter(now.devices));
  now.sort_devices();

  const Port unlisted;
  for (Device& device : now.devices) {
    const Device* old = before.find(device.guid);
    // ibnetdiscover omits a port that is down, and a device that is gone has no ports yet.
    for (const Port& port : old ? std::span(old->ports) : std::span<const Port>()) {
      if (port.peer.device != 0) device.find_or_add(port.number);
    }
    for (Port& port : device.ports) {
      const Port* earlier = old ? old->find(port.number) : nullptr;
      add_rises(before, earlier ? *earlier : unlisted, now, port);
      if (earlier) add_link(before, *earlier, now, port);
    }
  }
  for (Subnet& subnet : now.subnets) add_managers(before, now.time, subnet);
}

void accept_cabling(Scan& scan) {
  std::erase_if(scan.devices, [](const Device& device) { return device.last_seen.has_value(); });
  for (Device& device : scan.devices) {
    for (Port& port : device.ports) {
      port.best = {};
      if (std::exchange(port.last_seen, std::nullopt)) port.peer = {};
      port.is_unused = port.state == State::Down;
    }
  }
}

}  // namespace gpuward::infiniband
