#pragma once

#include "fleet/view.hpp"
#include "upkeep/site.hpp"

// Neither touches a node that is out for a reason that is not gpuward's.
namespace gpuward::upkeep {

struct HoldOutcome {
  fleet::View view;
  size_t refused = 0;
};

// Running jobs go on. Over a drain of gpuward's, it keeps the node from returning by itself.
Result<HoldOutcome> hold(const Site& site, const std::string& nodes, const std::string& why);
// With `verifies`, only after the deep checks pass on the empty node.
Result<HoldOutcome> release(const Site& site, const std::string& nodes, bool verifies);

}  // namespace gpuward::upkeep
