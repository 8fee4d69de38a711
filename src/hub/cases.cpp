#include "hub/cases.hpp"

#include <set>

#include "store/diagnoses.hpp"
#include "store/fabric.hpp"

namespace gpuward::hub {
namespace {

// Findings that name no job, as a NIC's warnings and OOM kills, are read for so many of a job's nodes.
constexpr size_t kMostNodes = 64;
constexpr double kRounding = 1;  // Of Slurm's times.
// A drain for a fault that ended a job can come a little after it.
constexpr double kAftermath = kMinute;

Strings nodes_to_read(const JobRecord& job, const diagnosis::Analysis& analysis) {
  if (job.nodes.size() <= kMostNodes) return job.nodes;
  Strings nodes;
  for (const auto& who : why::ranks_of_interest(analysis)) {
    if (nodes.size() < kMostNodes && !has(nodes, who.node)) nodes.push_back(who.node);
  }
  return nodes;
}

// Not another job's GPU, nor what the node's own upkeep is about.
bool bears_on(const JobRecord& job, const Finding& found) {
  if (found.rule == Rule::QosMismatch)
    return found.get<std::string>("result") == "fail" &&
           found.get<std::string>("set_by_job").value_or(job.id) == job.id;
  return info(found.rule).lifetime != Lifetime::Job && found.severity >= Verdict::Warn && !found.gpu &&
         (why::stops_work(found) || why::slows_transfers(found) || found.rule == Rule::OomKill ||
          found.rule == Rule::PacketErrors || found.rule == Rule::Paused || found.rule == Rule::SwitchDrops ||
          found.rule == Rule::HostMemory);
}

void add_drains(store::Sqlite& sql, const std::string& node, double from, double to,
                std::vector<diagnosis::Event>& events) {
  for (const auto& action : store::drains_of(sql, node, from, to))
    events.push_back({action.time, node, action.summary, action.action == "drain" ? "critical" : "ok"});
}

bool is_watched(const Context& context, const JobRecord& job, const std::string& node, double now) {
  const auto heard = context.fleet.heard_from(node);
  if (!heard) return false;
  return job.end ? heard->report.time >= job.end->seconds - kRounding
                 : !heard->is_silent(now, context.config.hub.silent_s);
}

}  // namespace

why::Case gather_case(Context& context, const store::StoredJob& job, diagnosis::Analysis analysis, double now) {
  const JobRecord& record = job.record();
  why::Case known = context.database.read([&](store::Sqlite& sql) {
    why::Case stored{.job = record, .now = record.end ? record.end->seconds : now};
    stored.events = store::faults_during(sql, record, stored.now + kRounding);
    stored.symptoms = store::findings_of_owner(sql, store::owner_of(job));
    stored.history = store::findings_of_owner(sql, store::ranks_owner_of(job));
    std::set<std::pair<std::string, std::string>> seen;
    for (const auto& found : stored.events) seen.emplace(found.node, found.id);
    for (const auto& node : nodes_to_read(record, analysis)) {
      for (auto& found : store::findings_on(sql, node, record.start.seconds, stored.now + kRounding)) {
        const bool is_since_start = found.last_seen.value_or(0) >= record.start.seconds - kRounding;
        if (bears_on(record, found) && (is_since_start || (found.rule == Rule::QosMismatch && !found.closed_at)) &&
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
    std::set<std::string> troubled;
    for (const auto& found : stored.events) {
      if (troubled.size() < kMostNodes && troubled.insert(found.node).second)
        add_drains(sql, found.node, record.start.seconds, stored.now + kAftermath, stored.actions);
    }
    return stored;
  });
  known.analysis = std::move(analysis);
  for (const auto& node : record.nodes) {
    if (!is_watched(context, record, node, now)) known.unwatched.push_back(node);
  }
  return known;
}

why::NodeCase gather_case(Context& context, const link::NodeView& node, double days, double now) {
  const double from = now - days * kDay;
  return context.database.read([&](store::Sqlite& sql) {
    why::NodeCase known{node.name, days, node.agent};
    if (node.drain) known.drain_reason = node.drain->reason;
    known.findings = store::findings_on(sql, node.name, from, INFINITY);
    add_drains(sql, node.name, from, INFINITY, known.actions);
    for (const auto& each : store::suspicions_of(sql, node.name, from))
      known.suspicions.push_back({Instant{each.time}, "suspect", each.summary, "warn"});
    return known;
  });
}

}  // namespace gpuward::hub
