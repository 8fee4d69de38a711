#include "services/job_tracking/cases.hpp"

#include <set>

#include "analysis/infiniband/routes.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/diagnoses.hpp"
#include "io/hub_db/fabric.hpp"
#include "model/privacy.hpp"

namespace gpuward::hub {
namespace {

// Findings that name no job, such as NIC warnings and OOM kills, are read for at most this many of a job's nodes.
constexpr size_t kMaxNodes = 64;
constexpr double kRounding = 1;  // Slurm's times are whole seconds.
// A drain for a fault that ended a job can come a little after it.
constexpr double kDrainDelay = kMinute;

Strings nodes_to_read(const JobRecord& job, const diagnosis::Analysis& analysis, const why::Inspected& inspected) {
  if (job.nodes.size() <= kMaxNodes) return job.nodes;
  Strings nodes;
  const auto add = [&](const std::string& name) {
    const std::string node = why::node_in(job, name);
    if (nodes.size() < kMaxNodes && has(job.nodes, node) && !has(nodes, node)) nodes.push_back(node);
  };
  if (inspected.output && inspected.output->outcome.failure) {
    for (const auto& process : inspected.output->outcome.failure->culprits) add(process.node);
  }
  if (inspected.stacks) {
    for (const auto& culprit : inspected.stacks->analysis.culprits) add(culprit.node);
  }
  for (const auto& who : why::ranks_of_interest(analysis)) {
    if (nodes.size() < kMaxNodes && !has(nodes, who.node)) nodes.push_back(who.node);
  }
  return nodes;
}

// A finding that does not name the job is not one of its events, but may still explain what its ranks show.
bool may_explain(const JobRecord& job, const Finding& found) {
  if (found.rule == Rule::QosMismatch)
    return found.get(evidence::kRoceResult) == evidence::kFail &&
           found.get(evidence::kSetByJob).value_or(job.id) == job.id;
  if (info(found.rule).lifetime == Lifetime::Job || found.severity < Verdict::Warn || found.gpu) return false;
  if (found.rule == Rule::OomKill || found.rule == Rule::Paused || found.rule == Rule::PauseStorm ||
      why::blocks_io(found))
    return true;
  // The port is another job's, or serves none of this job's GPUs.
  if (!found.jobs.empty() || found.has(evidence::kServedGpus)) return false;
  const bool counts_errors =
      found.rule == Rule::LinkErrors || found.rule == Rule::PacketErrors || found.rule == Rule::SwitchDrops;
  if (counts_errors) return found.first_seen >= job.start.seconds - kRounding;
  return why::stops_work(found) || why::slows_transfers(found);
}

diagnosis::Event event_of_action(const protocol::ActionView& action) {
  return {action.time, action.node, action.summary, action.action == "drain" ? "critical" : "ok"};
}

// A node is often drained for several faults at once, and the reason names only the first, which may be another job's.
void add_own_drains(store::Sqlite& sql, const std::string& node, why::JobFacts& known) {
  const auto is_own = [&](const std::string& id) {
    return std::ranges::any_of(known.events, [&](const Finding& found) {
      return found.node == node && found.id == id && why::happened_to(found, *known.job);
    });
  };
  std::set<std::string> listed;
  for (auto [action, ids] :
       store::drains_of(sql, node, known.job->start.seconds - kRounding, known.now + kDrainDelay)) {
    const bool is_drain = action.action == "drain" || action.action == "would-drain";
    if ((!is_drain && action.action != "undo") || std::ranges::none_of(ids, is_own) ||
        !listed.insert(action.action).second)
      continue;
    if (!is_own(ids[0]))
      action.summary = fmt::format("{} {}",
                                   action.action == "drain" ? "drained"
                                   : is_drain               ? "would drain"
                                                            : "resumed",
                                   node);
    known.actions.push_back(event_of_action(action));
  }
}

bool is_watched(const Context& context, const JobRecord& job, const std::string& node, double now) {
  const auto last_report = context.nodes.last_report_of(node);
  if (!last_report) return false;
  return job.end ? last_report->report.time >= job.end->seconds - kRounding
                 : !last_report->is_silent(now, context.config.hub.silent_s);
}

// Adds the faults of the links that the job's routes cross. While it runs, those of its slow ranks are counted.
void add_scan_faults(Context& context, why::JobFacts& known) {
  const JobRecord& job = *known.job;
  if (job.nodes.size() < 2) return;
  std::ranges::move(
      context.database.read([&](store::Sqlite& sql) { return store::scan_faults_of(sql, job, known.now); }),
      std::back_inserter(known.events));
  const auto judged = context.fabric.scan();
  const auto& slowness = known.analysis.slowness;
  if (!judged || job.end || slowness.empty() || std::ranges::none_of(known.events, infiniband::harms_traffic)) return;
  Strings slow_nodes;
  for (const auto& who : slowness[0].ranks) slow_nodes.push_back(who.node);
  const auto routes = infiniband::count_routes(judged->fabric, judged->faults, job.nodes, slow_nodes,
                                               context.config.fabric.adaptive_routing);
  for (auto& found : known.events) {
    for (size_t i = 0; infiniband::harms_traffic(found) && i < routes.size(); ++i) {
      const Finding& latest = judged->faults[i].finding;
      if (latest.id == found.id && latest.node == found.node) found.with(evidence::kRoutes, routes[i]);
    }
  }
}

}  // namespace

Findings events_of(store::Sqlite& sql, const JobRecord& job, double until) {
  Findings events;
  for (auto& fault : store::faults_during(sql, job, until)) {
    if (!why::happened_to(fault, job)) continue;
    Finding found = as_seen_by(job, std::move(fault));
    if (!find_by_id(events, found.id)) events.push_back(std::move(found));
  }
  return events;
}

why::JobFacts gather_case(Context& context, const store::StoredJob& job, diagnosis::Analysis analysis,
                          const why::Inspected& inspected, double now) {
  const JobRecord& record = job.record();
  why::JobFacts known = context.database.read([&](store::Sqlite& sql) {
    why::JobFacts stored{.job = record, .now = record.end ? record.end->seconds : now};
    stored.events = store::faults_during(sql, record, stored.now + kRounding);
    stored.history = store::findings_of_owner(sql, store::ranks_owner_of(job));
    std::set<std::pair<std::string, std::string>> seen;
    for (const auto& found : stored.events) seen.emplace(found.node, found.id);
    for (const auto& node : nodes_to_read(record, analysis, inspected)) {
      for (auto& found : store::findings_on(sql, node, record.start.seconds, stored.now + kRounding)) {
        const bool is_since_start = found.last_seen.value_or(0) >= record.start.seconds - kRounding;
        if (may_explain(record, found) && (is_since_start || (found.rule == Rule::QosMismatch && !found.closed_at)) &&
            seen.emplace(node, found.id).second)
          stored.events.push_back(std::move(found));
      }
    }
    // A storm's source need not be one of the job's nodes.
    if (!record.end && std::ranges::count(stored.events, Rule::Paused, &Finding::rule) > 0) {
      for (auto& found : store::open_pause_faults(sql)) {
        if (seen.emplace(found.node, found.id).second) stored.events.push_back(std::move(found));
      }
    }
    std::set<std::string> affected;
    for (const auto& found : stored.events) {
      if (affected.size() < kMaxNodes && affected.insert(found.node).second) add_own_drains(sql, found.node, stored);
    }
    if (record.state != "NODE_FAIL") return stored;
    const auto end = static_cast<int64_t>(stored.now);
    for (const auto& outage : store::outages_in(sql, {end, end + static_cast<int64_t>(kDrainDelay)})) {
      if (has(record.nodes, outage.node) && !has(stored.down, outage.node)) stored.down.push_back(outage.node);
    }
    // A node reports its panic only after it has rebooted, when it no longer knows the job.
    for (const auto& node : record.nodes.size() <= kMaxNodes ? record.nodes : stored.down) {
      for (auto& found : store::findings_on(sql, node, record.start.seconds, stored.now + kRounding)) {
        if (found.rule == Rule::PreviousPanic && found.first_seen >= record.start.seconds)
          stored.events.push_back(std::move(found));
      }
    }
    return stored;
  });
  known.analysis = std::move(analysis);
  known.inspected = inspected;
  add_scan_faults(context, known);
  for (const auto& node : record.nodes) {
    if (!is_watched(context, record, node, now)) known.unwatched.push_back(node);
  }
  return known;
}

why::NodeFacts gather_case(Context& context, const protocol::NodeView& node, double days, double now) {
  const double from = now - days * kDay;
  return context.database.read([&](store::Sqlite& sql) {
    why::NodeFacts known{node.name, days, node.agent};
    if (node.drain) known.drain_reason = node.drain->reason;
    known.findings = store::findings_on(sql, node.name, from, INFINITY);
    for (const auto& action : store::drains_of(sql, node.name, from, INFINITY))
      known.actions.push_back(event_of_action(action.view));
    for (const auto& each : store::suspicions_of(sql, node.name, from))
      known.suspicions.push_back({Instant{each.time}, "suspect", each.summary, "warn"});
    return known;
  });
}

}  // namespace gpuward::hub
