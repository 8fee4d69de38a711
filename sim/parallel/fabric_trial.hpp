#pragma once

#include <optional>
#include <string>

#include "sim/parallel/plan.hpp"

namespace gpuward::sim::parallel {

struct FabricTrial {
  Plan plan;
  double slowdown = 0;
  bool is_seen = false;  // At the end, `why` told of slow transfers.
  std::string cause;     // Of its first culprit then.
  // At the end it named the faulty port alone or, where the fabric shows no fault, no port at all.
  bool is_right = false;
  bool has_named_another = false;     // At some time.
  bool has_drained_a_victim = false;  // Some other node had a critical finding, by its own rules or by a charge.
  std::optional<double> latency_s;
};

// Plays one of `random_fabric_plan`'s, and asks `why` every ten seconds.
FabricTrial run_fabric_trial(const Plan& plan);

}  // namespace gpuward::sim::parallel
