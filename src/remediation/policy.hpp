#pragma once

#include <span>
#include <string>

#include "core/assessment.hpp"
#include "remediation/settings.hpp"
#include "remediation/state.hpp"
#include "slurm/client.hpp"

// When to drain and when to resume, as pure functions.
namespace gpuward::remediation {

// The critical findings that no person has acknowledged, definite ones first.
Findings actionable(const Assessment& assessment, const NodeState& state);

// "gpuward: gpu.xid GPU 3 (Xid 48)"
std::string drain_reason(const Finding& cause);
// Text that a scheduler gives back exactly as it was given.
std::string as_reason(std::string text);
bool is_our_reason(std::string_view reason);
Drain plan_drain(std::span<const Finding> faults, const NodeState& state, const Settings& settings, Moment now);
void add_to_history(NodeState& state, const Finding& cause, double wall_time);

// What must still happen before our drain may lift, or nothing if the node is proved repaired.
std::optional<std::string> resume_obstacle(const Drain& drain, const NodeState& state, const Assessment& assessment);

enum class Step : uint8_t {
  Nothing,
  Drain,        // For a definite fault.
  AskBreaker,   // For a judged one.
  LeaveAlone,   // Someone else has the node out of service.
  Forget,       // Our record no longer matters.
  Acknowledge,  // A person resumed our drain.
  Relabel,      // Slurm drained the node for our failed hook, under its own words.
  Confirm,
  Recount,  // A judged drain is in place, but the breaker has not had its last word.
  Stay,
  Resume,
};

Step next_step(const std::optional<Drain>& drain, std::span<const Finding> faults, const slurm::NodeStatus& node,
               bool repaired);

// The circuit breaker. Its state is the drain reasons in Slurm itself, so it needs no hub and survives restarts.
struct BreakerCount {
  size_t drained = 0;  // Nodes that gpuward has drained for judged faults.
  size_t ahead = 0;    // Those before this node in the order of drain time and name; all, if it is not among them.
  size_t limit = 0;
  std::string refusal{};  // The hub's, if it is not for the count.

  bool admits() const { return ahead < limit; }
};

BreakerCount count_breaker(std::span<const slurm::NodeStatus> nodes, std::string_view self, const Settings& settings);

}  // namespace gpuward::remediation
