#pragma once

#include "model/series_block.hpp"

namespace gpuward::sinks {

// Leaves only the first value of each series that is constant in the block, unless a card reads all of its values.
void thin_constants(series::Block& block);

// The body of a Prometheus remote-write 1.0 request, with `more` labels on every series.
std::string to_remote_write(const series::Block& block, const series::LabelSet& more);

}  // namespace gpuward::sinks
