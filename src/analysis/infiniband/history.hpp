#pragma once

#include "base/time.hpp"
#include "model/network/infiniband.hpp"

namespace gpuward::infiniband {

// A link that is gone is missed for this long.
constexpr double kMissingLinkMemory = 7 * kDay;

// Adds to `now` what `before` knew: the counters' rises, the links and devices that are gone, each link's best rate,
// and the changes of subnet manager.
void add_history(const Scan& before, Scan& now);

// Takes the cabling as it is now for what it should be, by dropping the links that are gone and the earlier rates.
void accept_cabling(Scan& scan);

}  // namespace gpuward::infiniband
