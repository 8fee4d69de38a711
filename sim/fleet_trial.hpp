#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuward::sim {

// What the rounds of `fleet test` made of a modelled fleet.
struct FleetTrial {
  size_t nodes = 0;
  size_t bad_parts = 0;   // NICs, whole nodes and switches.
  size_t found = 0;       // Those that were blamed.
  size_t told_apart = 0;  // Those that were blamed as the kind of part that they are.
  size_t good_nodes = 0;
  size_t accused = 0;  // Good nodes that were blamed.

  void add(const FleetTrial& other) {
    nodes += other.nodes, bad_parts += other.bad_parts, found += other.found, told_apart += other.told_apart;
    good_nodes += other.good_nodes, accused += other.accused;
  }
};

// Models 8 to 2,048 nodes with 1 to 8 rails, of whose NICs, nodes and leaves up to 5% each are bad.
FleetTrial run_fleet_trial(uint64_t seed);

}  // namespace gpuward::sim
