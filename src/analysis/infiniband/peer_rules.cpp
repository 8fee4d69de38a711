#include <set>

#include "analysis/infiniband/rules.hpp"

namespace gpuward::infiniband {
namespace {

constexpr int kMinRailSize = 4;

struct CabledNic {
  const HostPort* host;
  const Port* port;
  End end;
};

// The NICs of hosts that are cabled alike.
struct Family {
  std::vector<CabledNic> nics;
  std::set<std::string> nic_names;
  std::map<Guid, Votes<std::string>> names_by_leaf;

  bool is_usual_on(Guid leaf, const std::string& name) const {
    const auto& votes = names_by_leaf.at(leaf);
    const auto own = votes.counts.find(name);
    return own != votes.counts.end() && votes.winner().second >= kMinRailSize &&
           2 * own->second >= votes.winner().second;
  }
};

// Returns the leaf that has the NICs of this name for the hosts whose other NICs belong on `leaf`.
std::optional<Guid> leaf_of_peers(const Family& family, const CabledNic& odd) {
  std::set<std::string_view> neighbours;
  for (const auto& nic : family.nics) {
    if (nic.port->peer.device == odd.port->peer.device) neighbours.insert(nic.host->node);
  }
  Votes<Guid> leaves;
  for (const auto& nic : family.nics) {
    if (nic.host->nic == odd.host->nic && neighbours.contains(nic.host->node) &&
        family.is_usual_on(nic.port->peer.device, nic.host->nic))
      leaves.add(nic.port->peer.device);
  }
  return leaves.total > 0 ? std::optional(leaves.winner().first) : std::nullopt;
}

// In a rail-optimised fabric, a leaf has the same NIC of many hosts. A leaf that has all of a few hosts' NICs has no
// rail.
void judge_rails(const Fabric& fabric, const Family& family, Faults& faults) {
  for (const auto& nic : family.nics) {
    const Guid leaf = nic.port->peer.device;
    const auto& votes = family.names_by_leaf.at(leaf);
    if (kMinRailSize * votes.counts.at(nic.host->nic) > votes.winner().second) continue;
    Strings rails;
    std::ranges::copy_if(family.nic_names, std::back_inserter(rails),
                         [&](const std::string& name) { return family.is_usual_on(leaf, name); });
    const auto expected = 2 * rails.size() <= family.nic_names.size() ? leaf_of_peers(family, nic) : std::nullopt;
    if (!expected) continue;
    faults.push_back(fault_of_link(fabric, Rule::WrongRail, nic.end,
                                   fmt::format("it is cabled to the rail of {}, and its peers to {}",
                                               join(rails, " and "), fabric.place({*expected}))));
  }
}

std::string keys_text(const std::vector<uint16_t>& keys) {
  Strings texts;
  for (const uint16_t key : keys) texts.push_back(fmt::format("0x{:04x}", key));
  return texts.empty() ? "none" : join(texts, ", ");
}

// Hosts that share partitions of their own belong to another tenant. A NIC that only lacks a key does not.
void judge_partitions(const Fabric& fabric, const Family& family, Faults& faults) {
  using Keys = std::vector<uint16_t>;
  std::map<std::string_view, Votes<Keys>> by_name;
  std::map<Keys, std::set<std::string_view>> holders;
  for (const auto& nic : family.nics) {
    if (nic.port->partition_keys.empty()) continue;
    by_name[nic.host->nic].add(nic.port->partition_keys);
    holders[nic.port->partition_keys].insert(nic.host->node);
  }
  for (const auto& nic : family.nics) {
    const Keys& own = nic.port->partition_keys;
    const auto usual = own.empty() ? std::nullopt : by_name[nic.host->nic].usual();
    if (!usual || std::ranges::includes(own, *usual) ||
        (!std::ranges::includes(*usual, own) && holders[own].size() > 1))
      continue;
    faults.push_back(fault_of_link(
        fabric, Rule::PartitionKeys, nic.end,
        fmt::format("it has the partition keys {}, where its peers have {}", keys_text(own), keys_text(*usual))));
  }
}

}  // namespace

void judge_peers(const Fabric& fabric, Faults& faults) {
  std::map<std::string, Family> families;
  for (const auto& [host, device] : fabric.nics()) {
    if (device->ports.empty() || !device->ports[0].is_linked()) continue;
    const Port& port = device->ports[0];
    Family& family = families[family_of(host.node)];
    family.nics.push_back({&host, &port, {device->guid, port.number}});
    family.nic_names.insert(host.nic);
    family.names_by_leaf[port.peer.device].add(host.nic);
  }
  for (const auto& [name, family] : families) {
    judge_rails(fabric, family, faults);
    judge_partitions(fabric, family, faults);
  }
}

}  // namespace gpuward::infiniband
