#pragma once

#include "analysis/infiniband/fabric.hpp"

namespace gpuward::infiniband {

// Whether a fault is of a link or a switch that can slow or break the traffic through it.
bool harms_traffic(const Finding& found);

// For each fault, counts the routes between the nodes that cross its link or its switch. As in NCCL, a NIC talks to
// the NICs of the same name. Only routes that begin or end at one of `focus` count, unless that is empty.
//
// Routes follow the switches' forwarding tables. Every shortest path counts instead with adaptive routing, if no
// tables were read, and for a link that is gone, since the tables no longer lead through it.
std::vector<int64_t> count_routes(const Fabric& fabric, const Faults& faults, const Strings& nodes,
                                  const Strings& focus, bool is_adaptive);

}  // namespace gpuward::infiniband
