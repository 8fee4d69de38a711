#include "remediation/policy.hpp"

#include "remediation/faults.hpp"

namespace gpuward::remediation {
namespace {

constexpr std::string_view kReasonPrefix = "gpuward: ";
constexpr double kSameFaultWindow = 3 * kDay;
constexpr double kHistoryWindow = 7 * kDay;

std::string hardware_of(const GpuId& gpu) { return gpu.serial.empty() ? gpu.uuid : gpu.serial; }

// Why the node is a repeat offender, counting the drain to come. A GPU that has been replaced takes its past along.
std::optional<std::string> repeat_offence(const Finding& cause, const NodeState& state, const Settings& settings,
                                          double now) {
  int same = 1;
  int all = 1;
  for (const auto& past : state.history) {
    const bool replaced = !past.gpu.empty() && std::ranges::count(state.gpus, past.gpu, hardware_of) == 0;
    if (replaced) continue;
    all += now - past.time <= kHistoryWindow;
    same += now - past.time <= kSameFaultWindow && past.finding_id == cause.id;
  }
  if (same >= settings.hold_after_same_fault) return fmt::format("{} times in 3 days", same);
  if (all >= settings.hold_after_drains) return fmt::format("{} drains in 7 days", all);
  return std::nullopt;
}

std::optional<std::string> cause_obstacle(const Cause& cause, const NodeState& state, const Assessment& assessment) {
  const Finding& finding = cause.finding;
  const std::string_view rule = info(finding.rule).id;
  const double since = cause.rebooted ? 0 : cause.found;

  // A GPU that has left the bus altogether raises no finding unless gpu.count is set.
  const bool absent = finding.gpu && finding.gpu->pci && std::ranges::count(assessment.gpus, *finding.gpu->pci) == 0;
  if (absent && finding.rule != Rule::GpuCount) return fmt::format("{} must be back and answer", label(*finding.gpu));
  if (info(finding.rule).lifetime == Lifetime::Event) {
    const bool open = std::ranges::any_of(state.faults, [&](const Fault& fault) {
      return fault.finding.id == finding.id && fault.finding.severity == Verdict::Critical;
    });
    if (!open)
      return finding.gpu && !assessment.settles("gpu", since) ? std::optional("the GPUs must be read again")
                                                              : std::nullopt;
    return fmt::format("{} needs {}", rule,
                       finding.action == Action::ResetGpu ? "a GPU reset or a reboot" : "a reboot");
  }
  if (info(finding.rule).lifetime == Lifetime::Intermittent && !cause.rebooted) {
    return fmt::format("{} cannot be tested on an idle node, so it needs a reboot", rule);
  }
  if (!assessment.settles(finding.check, since)) return fmt::format("the {} check must run and pass", finding.check);
  const Finding unread = unknown(finding.subject, "");
  if (find_by_id(assessment.findings, unread.id) || find_by_id(assessment.findings, unread.id + "/rate"))
    return fmt::format("{} must be readable", finding.subject);
  if (find_by_id(assessment.findings, finding.id)) return fmt::format("{} must clear", rule);
  return std::nullopt;
}

bool is_ours(const Drain& drain, const slurm::NodeStatus& node) {
  const auto reason = node.written_reason();
  const bool from_our_hook = drain.hook_failed && (reason == "Prolog error" || reason == "Epilog error");
  return node.is_drained() && (reason == drain.reason || from_our_hook);
}

bool is_judged_drain(const slurm::NodeStatus& node) {
  std::string_view reason = node.reason;
  if (!node.is_drained() || !take(reason, kReasonPrefix)) return false;
  const auto id = take_word(reason);
  const auto rule = find_rule(id.substr(0, id.find(';')));
  return !rule || info(*rule).certainty == Certainty::Judged;
}

}  // namespace

Findings actionable(const Assessment& assessment, const NodeState& state) {
  Findings faults;
  for (const auto& finding : assessment.findings) {
    if (finding.severity == Verdict::Critical && !is_marked(state, kAcknowledged, finding)) faults.push_back(finding);
  }
  // An event such as an Xid is the cause, and a condition found with it is usually its effect.
  std::ranges::stable_sort(faults, {}, [](const Finding& fault) {
    return std::pair(!is_definite(fault), info(fault.rule).lifetime != Lifetime::Event);
  });
  return faults;
}

std::string drain_reason(const Finding& cause) {
  std::string reason = fmt::format("{}{}", kReasonPrefix, info(cause.rule).id);
  if (const std::string part = part_label(cause); !part.empty()) reason += " " + part;
  if (const auto code = cause.get<int64_t>("code")) {
    reason += fmt::format(" ({} {})", cause.rule == Rule::Sxid ? "SXid" : "Xid", *code);
  }
  return as_reason(std::move(reason));
}

// Slurm rewrites quotes.
std::string as_reason(std::string text) {
  text = printable(text, 200);
  std::erase_if(text, [](char c) { return c == '"' || c == '\'' || c == '`' || c == '\\'; });
  return std::string(trim(text));
}

Drain plan_drain(std::span<const Finding> faults, const NodeState& state, const Settings& settings, Moment now) {
  Drain drain{drain_reason(faults.front())};
  for (const auto& fault : faults) drain.causes.push_back({fault, now.uptime});
  if (const auto offence = repeat_offence(faults.front(), state, settings, now.wall)) {
    drain.held = true;
    drain.reason += "; held, " + *offence;
  }
  return drain;
}

void add_to_history(NodeState& state, const Finding& cause, double wall_time) {
  std::erase_if(state.history, [&](const PastDrain& past) { return wall_time - past.time > kHistoryWindow; });
  state.history.push_back({wall_time, cause.id, cause.gpu ? hardware_of(*cause.gpu) : ""});
}

std::optional<std::string> resume_obstacle(const Drain& drain, const NodeState& state, const Assessment& assessment) {
  if (drain.held)
    return drain.repairs.empty() ? "it is a repeat offender, held for a person" : "it is held for a person";
  if (drain.is_unverified()) return "the deep checks must pass after the " + drain.repairs.back();
  for (const auto& cause : drain.causes) {
    if (auto obstacle = cause_obstacle(cause, state, assessment)) return obstacle;
  }
  for (const auto& finding : assessment.findings) {
    const bool registering = finding.rule == Rule::GpuFabric && finding.evidence.contains("state");
    const bool blocks = finding.severity == Verdict::Critical || finding.rule == Rule::RowRemapPending || registering;
    if (blocks && !finding.acknowledged) return fmt::format("{} must clear", info(finding.rule).id);
  }
  for (const auto& check : assessment.checks) {
    if (!check.conclusive && (check.name == "gpu" || check.name == "kernel")) {
      return fmt::format("the {} check must run and pass", check.name);
    }
  }
  return std::nullopt;
}

Step next_step(const std::optional<Drain>& drain, std::span<const Finding> faults, const slurm::NodeStatus& node,
               bool repaired) {
  if (drain && is_ours(*drain, node)) {
    if (node.written_reason() != drain->reason) return Step::Relabel;
    if (!drain->confirmed) {
      const bool definite = is_definite(drain->causes.at(0).finding) || std::ranges::any_of(faults, is_definite);
      return definite ? Step::Confirm : Step::Recount;
    }
    return repaired && faults.empty() && !node.awaits_reboot() ? Step::Resume : Step::Stay;
  }
  if (node.is_out_of_service()) {
    // A person who writes their own reason over ours takes the drain over, and their resume will count as one of ours.
    if (drain && faults.empty() && (repaired || !drain->confirmed)) return Step::Forget;
    return Step::LeaveAlone;
  }
  if (drain && drain->confirmed) return Step::Acknowledge;
  if (faults.empty()) return drain ? Step::Forget : Step::Nothing;
  return is_definite(faults.front()) ? Step::Drain : Step::AskBreaker;
}

bool is_our_reason(std::string_view reason) { return reason.starts_with(kReasonPrefix); }

BreakerCount count_breaker(std::span<const slurm::NodeStatus> nodes, std::string_view self, const Settings& settings) {
  const auto share = static_cast<size_t>(settings.breaker_ratio * static_cast<double>(nodes.size()) + 1e-9);
  BreakerCount count{.limit = std::max(share, static_cast<size_t>(settings.breaker_min_nodes))};
  const auto own =
      std::ranges::find_if(nodes, [&](const auto& node) { return node.name == self && is_judged_drain(node); });
  for (const auto& node : nodes) {
    if (!is_judged_drain(node)) continue;
    ++count.drained;
    count.ahead += own == nodes.end() || std::tie(node.since, node.name) < std::tie(own->since, own->name);
  }
  return count;
}

}  // namespace gpuward::remediation
