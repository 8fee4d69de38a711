#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/assessment.hpp"
#include "remediation/action_log.hpp"
#include "remediation/policy.hpp"
#include "remediation/state.hpp"
#include "scheduler/scheduler.hpp"
#include "slurm/client.hpp"

namespace gpuward::remediation {

enum class Occasion : uint8_t { Prolog, Epilog, Periodic, Agent };
std::string_view name(Occasion occasion);

struct Outcome {
  bool fail_hook = false;
  bool retry_soon = false;     // Slurm or the disk was in the way.
  std::vector<Entry> entries;  // What was done or declined, whether or not it was new enough to log.
};

// The one place that drains and resumes this node. Hooks and the agent take turns under one lock, and each step is
// on disk before Slurm is asked to take it. With no fault and no drain of ours, it takes no lock and runs nothing.
struct Actor {
  os::Root root;
  Settings settings;
  scheduler::Handle scheduler;  // Null in a rehearsal, which only observes.
  StateFile& state;
  bool dry_run = false;  // Says what it would do, and does not even log it.
  // The hub's word on a judged drain. Without one, the node counts for itself.
  std::function<Result<BreakerCount>(const std::string& node, Rule cause, os::Deadline)> ask_hub{};

  Outcome act(const Assessment& assessment, Occasion occasion, os::Deadline deadline) const;
};

// The faults that are due for action now. The agent lets a judged one settle first: a port that is still coming up
// after a boot is no reason to drain.
Findings due_faults(const Assessment& assessment, const NodeState& state, Occasion occasion, const Settings& settings);

}  // namespace gpuward::remediation
