#include "services/notification/announcer.hpp"

#include "analysis/alerts/fault_identity.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/findings.hpp"
#include "io/hub_db/jobs.hpp"
#include "io/hub_db/silences.hpp"
#include "model/json.hpp"
#include "services/cluster_state/self_checks.hpp"
#include "services/notification/incident_record.hpp"
#include "services/notification/situation.hpp"

namespace gpuward::hub {
namespace {

// A node's drain reaches the hub a moment after its fault, and the notification should have both.
constexpr double kMaxWaitForResponse = 5;
constexpr double kResponsePoll = 0.1;
// For this long after an alert, a change in what gpuward has done is reported too.
constexpr double kFollowUpWindow = 20 * kMinute;
// A checkpoint looks like a stall, so a stall is announced only after this share of why.hang_s.
constexpr double kStallShare = 0.25;

fleet::FaultContext read_fault_context(store::Sqlite& sql, const Findings& open) {
  fleet::FaultContext context;
  int critical = 0;
  for (const auto& found : open) {
    if (!fleet::may_share_a_cause(found)) continue;
    critical += found.severity == Verdict::Critical;
    for (const auto& job : found.jobs) {
      const auto runs =
          context.jobs.contains(job.id) ? std::vector<store::StoredJob>{} : store::runs_of_job(sql, job.id);
      if (runs.empty()) continue;
      const JobRecord& record = runs.back().record();
      context.jobs[job.id] = {record.array_task_id.empty() ? job.id : record.array_job_id, record.user};
    }
  }
  if (critical > 1) context.drivers = store::driver_versions(sql);
  return context;
}

// Returns the open findings, and the unannounced ones that have already closed or could not be stored.
Findings findings_to_announce(Context& context, const Findings& new_faults) {
  Findings all = context.database.read(store::open_findings);
  const double stalled_since = context.now() - kStallShare * context.config.why.hang_s;
  std::erase_if(all,
                [&](const Finding& found) { return found.rule == Rule::JobStall && found.first_seen > stalled_since; });
  std::set<std::pair<std::string, std::string>> critical;
  for (const auto& found : all) {
    if (store::is_unacknowledged_fault(found)) critical.emplace(found.node, found.id);
  }
  all.insert(all.end(), new_faults.begin(), new_faults.end());
  const Findings problems = find_hub_problems(context);
  all.insert(all.end(), problems.begin(), problems.end());
  if (problems.empty()) return all;
  for (const auto& node : context.nodes.nodes({INT32_MAX}, &protocol::NodeView::needs_attention).items) {
    std::ranges::copy_if(node.findings, std::back_inserter(all), [&](const Finding& found) {
      return store::is_unacknowledged_fault(found) && !critical.contains({found.node, found.id});
    });
  }
  return all;
}

alerts::Briefing briefing_of(Context& context, const fleet::Incident& incident) {
  return alerts::brief(*incident.lead, read_situation(context, incident), context.now() - incident.announced);
}

// Gives each new alert its briefing, and returns the subjects of all the updates.
std::set<std::string> brief_updates(Context& context, std::vector<fleet::IncidentUpdate>& updates,
                                    fleet::Incidents& incidents) {
  const auto deadline = os::Deadline::in(kMaxWaitForResponse);
  std::set<std::string> subjects;
  std::map<std::string, alerts::Briefing> briefings;
  for (auto& [state, incident, before, note] : updates) {
    subjects.insert(incident.subject);
    if (state == "resolved" || state == "silenced") {
      if (briefings.contains(incident.id)) incident.briefing = briefings.at(incident.id);
      continue;
    }
    incident.briefing = briefing_of(context, incident);
    while (incident.briefing.response == alerts::Response::Pending && is_definite(*incident.lead) &&
           !deadline.passed()) {
      os::sleep_for(kResponsePoll);
      incident.briefing = briefing_of(context, incident);
    }
    // The new alert replaces the last, and so must be as urgent as that one's fault still is.
    const std::string last_key = before && before->lead ? alerts::fault_key(*before->lead) : "";
    if (incident.faults.contains(last_key) && !incident.gone_since.contains(last_key)) {
      const alerts::Briefing of_last = briefing_of(context, *before);
      if (of_last.attention > incident.briefing.attention) {
        incident.briefing.attention = of_last.attention;
        incident.briefing.attention_text = of_last.attention_text;
      }
    }
    briefings[incident.id] = incident.briefing;
    if (incidents.contains(incident.subject)) incidents.at(incident.subject).briefing = incident.briefing;
  }
  return subjects;
}

// A node that is back in service because its fault is gone needs nobody.
bool awaits_follow_up(const fleet::Incident& incident, const std::set<std::string>& open_keys, double now) {
  if (!incident.lead || incident.is_silenced || now - incident.announced > kFollowUpWindow) return false;
  const Finding& lead = *incident.lead;
  if (lead.rule == Rule::JobFailed || lead.rule == Rule::JobHang) return true;
  return lead.severity == Verdict::Critical && open_keys.contains(alerts::fault_key(lead));
}

}  // namespace

void Announcer::announce_changes(Context& context, sinks::Exporter& exporter, const Findings& new_faults) {
  const double now = context.now();
  const Findings findings = findings_to_announce(context, new_faults);
  const auto [faults, silences] = context.database.read([&](store::Sqlite& sql) {
    return std::pair(read_fault_context(sql, findings), store::active_silences(sql, now));
  });
  // The work is done on a copy, so that a failed read loses no notification.
  fleet::Incidents incidents = *incidents_;
  auto updates = fleet::advance(incidents, findings, context.config.alerts, now, faults, silences);
  const auto updated = brief_updates(context, updates, incidents);
  std::set<std::string> open_keys;
  for (const auto& found : findings) open_keys.insert(alerts::fault_key(found));
  for (auto& [subject, incident] : incidents) {
    if (updated.contains(subject) || !awaits_follow_up(incident, open_keys, now)) continue;
    alerts::Briefing briefing = briefing_of(context, incident);
    // A hang that is over may yet be followed by a restart, but by no call for a person.
    if (incident.quiet_since && briefing.attention > incident.briefing.attention) continue;
    if (auto update = fleet::follow_up(incident, std::move(briefing))) updates.push_back(std::move(*update));
  }
  incidents_ = std::move(incidents);

  const Sender sender{context.nodes.cluster(), public_url(context.config.hub), now};
  exporter.write_urgent(sinks::Backlog::Retention::Durable, [&](const sinks::Emit& emit) {
    for (const auto& update : updates) emit_incident(update, sender, emit);
    for (const auto& update : updates) emit_alerts(update, sender, emit);
    return Result<>();
  });
  if (!next_resend_.passed() || !exporter.accepts("alerts")) return;
  next_resend_ = os::Deadline::in(4 * context.config.hub.poll_s);
  exporter.write_urgent(sinks::Backlog::Retention::Droppable, [&](const sinks::Emit& emit) {
    for (const auto& [subject, incident] : *incidents_) emit_alerts({"open", incident}, sender, emit);
    return Result<>();
  });
}

void Announcer::announce(Context& context, sinks::Exporter& exporter) {
  if (!incidents_) {
    const auto stored = context.database.read([](store::Sqlite& sql) { return store::get_setting(sql, "incidents"); });
    saved_ = Json::parse(stored.value_or("{}")).get<fleet::Incidents>();
    incidents_ = saved_;
  }
  const store::NewFaults queued =
      context.database.read([&](store::Sqlite& sql) { return store::new_faults(sql, last_fault_); });
  if (exporter.accepts("incidents") || exporter.accepts("alerts")) announce_changes(context, exporter, queued.faults);
  last_fault_ = queued.last_key;

  if (*incidents_ == saved_ && last_fault_ == forgotten_fault_) return;
  context.database.write([&](store::Sqlite& sql) {
    store::put_setting(sql, "incidents", dump(*incidents_));
    store::forget_new_faults(sql, last_fault_);
  });
  saved_ = *incidents_;
  forgotten_fault_ = last_fault_;
}

}  // namespace gpuward::hub
