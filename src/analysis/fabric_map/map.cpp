#include "analysis/fabric_map/map.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace gpuward::fabric {
namespace {

class MapBuilder {
 public:
  size_t switch_named(const std::string& kind, const std::string& name) {
    const auto [entry, is_new] = indexes_.try_emplace({kind, name}, map_.switches.size());
    if (is_new) map_.switches.push_back({name, kind});
    return entry->second;
  }

  void add_nic(size_t leaf, const std::string& node) {
    MapSwitch& own = map_.switches[leaf];
    ++own.nics;
    if (own.nodes.empty()) own.nodes = {node, node};
    own.nodes = {std::min(own.nodes[0], node, NaturalOrder()), std::max(own.nodes[1], node, NaturalOrder())};
  }

  void link(size_t a, size_t b) {
    map_.switches[a].links.push_back(b);
    map_.switches[b].links.push_back(a);
  }

  void add_fault(MapFault fault) { map_.faults.push_back(std::move(fault)); }

  Map finish() && {
    set_tiers();
    std::vector<size_t> order(map_.switches.size()), places(order.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](size_t first, size_t second) {
      const MapSwitch &a = map_.switches[first], &b = map_.switches[second];
      return std::tie(a.kind, a.tier) != std::tie(b.kind, b.tier) ? std::tie(a.kind, a.tier) < std::tie(b.kind, b.tier)
                                                                  : NaturalOrder()(a.name, b.name);
    });
    for (size_t place = 0; place < order.size(); ++place) places[order[place]] = place;
    Map sorted{.faults = std::move(map_.faults)};
    for (const size_t index : order) {
      MapSwitch& each = sorted.switches.emplace_back(std::move(map_.switches[index]));
      std::set<size_t> links;
      for (const size_t link : each.links) links.insert(places[link]);
      each.links.assign(links.begin(), links.end());
    }
    for (MapFault& fault : sorted.faults) {
      fault.from = places[fault.from];
      if (fault.to) fault.to = places[*fault.to];
    }
    return sorted;
  }

 private:
  // A spine may have a NIC or two, such as the subnet manager's, and is still no leaf.
  void set_tiers() {
    constexpr int kLeafShare = 8;
    auto& all = map_.switches;
    std::map<std::string, int> most_nics;
    for (const auto& each : all) most_nics[each.kind] = std::max(most_nics[each.kind], each.nics);
    std::vector<size_t> queue;
    std::vector<bool> is_placed(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      is_placed[i] = all[i].nics > 0 && kLeafShare * all[i].nics >= most_nics[all[i].kind];
      if (is_placed[i]) queue.push_back(i);
    }
    for (size_t next = 0; next < queue.size(); ++next) {
      for (const size_t peer : all[queue[next]].links) {
        if (is_placed[peer]) continue;
        is_placed[peer] = true;
        all[peer].tier = all[queue[next]].tier + 1;
        queue.push_back(peer);
      }
    }
  }

  Map map_;
  std::map<std::pair<std::string, std::string>, size_t> indexes_;
};

void add_infiniband(const infiniband::JudgedScan& judged, MapBuilder& builder) {
  const infiniband::Fabric& fabric = judged.fabric;
  std::map<infiniband::Guid, size_t> indexes;
  for (const auto& device : fabric.scan().devices) {
    if (device.is_switch) indexes[device.guid] = builder.switch_named("infiniband", fabric.name_of(device));
  }
  for (const auto& [guid, index] : indexes) {
    for (const auto& port : fabric.scan().find(guid)->ports) {
      const auto* peer = fabric.peer_of(port);
      if (peer && peer->is_switch) builder.link(index, indexes.at(peer->guid));
      if (const auto* host = peer ? fabric.host_of(*peer) : nullptr) builder.add_nic(index, host->node);
    }
  }
  for (const auto& [found, at] : judged.faults) {
    const auto* port = fabric.scan().find(at);
    std::vector<size_t> ends;
    for (const auto guid : {at.device, port ? port->peer.device : 0}) {
      if (indexes.contains(guid)) ends.push_back(indexes.at(guid));
    }
    if (ends.empty() || found.severity < Verdict::Warn) continue;
    builder.add_fault({ends[0], ends.size() > 1 ? std::optional(ends[1]) : std::nullopt,
                       std::string(name(found.severity)), found.node, headline(found)});
  }
}

void add_roce(const RoceFabric& roce, MapBuilder& builder) {
  // LLDP and the config may differ in a switch's domain.
  const auto switch_named = [&](const std::string& given) {
    const auto known =
        std::ranges::find_if(roce.switches, [&](const auto& each) { return switches::same_host(each->name, given); });
    return builder.switch_named("roce", known == roce.switches.end() ? given : (*known)->name);
  };
  std::map<std::string, size_t> leaves;
  for (size_t i = 0; i < roce.cables.size(); ++i) {
    const roce::Cable& cable = roce.cables[i];
    if (!cable.nic->is_roce() || cable.switch_name.empty()) continue;
    if (!leaves.contains(cable.switch_name)) leaves[cable.switch_name] = switch_named(cable.switch_name);
    const size_t leaf = leaves[cable.switch_name];
    builder.add_nic(leaf, cable.node);
    if (roce.verdicts[i] < Verdict::Warn) continue;
    builder.add_fault({.from = leaf,
                       .verdict = std::string(name(roce.verdicts[i])),
                       .node = cable.node,
                       .text = fmt::format("{} ({} {}): it has a finding, or settings that do not match",
                                           cable.nic->name, cable.switch_name, cable.port_name)});
  }
  for (const auto& each : roce.switches) {
    const size_t own = builder.switch_named("roce", each->name);
    for (const auto& [port_name, port] : each->ports) {
      if (port.is_peer_a_switch != true || port.peer.empty()) continue;
      const size_t peer = switch_named(port.peer);
      builder.link(own, peer);
      const int64_t discards = port.risen.discards.value_or(0);
      if (port.is_up != false && discards == 0) continue;
      builder.add_fault({own, peer, "warn", "",
                         fmt::format("{} {} (to {} {}): {}", each->name, port_name, port.peer, port.peer_port,
                                     discards > 0 ? "it discarded " + counted(static_cast<size_t>(discards), "packet")
                                                  : "the link is down")});
    }
  }
}

}  // namespace

Map draw_map(const infiniband::JudgedScan* scan, const RoceFabric& roce) {
  MapBuilder builder;
  if (scan) add_infiniband(*scan, builder);
  add_roce(roce, builder);
  return std::move(builder).finish();
}

}  // namespace gpuward::fabric
