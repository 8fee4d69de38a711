#include "services/node_monitor/judge.hpp"

#include "analysis/drain_policy/faults.hpp"
#include "analysis/health/network/rules.hpp"
#include "services/node_monitor/catalogue.hpp"

namespace gpuward::node {

namespace {

std::optional<double> errors_counted(const Finding& found) {
  switch (found.rule) {
    case Rule::LinkErrors:
    case Rule::PacketErrors:
      return found.get(evidence::kRise);
    case Rule::PcieReplays:
    case Rule::EccUncorrected:
      return found.get(evidence::kCount);
    case Rule::NvlinkErrors:
      return found.get(evidence::kNvlinkErrors).value_or(0) + found.get(evidence::kNvlinkRecoveries).value_or(0);
    default:
      return std::nullopt;
  }
}

// An escalation makes a warning critical, but a link that dropped once is no worse for having stalled a job.
std::vector<why::Escalation> without_isolated_flaps(std::vector<why::Escalation> escalations,
                                                    const Findings& findings) {
  std::erase_if(escalations, [&](const why::Escalation& escalation) {
    const Finding* found = find_by_id(findings, escalation.finding);
    return found && fabric::is_isolated_flap(*found);
  });
  return escalations;
}

// Applies the site's [rules].
void apply_overrides(const NodeConfig& config, Findings& findings) {
  std::erase_if(findings, [&](const Finding& each) { return has(config.rules.ignore, info(each.rule).id); });
  for (auto& each : findings) {
    if (each.severity == Verdict::Warn && has(config.rules.critical, info(each.rule).id))
      each.severity = Verdict::Critical;
    if (each.severity == Verdict::Critical && has(config.rules.warn, info(each.rule).id)) each.severity = Verdict::Warn;
    const bool is_of_nvlink = each.rule == Rule::NvlinkDown || each.rule == Rule::NvlinkErrors;
    if (each.severity == Verdict::Critical && is_of_nvlink && config.repair.nvlink == "single-gpu")
      each.as(Verdict::Warn).with(evidence::kServesSingleGpuJobs, true);
  }
}

}  // namespace

void add_check(Assessment& assessment, const std::string& name, std::string summary, Findings findings, bool ran) {
  const bool conclusive =
      ran && std::ranges::none_of(findings, [&](const Finding& each) {
        const bool is_event = !each.check.empty();  // A line that could not be understood: the log itself was read.
        const bool of_one_part = (name == "fabric" || name == "roce" || name == "storage") && each.subject != name;
        const bool of_our_own_file = name == "gpu" && each.subject == "hardware";
        return each.rule == Rule::Unknown && !is_event && !of_one_part && !of_our_own_file;
      });
  assessment.checks.push_back({name, worst(findings), std::move(summary), conclusive, assessment.time.uptime, ran});
  for (auto& each : findings) {
    each.check = name;
    each.node = assessment.node;
    assessment.findings.push_back(std::move(each));
  }
}

// Some findings count errors, and stay open long after the last one. This returns the uptime at which the count last
// rose or, if it has not been seen to rise, at which the finding opened.
std::optional<double> Judge::last_error_time(const Finding& found, Moment now) {
  const auto errors = errors_counted(found);
  if (!errors) return std::nullopt;
  const double opened_at = now.uptime - (now.wall - found.first_seen.value_or(now.wall));
  ErrorCount& known = error_counts_.try_emplace(found.id, ErrorCount{*errors, opened_at}).first->second;
  known = {.errors = *errors, .rose_at = *errors > known.errors ? now.uptime : std::max(known.rose_at, opened_at)};
  return known.rose_at;
}

// A condition's first sighting is kept with the trends, so that it outlives a hook's process.
void Judge::date_conditions(Assessment& assessment) {
  const auto key_of = [](const Finding& each) { return fmt::format("finding {} {}", each.check, each.id); };
  Strings seen;
  for (auto& each : assessment.findings) {
    if (each.last_seen) continue;
    trends_.note(seen.emplace_back(key_of(each)), true, assessment.time.uptime);
    each.first_seen = assessment.time.wall - trends_.held_for(seen.back());
    each.last_seen = assessment.time.wall;
  }
  std::erase_if(trends_.streaks, [&](const auto& streak) {
    std::string_view key = streak.first;
    return take(key, "finding ") && !has(seen, streak.first) && assessment.has_conclusive_check(take_word(key));
  });
}

void Judge::finish(Assessment& assessment, const Observation& observed) {
  const Holdings& holdings = observed.allocations.holdings;
  if (!escalated_until_.passed())
    why::escalate(without_isolated_flaps(escalations_, assessment.findings), config_.why, assessment.findings);
  apply_overrides(config_, assessment.findings);
  assessment.ignored_rules = config_.rules.ignore;
  std::ranges::sort(assessment.ignored_rules);
  std::vector<bool> is_condition;
  for (const auto& each : assessment.findings) is_condition.push_back(!each.last_seen);
  date_conditions(assessment);
  for (size_t i = 0; i < assessment.findings.size(); ++i) {
    Finding& each = assessment.findings[i];
    // Errors that were counted before a job began did not happen to it.
    Holdings exposed = holdings;
    if (const auto last_error = last_error_time(each, assessment.time))
      std::erase_if(exposed, [&](const slurm::Holding& held) { return held.job.started > *last_error; });
    const bool has_its_jobs = observed.fabric && place_on_fabric(*observed.fabric, exposed, each);
    if (is_condition[i] && !has_its_jobs && each.jobs.empty())
      each.jobs = jobs_affected(exposed, each, assessment.time.uptime, assessment.time.uptime);
  }
  const Findings unmarked = assessment.findings;
  (void)state_.update([&](remediation::NodeState& state) {
    assessment.findings = unmarked;
    remediation::apply_marks(state, assessment);
    const bool drained = state.drain && state.drain->confirmed && config_.remediation.enforces();
    assessment.drain_reason = drained ? state.drain->reason : "";
  });
  std::ranges::stable_sort(assessment.findings, {}, [](auto& each) { return std::floor(each.first_seen.value_or(0)); });
  for (auto& check : assessment.checks) {
    check.verdict = check.ran ? Verdict::Ok : Verdict::Unknown;
    for (const auto& each : assessment.findings) {
      if (each.check == check.name) check.verdict = std::max(check.verdict, each.severity);
    }
  }
}

void Judge::judge(const Strings& names, const Observation& observed, const LeftoverQuery& leftovers,
                  const ActiveResults& active, Assessment& assessment) {
  const PassiveInput input{.observed = observed,
                           .config = config_,
                           .trends = trends_,
                           .leftovers = leftovers,
                           .active_ports = assessment.active_ports};
  for (const auto& check : checks::all_checks()) {
    if (!check.is_passive() || !has(names, check.name)) continue;
    auto [summary, findings, read_at, ran] = std::get<checks::Check::Passive>(check.function)(input);
    add_check(assessment, std::string(check.name), std::move(summary), std::move(findings), ran);
    if (read_at) assessment.checks.back().read_at = *read_at;
  }
  for (const auto& gpu : observed.gpus->gpus) {
    if (observed.gpus_are_current && gpu.reach == gpu::Reachability::Ok && gpu.id.pci)
      assessment.gpus.push_back(*gpu.id.pci);
  }
  for (auto [name, summary, findings, ran, measurements] : active) {
    std::ranges::move(measurements, std::back_inserter(assessment.measurements));
    std::erase_if(findings, [&](const Finding& each) { return find_by_id(assessment.findings, each.id); });
    add_check(assessment, name, summary, findings, ran);
  }
  finish(assessment, observed);
}

}  // namespace gpuward::node
