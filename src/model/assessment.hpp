#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "model/finding.hpp"
#include "model/measurement.hpp"

namespace gpuward {

struct CheckResult {
  std::string name;
  Verdict verdict = Verdict::Ok;
  std::string summary;     // What the check examined.
  bool conclusive = true;  // The check had all its inputs, so a finding that it lacks is really gone.
  double read_at = 0;      // The uptime at which its reading began.
  bool ran = true;         // If not, it has not passed: its verdict is unknown, and `summary` says why.
};

// The results of a node's checks at one moment.
struct Assessment {
  std::string node;
  Moment time;
  std::vector<CheckResult> checks;
  Findings findings;
  std::vector<PciAddress> gpus;  // The GPUs that respond.
  std::string drain_reason;      // While gpuward holds the node drained.
  Strings active_ports{};        // The RDMA ports that are up.
  Strings ignored_rules{};       // The config hides their findings.
  Measurements measurements{};

  Verdict verdict() const { return worst(findings); }
  // Returns whether the check has a conclusive result from a reading that began at or after the uptime `since`.
  bool has_conclusive_check(std::string_view check, double since = 0) const {
    return std::ranges::any_of(checks, [&](const CheckResult& each) {
      return each.name == check && each.conclusive && each.read_at >= since;
    });
  }
};

}  // namespace gpuward
