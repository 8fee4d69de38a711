#include "services/cluster_state/outage_tracking.hpp"

#include "analysis/drain_policy/reason.hpp"
#include "analysis/fleet_reports/reasons.hpp"
#include "analysis/fleet_reports/reliability.hpp"
#include "analysis/fleet_reports/rollout_record.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/findings.hpp"

namespace gpuward::hub {
namespace {

// Whether the scheduler has lost the node, as opposed to someone having taken it down.
bool is_lost(const protocol::NodeView& node) {
  if (!node.drain || !node.slurm_state.starts_with("down")) return false;
  const std::string reason = lower(node.drain->reason);
  return reason.empty() || reason.starts_with("not responding") || reason.starts_with("node unexpectedly");
}

// Returns a finding for each node that is down, or silent while in service.
Findings find_lost_nodes(std::span<const protocol::NodeView> nodes, double now) {
  Findings findings;
  for (const auto& node : nodes) {
    // A cloud node that is powered down, or one that was told to reboot, is silent on purpose.
    const bool is_off = contains(node.slurm_state, "power") || contains(node.slurm_state, "reboot") ||
                        contains(node.slurm_state, "future");
    if (is_off) continue;
    if (is_lost(node)) {
      findings.push_back(finding(
          Rule::NodeDown, "",
          node.drain->reason.empty() ? "the node is down" : "the node is down: " + printable(node.drain->reason)));
      findings.back().first_seen = node.drain->since.value_or(Instant{now}).seconds;
    } else if (node.agent == "silent" && !node.drain) {
      findings.push_back(
          finding(Rule::NodeSilent, "", "its agent has been silent since " + iso_time(node.last_seen->seconds)));
      findings.back().first_seen = node.last_seen->seconds;
    } else {
      continue;
    }
    findings.back().node = node.name;
  }
  return findings;
}

Findings find_stopped_rollout(store::Sqlite& sql) {
  const auto rollout = fleet::decode_rollout(store::get_setting(sql, "record/rollout").value_or(""));
  Findings findings;
  if (!rollout || rollout->is_abandoned) return findings;
  for (const auto& node : rollout->nodes) {
    if (node.stage != fleet::Stage::Failed) continue;
    findings.push_back(finding(Rule::RolloutStopped, "rollout",
                               fmt::format("it has stopped at {}: {}", node.name, printable(node.note)))
                           .qualified(fmt::format("{}/{}/{}", rollout->id, node.name, node.attempt)));
  }
  return findings;
}

// Returns the fault's level and class. Both are empty for a rollout or someone else's drain, which may be planned work.
std::pair<std::string, std::string> classify_outage(const protocol::NodeView& node) {
  const std::string_view reason = node.drain->reason;
  if (remediation::is_our_reason(reason)) {
    const auto parts = remediation::parse_reason(reason);
    if (!parts) return {"other", "unknown"};
    return {fleet::level_of(parts->rule), std::string(info(parts->rule).id)};
  }
  if (reason.starts_with(fleet::kDiagFailedReason)) return {"hardware", std::string(info(Rule::Diagnostic).id)};
  if (reason.starts_with(fleet::kTestFailedReason)) return {"hardware", "fleet test"};
  if (reason.starts_with(fleet::kHeldReason)) return {"other", "held"};
  return is_lost(node) ? std::pair("other", "down") : std::pair("", "");
}

}  // namespace

void track_outages(Context& context) {
  const double now = context.now();
  const std::vector<protocol::NodeView> unhealthy =
      context.nodes.nodes({INT32_MAX}, &protocol::NodeView::needs_attention).items;
  std::vector<store::Outage> open;
  for (const auto& node : unhealthy) {
    if (!node.drain) continue;
    const auto [level, kind] = classify_outage(node);
    open.push_back({.node = node.name,
                    .reason = node.drain->reason,
                    .level = level,
                    .kind = kind,
                    .gpus = static_cast<int>(node.gpus.size()),
                    .started = node.drain->since.value_or(Instant{now}).seconds});
  }
  const Findings racks = context.racks.read([](const fleet::Racks& all, double at) { return all.findings(at); });
  Findings lost = find_lost_nodes(unhealthy, now);
  for (auto& found : lost) found.qualified(found.node);

  // A hub that has just started has no fresh reports yet, and must not open or close findings for that.
  const bool has_settled = os::uptime() - context.started > context.config.hub.silent_s;
  const bool knows_nodes = !context.scheduler || context.nodes.has_polled_scheduler();
  context.database.write([&](store::Sqlite& sql) {
    if (!store::get_setting(sql, "books_since")) store::put_setting(sql, "books_since", fmt::format("{:.0f}", now - 1));
    if (knows_nodes) store::sync_outages(sql, open, now);
    if (has_settled || !racks.empty()) store::sync_findings(sql, "racks/", racks, now);
    if (has_settled) store::sync_findings(sql, "nodes/", lost, now);
    store::sync_findings(sql, "rollout/", find_stopped_rollout(sql), now);
  });
}

}  // namespace gpuward::hub
