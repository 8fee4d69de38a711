#include <set>

#include "analysis/infiniband/rules.hpp"

namespace gpuward::infiniband {
namespace {

bool is_present(const Device* device) { return device && !device->last_seen; }

// What most links of each kind look like.
class UsualLinks {
 public:
  explicit UsualLinks(const Fabric& fabric) : fabric_(fabric), switch_rates_(fabric.scan().devices.size()) {
    for (const Device& device : fabric.scan().devices) {
      if (!device.is_switch || device.last_seen) continue;
      bool is_leaf = false;
      for (const Port& port : device.ports) {
        const Device* peer = port.is_linked() ? fabric.peer_of(port) : nullptr;
        if (!peer || port.rate.lanes == 0) continue;
        if (peer->is_switch) switch_rates_[fabric.index_of(device)].add(port.rate);
        if (const HostPort* host = fabric.host_of(*peer)) {
          nic_rates_[{family_of(host->node), host->nic}].add(port.rate);
          is_leaf = true;
        }
      }
      if (!is_leaf) continue;
      leaves_.insert(device.guid);
      for (const Port& port : device.ports) uplinks_[{device.ports.back().number, port.number}].add(is_uplink(port));
    }
  }

  // A link between switches is held against the slower switch's other links, so that generations can be mixed.
  std::optional<Rate> rate_of(const Device& own, const Device& peer) const {
    if (const HostPort* host = fabric_.host_of(peer)) {
      const auto votes = nic_rates_.find({family_of(host->node), host->nic});
      return votes == nic_rates_.end() ? std::nullopt : votes->second.usual();
    }
    const auto near = switch_rates_[fabric_.index_of(own)].usual(), far = switch_rates_[fabric_.index_of(peer)].usual();
    if (!near || !far) return std::nullopt;
    return Rate{std::min(near->lanes, far->lanes), std::min(near->speed, far->speed)};
  }

  // A leaf that lacks more than a quarter of the usual uplinks is probably cabled differently on purpose.
  std::vector<int> unused_uplinks(const Device& leaf) const {
    std::vector<int> unused;
    size_t usual = 0;
    for (const Port& port : leaves_.contains(leaf.guid) ? std::span(leaf.ports) : std::span<const Port>()) {
      if (!uplinks_.at({leaf.ports.back().number, port.number}).usual().value_or(false)) continue;
      ++usual;
      if (port.state == State::Down && port.peer.device == 0 && !port.is_unused) unused.push_back(port.number);
    }
    return 4 * unused.size() <= usual ? unused : std::vector<int>{};
  }

 private:
  bool is_uplink(const Port& port) const { return fabric_.peer_of(port) && fabric_.peer_of(port)->is_switch; }

  const Fabric& fabric_;
  std::vector<Votes<Rate>> switch_rates_;
  std::map<HostPort, Votes<Rate>> nic_rates_;
  std::set<Guid> leaves_;
  std::map<std::pair<int, int>, Votes<bool>> uplinks_;  // By the switch's size and the port's number.
};

void judge_rate(const Fabric& fabric, const UsualLinks& usual, const Device& own, const Port& port, Faults& faults) {
  const Port* far = fabric.scan().find(port.peer);
  if (port.rate.lanes == 0 || !far) return;
  Rate peers = usual.rate_of(own, *fabric.peer_of(port)).value_or(Rate{});
  for (const Rate supported : {port.supported, far->supported}) {
    if (supported.lanes > 0) peers = {std::min(peers.lanes, supported.lanes), std::min(peers.speed, supported.speed)};
  }
  for (const auto& [expected, source] : {std::pair(port.best, "it ran"), std::pair(peers, "its peers run")}) {
    const bool is_narrow = port.rate.lanes < expected.lanes;
    if (!is_narrow && (port.rate.speed == Speed::Unknown || port.rate.speed >= expected.speed)) continue;
    return faults.push_back(
        fault_of_link(fabric, Rule::LinkDegraded, {own.guid, port.number},
                      fmt::format("the link is {}: it runs at {}, where {} at {}", is_narrow ? "narrow" : "slow",
                                  to_string(port.rate), source, to_string(expected))));
  }
}

// A host with no link left is switched off or rebooting, which is no fault of the fabric.
bool has_other_link(const Fabric& fabric, const Device& nic) {
  const HostPort* host = fabric.host_of(nic);
  return host && fabric.nics().at(*host) == &nic && std::ranges::any_of(fabric.nics_of(host->node), is_present);
}

void judge_gone_link(const Fabric& fabric, const Device& own, const Port& port, Faults& faults) {
  const Device* peer = fabric.peer_of(port);
  const Port* far = fabric.scan().find(port.peer);
  if (!peer || port.state == State::Disabled || (far && far->state == State::Disabled)) return;
  const End at{own.guid, port.number};
  if (peer->is_switch ? !is_present(peer) || port.peer < at : !has_other_link(fabric, *peer)) return;
  faults.push_back(
      fault_of_link(fabric, Rule::LinkDown, at,
                    port.state >= State::Initializing ? "nothing answers across the link" : "the link is down"));
  if (*port.last_seen > 0) faults.back().finding.first_seen = port.last_seen;
}

void judge_gone_switch(const Fabric& fabric, const Device& gone, Faults& faults) {
  std::vector<End> neighbours;
  size_t nics = 0;
  for (const Port& port : gone.ports) {
    const Device* peer = fabric.peer_of(port);
    const Port* far = fabric.scan().find(port.peer);
    nics += peer && !peer->is_switch;
    if (is_present(peer) && far && far->peer.device == gone.guid && far->state != State::Disabled)
      neighbours.push_back(port.peer);
  }
  if (neighbours.empty()) return;
  const bool has_light = fabric.scan().find(neighbours[0])->state >= State::Initializing;
  Finding found = finding(Rule::SwitchLost, fabric.name_of(gone),
                          fmt::format("the switch {}; it has {} to other switches, such as {}, and {}",
                                      has_light ? "does not answer" : "is gone", counted(neighbours.size(), "link"),
                                      fabric.place(neighbours[0]), counted(nics, "NIC")));
  if (*gone.last_seen > 0) found.first_seen = gone.last_seen;
  faults.push_back({found.as(has_light ? Verdict::Warn : Verdict::Critical), {gone.guid}});
}

}  // namespace

void judge_links(const Fabric& fabric, Faults& faults) {
  const UsualLinks usual(fabric);
  for (const Device& device : fabric.scan().devices) {
    if (!device.is_switch) continue;
    if (device.last_seen) {
      judge_gone_switch(fabric, device, faults);
      continue;
    }
    for (const Port& port : device.ports) {
      const End at{device.guid, port.number};
      const Device* peer = fabric.peer_of(port);
      if (port.last_seen) {
        judge_gone_link(fabric, device, port, faults);
      } else if (!peer) {
        // A host that is booting has light before it answers.
        if (port.state == State::Active)
          faults.push_back(fault_of_link(fabric, Rule::LinkDown, at, "nothing answers across the link"));
      } else if (!peer->is_switch || at < port.peer) {
        if (port.state == State::Initializing && peer->is_switch)
          faults.push_back(fault_of_link(fabric, Rule::LinkDown, at,
                                         "the cable works, but the subnet manager has not activated the link"));
        judge_rate(fabric, usual, device, port, faults);
      }
    }
    for (const int port : usual.unused_uplinks(device))
      faults.push_back(fault_of_link(fabric, Rule::LinkDown, {device.guid, port},
                                     "the port is down, where the other leaves have a link to a switch"));
  }
}

}  // namespace gpuward::infiniband
