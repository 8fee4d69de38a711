#pragma once

#include <vector>

#include "core/sample.hpp"
#include "os/files.hpp"

namespace gpuward::fabric {

// Adds the traffic counters of Slingshot's Cassini NICs: bytes, and packets by class and by size. A bad file spoils
// only its own value.
void read_cassini(const os::Root& root, SampleSet& into);

}  // namespace gpuward::fabric
