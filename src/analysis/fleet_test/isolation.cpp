#include "analysis/fleet_test/isolation.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace gpuward::fleet {
namespace {

constexpr size_t kStrikesToBlame = 2;
constexpr size_t kStrikesToStop = 3;  // Another round is cheap, and a wrong drain is not.
constexpr size_t kMinNicsOfASwitch = 3;
constexpr size_t kMinFailedRow = 4;

using Rails = uint32_t;  // A bit for each.

// What the results so far show of one host.
struct Standing {
  Rails usable = 0;
  Rails cleared = 0;
  std::vector<size_t> partners;
  std::map<size_t, std::set<size_t>> failed_with;  // By rail.
};

bool has_rail(Rails rails, size_t rail) { return rails >> rail & 1; }

class Standings {
 public:
  Standings(const Network& network, const UsualSpeeds& usual) : hosts_(network.hosts.size()) {
    for (size_t host = 0; host < hosts_.size(); ++host) {
      for (size_t rail = 0; rail < network.rails.size(); ++rail)
        hosts_[host].usable |= Rails{!network.hosts[host].ports[rail].hardware.empty()} << rail;
    }
    for (const PairResult& result : network.results) {
      const auto good = is_good(network, usual, result);
      for (const auto& [own, other] : {std::pair(result.a, result.b), std::pair(result.b, result.a)}) {
        Standing& host = hosts_[own];
        if (std::ranges::count(host.partners, other) == 0) host.partners.push_back(other);
        if (good == true) host.cleared |= Rails{1} << result.rail;
        if (good == false) host.failed_with[result.rail].insert(other);
      }
    }
  }

  const Standing& operator[](size_t host) const { return hosts_[host]; }

  size_t strikes(size_t host, size_t rail) const {
    const auto failed = hosts_[host].failed_with.find(rail);
    if (failed == hosts_[host].failed_with.end()) return 0;
    return static_cast<size_t>(
        std::ranges::count_if(failed->second, [&](size_t other) { return has_rail(hosts_[other].cleared, rail); }));
  }

  // The rails on which the host is not cleared, and has fewer strikes than `limit`.
  Rails open_rails(size_t host, size_t limit) const {
    Rails open = hosts_[host].usable & ~hosts_[host].cleared;
    for (const auto& [rail, others] : hosts_[host].failed_with) {
      if (strikes(host, rail) >= limit) open &= ~(Rails{1} << rail);
    }
    return open;
  }

 private:
  std::vector<Standing> hosts_;
};

// Numbers each port's switch, from 1. It is 0 if the switch is not known.
std::vector<std::vector<int>> number_switches(const Network& network) {
  std::map<std::string_view, int> numbers{{"", 0}};
  std::vector<std::vector<int>> switches;
  for (const TestedHost& host : network.hosts) {
    auto& own = switches.emplace_back();
    for (const RailPort& port : host.ports)
      own.push_back(numbers.try_emplace(port.switch_name, numbers.size()).first->second);
  }
  return switches;
}

// A switch is at fault if three quarters of the hosts that were tested on it have failed.
std::set<std::string> failed_switches(const Network& network, const Standings& standings) {
  std::map<std::string, std::pair<std::set<size_t>, std::set<size_t>>> hosts;  // The failed, and the cleared.
  for (size_t host = 0; host < network.hosts.size(); ++host) {
    for (size_t rail = 0; rail < network.rails.size(); ++rail) {
      auto& [failed, cleared] = hosts[network.hosts[host].ports[rail].switch_name];
      if (has_rail(standings[host].cleared, rail)) {
        cleared.insert(host);
      } else if (standings[host].failed_with.contains(rail)) {
        failed.insert(host);
      }
    }
  }
  std::set<std::string> names;
  for (const auto& [name, sides] : hosts) {
    if (!name.empty() && sides.first.size() >= std::max(kMinNicsOfASwitch, 3 * sides.second.size())) names.insert(name);
  }
  return names;
}

// Hosts with consecutive names usually share a leaf. So where switches are not known, a row of failures is taken for a
// switch's, which drains no node.
bool is_in_failed_row(const Network& network, const Standings& standings, size_t host, size_t rail) {
  const auto has_failed = [&](size_t each) {
    return each < network.hosts.size() && network.hosts[each].ports[rail].switch_name.empty() &&
           !has_rail(standings[each].cleared, rail) && standings[each].failed_with.contains(rail);
  };
  size_t first = host, last = host;
  while (last - first + 1 < kMinFailedRow && has_failed(first - 1)) --first;
  while (last - first + 1 < kMinFailedRow && has_failed(last + 1)) ++last;
  return has_failed(host) && last - first + 1 >= kMinFailedRow;
}

}  // namespace

