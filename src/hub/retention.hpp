#pragma once

#include "hub/context.hpp"

namespace gpuward::hub {

// Deletes raw samples after hub.sample_days, and jobs, cards, closed findings and actions after hub.history_days.
// Forgets a silent node that Slurm does not list, once its samples are gone.
void apply_retention(Context& context, double now);

}  // namespace gpuward::hub
