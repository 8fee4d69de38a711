#pragma once

#include "core/finding.hpp"
#include "core/trends.hpp"
#include "fabric/ports.hpp"

namespace gpuward::fabric {

// Gives the trends what `judge` will ask of them. `now` is the uptime of the reading.
void track(const Ports& ports, double now, Trends& trends);

// Unused ports are often down, so only those that the settings expect must be up. With none expected, the counters
// of every active port are judged.
Findings judge(const Ports& ports, const Settings& settings, const Trends& trends, double now);

}  // namespace gpuward::fabric
