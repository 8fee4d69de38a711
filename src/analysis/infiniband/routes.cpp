#include "analysis/infiniband/routes.hpp"

#include <algorithm>
#include <set>

namespace gpuward::infiniband {
namespace {

constexpr int kMaxRouteHops = 32;
constexpr uint8_t kUnreachable = 100;

// A rail's NICs on one leaf. They share their routes to every destination.
struct LeafNics {
  std::vector<int> lids;
  std::vector<int> focus_lids;
};
using Rail = std::map<const Device*, LeafNics>;

class RouteCounter {
 public:
  RouteCounter(const Fabric& fabric, const Faults& faults) : fabric_(fabric), faults_(faults), counts(faults.size()) {}

  void follow_tables_through(size_t fault) {
    for (const End end : {faults_[fault].at, fabric_.scan().find(faults_[fault].at)->peer})
      on_link_[end].push_back(fault);
  }
  void follow_shortest_paths_through(size_t fault) { by_distance_.push_back(fault); }

  void add(const Rail& rail) {
    for (const auto& [from, sources] : rail) {
      for (const auto& [to, targets] : rail) {
        if (from == to) continue;
        const auto in_focus = std::ssize(sources.focus_lids), others = std::ssize(sources.lids) - in_focus;
        for (const int lid : on_link_.empty() || in_focus == 0 ? std::span<const int>() : targets.lids)
          walk(*from, lid, in_focus);
        for (const int lid : on_link_.empty() || others == 0 ? std::span<const int>() : targets.focus_lids)
          walk(*from, lid, others);
        for (const size_t fault : by_distance_) {
          if (is_on_shortest_path(faults_[fault].at, *from, *to))
            counts[fault] += in_focus * std::ssize(targets.lids) + others * std::ssize(targets.focus_lids);
        }
      }
    }
  }

 private:
  void walk(const Device& from, int lid, int64_t routes) {
    const Device* at = &from;
    for (int hop = 0; at && at->is_switch && hop < kMaxRouteHops && std::cmp_less(lid, at->routes.size()); ++hop) {
      const Port* out = at->find(static_cast<uint8_t>(at->routes[static_cast<size_t>(lid)]));
      if (!out) return;
      if (const auto bad = on_link_.find({at->guid, out->number}); bad != on_link_.end()) {
        for (const size_t fault : bad->second) counts[fault] += routes;
      }
      at = fabric_.peer_of(*out);
    }
  }

  // The hops from a switch to every other, with the links that are gone.
  const std::vector<uint8_t>& distances_from(const Device& start) {
    auto& distances = distances_[&start];
    if (!distances.empty()) return distances;
    distances.assign(fabric_.scan().devices.size(), kUnreachable);
    distances[fabric_.index_of(start)] = 0;
    std::vector queue{&start};
    for (size_t next = 0; next < queue.size(); ++next) {
      const uint8_t hops = distances[fabric_.index_of(*queue[next])];
      for (const Port& port : queue[next]->ports) {
        const Device* peer = fabric_.peer_of(port);
        if (!peer || !peer->is_switch || hops == kMaxRouteHops || distances[fabric_.index_of(*peer)] != kUnreachable)
          continue;
        distances[fabric_.index_of(*peer)] = hops + 1;
        queue.push_back(peer);
      }
    }
    return distances;
  }

  bool is_on_shortest_path(End at, const Device& from, const Device& to) {
    const Port* port = fabric_.scan().find(at);
    const size_t near = fabric_.index_of(*fabric_.scan().find(at.device));
    const size_t far = port ? fabric_.index_of(*fabric_.peer_of(*port)) : near;
    const auto &out = distances_from(from), &back = distances_from(to);
    const int shortest = out[fabric_.index_of(to)];
    return shortest != kUnreachable &&
           std::min(out[near] + back[far], out[far] + back[near]) + (port ? 1 : 0) == shortest;
  }

  const Fabric& fabric_;
  const Faults& faults_;
  std::map<End, std::vector<size_t>> on_link_;
  std::vector<size_t> by_distance_;
  std::map<const Device*, std::vector<uint8_t>> distances_;

 public:
  std::vector<int64_t> counts;
};

}  // namespace

bool harms_traffic(const Finding& found) {
  using enum Rule;
  return found.severity >= Verdict::Warn &&
         std::ranges::count(std::array{LinkDown, LinkDegraded, LinkFlapping, CableErrors, SwitchLost}, found.rule) > 0;
}

std::vector<int64_t> count_routes(const Fabric& fabric, const Faults& faults, const Strings& nodes,
                                  const Strings& focus, bool is_adaptive) {
  const std::set<std::string_view> focused((focus.empty() ? nodes : focus).begin(),
                                           (focus.empty() ? nodes : focus).end());
  std::map<std::string_view, Rail> rails;
  std::map<std::string_view, int64_t> rail_sizes;
  for (const auto& node : nodes) {
    for (const Device* nic : fabric.nics_of(node)) {
      const Device* leaf = nic->ports.empty() ? nullptr : fabric.peer_of(nic->ports[0]);
      if (!leaf) continue;
      LeafNics& on_leaf = rails[fabric.host_of(*nic)->nic][leaf];
      on_leaf.lids.push_back(nic->ports[0].lid);
      if (focused.contains(node)) on_leaf.focus_lids.push_back(nic->ports[0].lid);
      ++rail_sizes[fabric.host_of(*nic)->nic];
    }
  }

  RouteCounter counter(fabric, faults);
  for (size_t i = 0; i < faults.size(); ++i) {
    const auto& [found, at] = faults[i];
    const Device* device = fabric.scan().find(at.device);
    const Port* port = fabric.scan().find(at);
    if (!harms_traffic(found) || !device || (at.port != 0 && (!port || !fabric.peer_of(*port)))) continue;
    if (!found.node.empty()) {
      if (focused.contains(found.node) && rail_sizes[found.subject] > 1)
        counter.counts[i] = 2 * (rail_sizes[found.subject] - 1);
    } else if (port && port->is_linked() && !device->routes.empty() && !is_adaptive) {
      counter.follow_tables_through(i);
    } else {
      counter.follow_shortest_paths_through(i);
    }
  }
  for (const auto& [name, rail] : rails) counter.add(rail);
  return counter.counts;
}

}  // namespace gpuward::infiniband
