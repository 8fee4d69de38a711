#pragma once

#include <algorithm>

#include "analysis/infiniband/fabric.hpp"
#include "model/network/settings.hpp"

// Pure rules for a scanned fabric. None of their findings drains a node.
namespace gpuward::infiniband {

// Applies all the rules. The worst findings come first, and `notes` gets what could not be judged.
Faults judge(const Fabric& fabric, const fabric::Settings& settings, Strings& notes);

// Links that are down, gone, narrow or slow, and switches that do not answer.
void judge_links(const Fabric& fabric, Faults& faults);
// Errors, flaps and congestion.
void judge_counters(const Fabric& fabric, const fabric::Settings& settings, Faults& faults, Strings& notes);
// NICs on another rail, or in other partitions, than their peers.
void judge_peers(const Fabric& fabric, Faults& faults);
void judge_managers(const Fabric& fabric, Faults& faults);

// Counts how often each value occurs.
template <class T>
struct Votes {
  void add(const T& value) {
    ++counts[value];
    ++total;
  }
  // There must be a vote.
  const std::pair<const T, int>& winner() const {
    return *std::ranges::max_element(counts, {}, &std::pair<const T, int>::second);
  }
  // Returns the value that three quarters of at least four votes are for.
  std::optional<T> usual() const {
    return total >= 4 && 4 * winner().second >= 3 * total ? std::optional(winner().first) : std::nullopt;
  }

  std::map<T, int> counts;
  int total = 0;
};

}  // namespace gpuward::infiniband