Measurements Network::measurements_of(const PairResult& result) const {
  const std::string& hardware = hosts[result.a].ports[result.rail].hardware;
  const bool is_whole_node = rails[result.rail] == kPairAllReduce;
  const std::string part = is_whole_node ? "" : rails[result.rail];
  Measurements all;
  for (const auto& value : {result.forward, result.backward}) {
    if (value) all.push_back({is_whole_node ? kPairAllReduce : kRdmaBandwidth, hardware, part, *value});
  }
  if (result.latency) all.push_back({kRdmaLatency, hardware, part, *result.latency});
  return all;
}

Measurements Network::first_measurements() const {
  Measurements all;
  for (const PairResult& result : results) {
    if (result.round == 1) std::ranges::move(measurements_of(result), std::back_inserter(all));
  }
  return all;
}

std::optional<bool> is_good(const Network& network, const UsualSpeeds& usual, const PairResult& result) {
  const auto is_bad = [&](const Measurement& each) { return each.value == 0 || usual.is_short(each); };
  if (std::ranges::any_of(network.measurements_of(result), is_bad)) return false;
  const bool is_whole = result.forward && (result.backward || network.rails[result.rail] == kPairAllReduce);
  return is_whole ? std::optional(true) : std::nullopt;
}

std::vector<Pairing> plan_round(const Network& network, const UsualSpeeds& usual) {
  const Standings standings(network, usual);
  const auto switches = number_switches(network);
  const size_t size = network.hosts.size();
  std::vector<Rails> open(size), undecided(size);
  for (size_t host = 0; host < size; ++host) {
    open[host] = standings.open_rails(host, kStrikesToStop);
    undecided[host] = standings.open_rails(host, kStrikesToBlame);
  }
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t host) { return std::popcount(undecided[host]); });

  // A pair within a leaf would clear NICs whose uplinks are broken, and an earlier partner adds no strike.
  const auto merit = [&](size_t a, size_t b) {
    const Rails shared = standings[a].usable & standings[b].usable;
    if (network.hosts[a].group != network.hosts[b].group || (open[a] & shared) == 0) return 0;
    const auto rail = static_cast<size_t>(std::countr_zero(open[a] & shared));
    const bool is_across = switches[a][rail] == 0 || switches[a][rail] != switches[b][rail];
    const bool is_new = std::ranges::count(standings[a].partners, b) == 0;
    return 1 + 1000 * is_new + 500 * is_across + 8 * std::popcount(open[a] & standings[b].cleared) +
           4 * std::popcount(open[b] & standings[a].cleared) + std::popcount(open[a] & shared);
  };
  std::vector<Pairing> pairings;
  std::vector<uint8_t> is_paired(size);
  for (const size_t a : order) {
    if (is_paired[a] || open[a] == 0) continue;
    std::pair<int, size_t> best{0, a};
    // Neighbours in the list often share a leaf, so the search begins far away.
    for (size_t step = 0; step < size; ++step) {
      const size_t b = (a + size / 2 + step) % size;
      if (const int own = b == a || is_paired[b] ? 0 : merit(a, b); own > best.first) best = {own, b};
    }
    const size_t b = best.second;
    if (b == a) continue;
    is_paired[a] = is_paired[b] = 1;
    Pairing& pairing = pairings.emplace_back(Pairing{a, b});
    for (size_t rail = 0; rail < network.rails.size(); ++rail) {
      if (has_rail((open[a] | open[b]) & standings[a].usable & standings[b].usable, rail))
        pairing.rails.push_back(rail);
    }
  }
  return pairings;
}

std::vector<PortVerdict> isolate(const Network& network, const UsualSpeeds& usual) {
  using enum PortVerdict::Kind;
  const Standings standings(network, usual);
  const auto bad_switches = failed_switches(network, standings);
  std::vector<PortVerdict> all;
  for (size_t host = 0; host < network.hosts.size(); ++host) {
    const Standing& own = standings[host];
    std::vector<PortVerdict> blames;
    int nics = 0;
    for (size_t rail = 0; rail < network.rails.size(); ++rail) {
      const bool is_whole_node = network.rails[rail] == kPairAllReduce;
      nics += has_rail(own.usable, rail) && !is_whole_node;
      // A bad NIC or switch explains a slow all-reduce.
      if (!has_rail(own.usable & ~own.cleared, rail) || (is_whole_node && !blames.empty())) continue;
      const bool is_switchs = bad_switches.contains(network.hosts[host].ports[rail].switch_name) ||
                              (!is_whole_node && is_in_failed_row(network, standings, host, rail));
      const PortVerdict::Kind kind = !own.failed_with.contains(rail)                   ? Untested
                                     : is_switchs                                      ? Switch
                                     : standings.strikes(host, rail) < kStrikesToBlame ? Undecided
                                     : is_whole_node                                   ? Node
                                                                                       : Nic;
      blames.push_back({kind, host, rail});
    }
    const auto bad_nics = std::ranges::count(blames, Nic, &PortVerdict::kind);
    for (PortVerdict& blame : blames) {
      if (blame.kind == Nic && bad_nics >= 2 && 4 * bad_nics >= int64_t{3} * nics) blame.kind = Node;
      all.push_back(blame);
    }
  }
  return all;
}

}  // namespace gpuward::fleet
