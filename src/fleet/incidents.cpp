#include "fleet/incidents.hpp"

#include "core/hash.hpp"

namespace gpuward::fleet {
namespace {

bool is_of_job(const Finding& found) { return info(found.rule).lifetime == Lifetime::Job && !found.jobs.empty(); }

std::string subject_of(const Finding& found) {
  if (found.rule == Rule::RackCooling) return "rack " + found.subject;
  if (is_of_job(found)) return "job " + found.jobs[0].id;
  return found.node.empty() ? found.subject : "node " + found.node;
}

// An event such as an Xid is the cause, and a condition found with it is usually its effect.
auto gravity_of(const Finding& found) {
  return std::tuple(found.severity, is_definite(found), info(found.rule).lifetime == Lifetime::Event);
}

}  // namespace

std::vector<IncidentNews> advance(Incidents& incidents, const Findings& open, const AlertSettings& settings,
                                  double now) {
  const Verdict least = settings.severity == "critical" ? Verdict::Critical : Verdict::Warn;
  std::map<std::string, const Finding*> gravest;
  for (const auto& found : open) {
    // A stall is withdrawn if the job goes on, and becomes a hang if it does not.
    if (found.severity < least || found.rule == Rule::JobStall) continue;
    const Finding*& known = gravest[subject_of(found)];
    if (!known || gravity_of(found) > gravity_of(*known)) known = &found;
  }

  std::vector<IncidentNews> news;
  for (const auto& [subject, found] : gravest) {
    Incident latest{fmt::format("{:016x}", stable_hash({subject, std::to_string(now)})),
                    subject,
                    found->node,
                    is_of_job(*found) ? found->jobs[0].id : "",
                    std::string(info(found->rule).id),
                    std::string(name(found->severity)),
                    headline(*found),
                    std::min(now, found->first_seen.value_or(now))};
    const auto [entry, is_new] = incidents.try_emplace(subject, latest);
    Incident& known = entry->second;
    known.quiet_since.reset();
    if (is_new) news.push_back({"open", latest});
    if (found->severity != Verdict::Critical || known.severity == latest.severity) continue;
    latest.id = known.id;
    latest.started = known.started;
    news.push_back({"escalated", latest, std::exchange(known, latest)});
  }
  for (auto entry = incidents.begin(); entry != incidents.end();) {
    Incident& incident = entry->second;
    if (!gravest.contains(entry->first) && !incident.quiet_since) incident.quiet_since = now;
    const bool is_over = incident.quiet_since && now - *incident.quiet_since >= settings.quiet_s;
    if (is_over) news.push_back({"resolved", incident});
    entry = is_over ? incidents.erase(entry) : std::next(entry);
  }
  return news;
}

}  // namespace gpuward::fleet
