#include "apps/cli/cluster_text.hpp"

#include "analysis/report_card/words.hpp"
#include "base/time_zone.hpp"
#include "services/node_monitor/render.hpp"

namespace gpuward::cli {
namespace {

constexpr size_t kJobNameWidth = 20;

std::string ago(Instant time, Instant now) { return duration_text(std::max(0.0, now.seconds - time.seconds)); }

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

std::string agent_settings_text(const std::string& mode, const std::string& version, const Strings& ignored_rules) {
  return fmt::format("{} mode, version {}{}", mode.empty() ? "unknown" : mode, version,
                     ignored_rules.empty() ? "" : ", ignoring " + join(ignored_rules, ", "));
}

std::string group_names(const protocol::AgentGroup& group) {
  constexpr int kNamed = 4;
  if (group.nodes <= kNamed) return join(group.names, ", ");
  const auto shown = std::span(group.names).first(std::min<size_t>(kNamed - 1, group.names.size()));
  return fmt::format("{} and {} more", join(shown, ", "), static_cast<size_t>(group.nodes) - shown.size());
}

}  // namespace

Verdict verdict_of(const protocol::Status& status) {
  return status.critical > 0                                               ? Verdict::Critical
         : status.warn + status.drained > 0                                ? Verdict::Warn
         : status.silent > 0 || !status.problems.empty() || status.ok == 0 ? Verdict::Unknown
                                                                           : Verdict::Ok;
}

std::string summary_of(const protocol::Status& status, Style style) {
  const Verdict verdict = verdict_of(status);
  Strings parts{fmt::format("{} ok", status.ok)};
  for (const auto& [count, what] :
       {std::pair(status.warn, "with warnings"), {status.critical, "critical"}, {status.unknown, "unknown"}}) {
    if (count > 0) parts.push_back(fmt::format("{} {}", count, what));
  }
  std::string text = fmt::format("{}: {} has {}: {}; {} out of service.\n", style.paint(verdict, upper(name(verdict))),
                                 status.cluster.empty() ? "the cluster" : printable(status.cluster),
                                 counted(static_cast<size_t>(status.nodes), "node"), join(parts, ", "), status.drained);
  text += fmt::format("{} of {} {} allocated to {}{}.\n", status.allocated_gpus,
                      counted(static_cast<size_t>(status.gpus), "GPU"), status.gpus == 1 ? "is" : "are",
                      counted(static_cast<size_t>(status.running_jobs), "job"),
                      status.utilization ? fmt::format(", and {} busy", report::percent_text(status.utilization)) : "");
  for (const auto& problem : status.problems) text += wrapped("The hub has a problem with ", problem);
  return text;
}

std::string node_text(const protocol::NodeView& node, Instant now, Style style) {
  Findings findings = node.drain ? node.drain->evidence : Findings{};
  for (const auto& found : node.findings) {
    const auto known = std::ranges::find(findings, found.id, &Finding::id);
    (known == findings.end() ? findings.emplace_back() : *known) = found;
  }
  Strings facts{node.agent == "none"     ? "no agent"
                : node.agent == "silent" ? "agent silent for " + ago(*node.last_seen, now)
                                         : node.verdict};
  if (!node.slurm_state.empty()) facts.push_back("scheduler state " + node.slurm_state);
  if (node.suspected_in > 0)
    facts.push_back("suspected of disrupting " + counted(static_cast<size_t>(node.suspected_in), "job"));
  if (node.dropped_samples + node.dropped_events > 0)
    facts.push_back(
        fmt::format("its spool has dropped {} values and {} events", node.dropped_samples, node.dropped_events));
  std::string text = printable(fmt::format("{}: {}", node.name, join(facts, ", "))) + "\n";
  if (const auto& drain = node.drain) {
    text += fmt::format("  Out of service{}, by {}: \"{}\"\n", drain->since ? " for " + ago(*drain->since, now) : "",
                        drain->ours ? "gpuward" : "someone else", printable(drain->reason));
  }
  const bool has_fault = std::ranges::any_of(
      node.findings, [](const Finding& found) { return found.severity == Verdict::Critical && !found.acknowledged; });
  if (has_fault && !node.drain && node.mode == "observe")
    text += "  Still in service, because it is in observe mode.\n";
  return text + node::finding_lines(findings, style);
}

std::string agents_text(const protocol::Status& status) {
  if (status.agents.empty()) return "";
  const auto settings_of = [](const auto& group) {
    return agent_settings_text(group.mode, group.version, group.ignored_rules);
  };
  if (status.agents.size() == 1)
    return wrapped("", fmt::format("Every agent is in {}.", settings_of(status.agents[0])));
  Table groups;
  for (const auto& group : status.agents) groups.push_back({group_names(group), settings_of(group)});
  return "The agents differ:\n" + gpuward::to_text(groups);
}

std::string node_agent_text(const protocol::NodeView& node) {
  if (node.version.empty()) return "";
  return wrapped("  ",
                 fmt::format("Its agent is in {}.", agent_settings_text(node.mode, node.version, node.ignored_rules)));
}

std::string temperature_text(std::optional<double> celsius) {
  return celsius ? fmt::format("{:.0f} C", *celsius) : "-";
}

Strings gpu_header() { return {"GPU", "Health", "Busy", "Memory", "Temp", "Power", "Job", "User", "Model"}; }

Strings gpu_row(const protocol::GpuSummary& gpu, std::span<const protocol::JobView> jobs) {
  Strings ids, users;
  for (const auto& id : gpu.jobs) {
    const auto known = std::ranges::find(jobs, id, [](const protocol::JobView& view) { return view.job.id; });
    ids.push_back(known == jobs.end() ? id : known->job.display_id());
    if (known != jobs.end() && !has(users, known->job.user)) users.push_back(known->job.user);
  }
  const bool has_memory = gpu.memory_used_mib && gpu.memory_total_mib;
  return {
      gpu.index ? std::to_string(*gpu.index) : "?",
      gpu.verdict,
      report::percent_text(gpu.utilization),
      has_memory ? fmt::format("{:.1f}/{:.0f} GiB", *gpu.memory_used_mib / 1024, *gpu.memory_total_mib / 1024) : "-",
      temperature_text(gpu.temperature_c),
      report::watts_text(gpu.power_w),
      or_dash(join(ids, ",")),
      or_dash(join(users, ",")),
      gpu.model};
}

Table job_table(std::span<const protocol::JobView> jobs, double now) {
  Zone zone;
  Table table{{"Job", "User", "Name", "State", "Started", "Time", "GPUs", "Busy", "Verdict"}};
  for (const auto& [job, verdict, headline, utilization] : jobs) {
    std::string started = zone.iso_text(static_cast<int64_t>(job.start.seconds)).substr(0, 16);
    std::ranges::replace(started, 'T', ' ');
    table.push_back({job.display_id() + (job.attempt > 0 ? fmt::format(" (attempt {})", job.attempt) : ""),
                     or_dash(job.user), or_dash(printable(job.name, kJobNameWidth)), job.state, started,
                     ago(job.start, job.end.value_or(Instant{now})), job.gpus ? std::to_string(*job.gpus) : "-",
                     report::percent_text(utilization), or_dash(verdict)});
  }
  return table;
}

Table without_columns(Table table, const Strings& headers) {
  for (const auto& header : headers) {
    const auto column = std::ranges::find(table.at(0), header) - table[0].begin();
    for (auto& row : table) {
      if (column < std::ssize(row)) row.erase(row.begin() + column);
    }
  }
  return table;
}

std::string jobs_text(std::span<const protocol::JobView> jobs, const Table& table, std::optional<size_t> columns,
                      Style style) {
  constexpr size_t kVerdictWidth = 8;
  const std::string aligned = gpuward::to_text(table);
  const auto rows = lines(aligned);
  std::string text = fmt::format("{}\n", rows.at(0));
  for (size_t i = 0; i < jobs.size(); ++i) {
    const std::string shown = printable(table.at(i + 1).back());
    const std::string_view row = rows.at(i + 1);
    const auto verdict = from_name<Verdict>(kVerdictNames, shown);
    text += row.substr(0, row.size() - std::min(row.size(), shown.size()));
    text += verdict ? style.paint(*verdict, shown) : shown;
    const std::string headline = printable(jobs[i].headline, 1000);
    const std::string gap(kVerdictWidth + 2 - std::min(kVerdictWidth, shown.size()), ' ');
    const bool fits = !columns || row.size() + gap.size() + headline.size() <= *columns;
    text += headline.empty() ? "\n" : fits ? gap + headline + "\n" : "\n" + wrapped("      ", headline);
  }
  return text;
}

}  // namespace gpuward::cli
