#pragma once

#include "analysis/fleet_test/record.hpp"
#include "services/maintenance/context.hpp"

namespace gpuward::maintenance {

// Calls `work` for each index below `count`, all at once.
void for_all_at_once(size_t count, const std::function<void(size_t)>& work);

struct RoundOutcome {
  std::vector<fleet::PairResult> results;
  Strings problems;  // Why some tests could not run.
};

// Runs the next round of the record's tests between nodes, with all its pairs at once.
RoundOutcome run_round(const Context& context, const Remote& remote, const fleet::TestRecord& record,
                       const Strings& rails, const std::vector<fleet::Pairing>& pairings);

}  // namespace gpuward::maintenance
