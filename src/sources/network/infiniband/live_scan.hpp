#pragma once

#include "base/os/files.hpp"
#include "model/network/infiniband.hpp"
#include "model/network/settings.hpp"

namespace gpuward::infiniband {

// Scans the fabric from this machine's ports, in a child process. It only reads, and never resets a counter.
Result<Scan> scan_fabric(const os::Root& root, const fabric::Settings& settings, bool reads_routes);

// Replaces descriptions with the names in `fabric.node_name_map`, if that file exists.
void apply_name_map(const os::Root& root, const fabric::Settings& settings, Scan& scan);

}  // namespace gpuward::infiniband
