#include "analysis/job_diagnosis/explanation/causes.hpp"

#include <algorithm>

#include "analysis/infiniband/routes.hpp"

namespace gpuward::why {
namespace {

using enum Rule;

bool is_one_of(Rule rule, std::initializer_list<Rule> rules) { return std::ranges::count(rules, rule) > 0; }

}  // namespace

bool slows_work(const Finding& found, const diagnosis::Settings& settings) {
  if (!info(found.rule).effects.slows_work) return false;
  // A throttled GPU counts only if it was slowed for long enough. One that is only hot has no slowed time.
  const bool is_throttling = is_one_of(found.rule, {Thermal, PowerBrake});
  return !is_throttling || found.get(evidence::kSlowedSeconds).value_or(0) >= settings.slow_s / 4;
}

bool slows_transfers(const Finding& found) { return info(found.rule).effects.slows_transfers; }

bool stops_work(const Finding& found) {
  if (found.rule == Xid) return found.severity == Verdict::Critical || found.action == Action::RestartJob;
  if (found.rule == LinkErrors) return found.get(evidence::kCounter).value_or("").starts_with("link_down");
  return found.severity == Verdict::Critical && info(found.rule).effects.stops_work;
}

bool blocks_io(const Finding& found) { return info(found.rule).effects.blocks_io; }

bool is_hardware(const Finding& found) {
  return found.rule != OomKill &&
         (found.severity == Verdict::Critical || found.get(evidence::kXidClass) != evidence::kApplication);
}

bool happened_to(const Finding& found, const JobRecord& job) {
  constexpr double kRounding = 1;
  if (std::ranges::count(found.jobs, job.id, &JobId::id) == 0 || is_one_of(found.rule, {QosMismatch, CounterSaturated}))
    return false;
  // Most large jobs cross some bad link between switches, and are none the worse for it.
  if (found.node.empty() && infiniband::harms_traffic(found)) return false;
  // A node names a job in a count of errors only if the count rose while the job ran.
  return info(found.rule).lifetime == Lifetime::Event ||
         found.first_seen.value_or(job.start.seconds) >= job.start.seconds - kRounding || stops_work(found) ||
         slows_transfers(found) || is_one_of(found.rule, {Thermal, PowerBrake, Paused, PacketErrors, SwitchDrops});
}

bool concerns(const Finding& found, const diagnosis::RankRef& who) {
  return found.node == who.node && (!found.gpu || same_gpu(*found.gpu, who.gpu));
}

bool is_port_finding(const Finding& found) {
  return !found.gpu && info(found.rule).id.starts_with("fabric.") && contains(found.subject, "/");
}

bool serves(const Finding& found, const diagnosis::RankRef& who) {
  const auto gpus = found.get(evidence::kServedGpus);
  return !gpus || !who.gpu.index || std::ranges::count(*gpus, *who.gpu.index) > 0;
}

std::string describe_fault(const Finding& found) {
  if (found.rule == Thermal) return "is overheating";
  if (found.rule == PowerBrake) return "is throttled by a hardware slowdown";
  if (found.rule == PcieLink) return "has a degraded PCIe link";
  if (found.rule == OomKill) return "was killed for using too much memory";
  return (is_hardware(found) ? "has a fault: " : "reported an application error: ") +
         (found.gpu ? found.summary : headline(found));
}

void escalate(std::span<const Escalation> escalations, const diagnosis::Settings& settings, Findings& findings) {
  for (auto& found : findings) {
    const auto escalation = std::ranges::find(escalations, found.id, &Escalation::finding);
    if (escalation == escalations.end() || found.severity != Verdict::Warn) continue;
    if (!slows_work(found, settings) && !slows_transfers(found)) continue;
    found.as(Verdict::Critical).with("holds_up_job", escalation->job);
    found.summary += "; it is slowing a job";
  }
}

}  // namespace gpuward::why
