#include "sim/fleet_trial.hpp"

#include <set>

#include "analysis/fleet_test/isolation.hpp"
#include "sim/parallel/plan.hpp"

namespace gpuward::sim {
namespace {

using Kind = fleet::PortVerdict::Kind;

// The share of the usual speed that a part has as it sends, and as it receives.
struct Health {
  double sending = 1;
  double receiving = 1;

  bool is_bad() const { return sending < 1 || receiving < 1; }
};

class ModelledFleet {
 public:
  explicit ModelledFleet(uint64_t seed) : random_(seed) {
    const auto size = static_cast<size_t>(random_.log_between(8, 2049));
    const double bad_share = random_.between(0, 0.05);
    // A fleet that was never scanned does not know its switches.
    const bool knows_switches = random_.chance(0.8);
    for (int rail = 0, rails = 1 << random_.below(4); rail < rails; ++rail)
      network_.rails.push_back(fmt::format("mlx5_{}/1", rail));
    for (size_t host = 0; host < size; ++host) {
      auto& ports = network_.hosts.emplace_back().ports;
      nodes_.push_back(random_health(bad_share));
      for (size_t rail = 0; rail < rails(); ++rail) {
        ports.push_back({"ConnectX-7", knows_switches ? fmt::format("leaf{}", leaf_of(host, rail)) : ""});
        nics_.push_back(random_health(bad_share));
        // The uplinks of a rail's only leaf carry nothing.
        if (leaf_of(host, rail) == leaves_.size())
          leaves_.push_back(random_health(size < 3 * leaf_size_ ? 0 : bad_share));
      }
    }
  }

  FleetTrial run() {
    fleet::UsualSpeeds usual;
    for (int round = 1; round <= fleet::kMaxRounds; ++round) {
      for (const auto& [a, b, rails] : fleet::plan_round(network_, usual)) {
        for (const size_t rail : rails)
          network_.results.push_back({round, a, b, rail, speed(a, b, rail), speed(b, a, rail), latency(a, b, rail)});
      }
      if (round == 1) usual = {{}, network_.first_measurements()};
    }
    return score(fleet::isolate(network_, usual));
  }

 private:
  size_t rails() const { return network_.rails.size(); }
  size_t leaf_of(size_t host, size_t rail) const { return host / leaf_size_ * rails() + rail; }
  const Health& nic(size_t host, size_t rail) const { return nics_[host * rails() + rail]; }

  Health random_health(double bad_share) {
    if (!random_.chance(bad_share)) return {};
    const double share = random_.chance(0.2) ? 0 : random_.between(0.1, 0.75);
    const int directions = random_.below(8);
    return {directions == 0 ? 1 : share, directions == 1 ? 1 : share};
  }

  // One measurement in a hundred is disturbed by other traffic.
  double noise() {
    return (1 + deviation_ * random_.gaussian()) * (random_.chance(0.01) ? random_.between(0.4, 0.9) : 1);
  }

  double speed(size_t from, size_t to, size_t rail) {
    double share =
        std::min({nodes_[from].sending, nic(from, rail).sending, nodes_[to].receiving, nic(to, rail).receiving});
    if (leaf_of(from, rail) != leaf_of(to, rail))
      share = std::min({share, leaves_[leaf_of(from, rail)].sending, leaves_[leaf_of(to, rail)].receiving});
    return 390 * share * noise();
  }

  double latency(size_t a, size_t b, size_t rail) {
    return (leaf_of(a, rail) == leaf_of(b, rail) ? 1.8 : 2.9) / noise();
  }

  // A bad part behind another that is bad cannot be seen until that is repaired, and is not counted.
  FleetTrial score(const std::vector<fleet::PortVerdict>& verdicts) const {
    std::map<std::pair<size_t, size_t>, Kind> kinds;
    for (const auto& [kind, host, rail] : verdicts) kinds[{host, rail}] = kind;
    FleetTrial trial{.nodes = nodes_.size()};
    std::set<size_t> blamed_leaves;
    const auto count = [&](bool is_found, bool is_told_apart) {
      ++trial.bad_parts, trial.found += is_found, trial.told_apart += is_told_apart;
    };
    for (size_t host = 0; host < nodes_.size(); ++host) {
      bool is_blamed = false, is_blamed_whole = false, is_good = !nodes_[host].is_bad(), is_visible = false;
      for (size_t rail = 0; rail < rails(); ++rail) {
        const auto entry = kinds.find({host, rail});
        const Kind kind = entry == kinds.end() ? Kind::Untested : entry->second;
        const bool is_hidden = leaves_[leaf_of(host, rail)].is_bad();
        if (kind == Kind::Switch) blamed_leaves.insert(leaf_of(host, rail));
        is_blamed |= kind == Kind::Nic || kind == Kind::Node;
        is_blamed_whole |= kind == Kind::Node || (kind == Kind::Nic && rails() == 1);
        is_good &= !nic(host, rail).is_bad();
        is_visible |= !is_hidden;
        if (nic(host, rail).is_bad() && !nodes_[host].is_bad() && !is_hidden)
          count(kind == Kind::Nic || kind == Kind::Node, kind == Kind::Nic);
      }
      if (nodes_[host].is_bad() && is_visible) count(is_blamed, is_blamed_whole);
      trial.good_nodes += is_good;
      trial.accused += is_good && is_blamed;
    }
    for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
      if (leaves_[leaf].is_bad()) count(blamed_leaves.contains(leaf), blamed_leaves.contains(leaf));
    }
    return trial;
  }

  parallel::Random random_;
  const size_t leaf_size_ = size_t{8} << random_.below(3);
  const double deviation_ = random_.between(0.005, 0.03);
  fleet::Network network_;
  std::vector<Health> nodes_, nics_, leaves_;
};

}  // namespace

FleetTrial run_fleet_trial(uint64_t seed) { return ModelledFleet(seed).run(); }

}  // namespace gpuward::sim
