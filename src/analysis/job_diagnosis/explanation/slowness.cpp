#include <set>

#include "analysis/job_diagnosis/explanation/fabric.hpp"
#include "analysis/report_card/words.hpp"

namespace gpuward::why {
namespace {

using diagnosis::Pattern;
using diagnosis::RankRef;
using diagnosis::Slowness;
using report::percent_text;

// A fault that has closed still counts for this many seconds, since thermal slowdowns flicker.
constexpr double kRecent = 30;
// The same fault on more nodes than this points to the room or the fabric, and draining them would not help.
constexpr size_t kMaxEscalatedNodes = 2;

std::string slowdown_text(const Slowness& slow) {
  return (slow.is_upper_bound ? "up to " : "") + percent_text(slow.slowdown);
}

std::string summary_lead(const DiagnosisBuilder& builder, const Slowness& slow) {
  return fmt::format("{} {} {} slower{}", builder.title(), !builder.facts.job || builder.is_over() ? "was" : "has been",
                     slowdown_text(slow), builder.facts.job ? " for " + duration_text(slow.seconds) : "");
}

void set_cost(DiagnosisBuilder& builder, const Slowness& slow) {
  builder.out.slowdown = slow.slowdown;
  const int gpus = builder.facts.job ? builder.facts.job->gpus.value_or(builder.out.ranks) : builder.out.ranks;
  builder.out.lost_gpu_hours = gpus * slow.seconds / kHour * slow.slowdown / (1 + slow.slowdown);
  if (builder.facts.job) builder.out.since = Instant{builder.facts.now - slow.seconds};
}

void explain_imbalance(DiagnosisBuilder& builder, const Slowness& slow) {
  const bool is_stage = slow.pattern == Pattern::HeavyStage;
  const std::string what =
      is_stage ? fmt::format("the pipeline stage of {} has more work than the others", name_of(slow.ranks))
               : "the slowest rank keeps changing, as it does with uneven data";
  builder.conclude(
      "imbalance", Verdict::Warn, "application",
      fmt::format("{} {} about {} slower than if it were balanced: {}. {}", builder.title(),
                  !builder.facts.job || builder.is_over() ? "was" : "is", percent_text(slow.slowdown), what,
                  is_stage && slow.ranks.size() == 1 ? "Its GPU shows no fault, but has no peer to be compared with."
                                                     : "No GPU or node is at fault."));
  builder.advise(is_stage ? "move layers out of that stage"
                          : "give each rank's batch the same work, as by packing sequences by length");
}

bool lacks_cpu(const Slowness& slow) {
  if (slow.signal == Signal::ClockLoss || slow.signal == Signal::SmActive) return false;  // It is the GPU that is slow.
  return slow.cpu_wait_ratio >= std::max(0.1, (slow.peers_wait_ratio - slow.wait_ratio) / 2);
}

// The cause of a straggler that no finding explains, what the summary says of it, and the next step.
struct Unexplained {
  std::string cause;
  std::string text;
  std::string step;
};

Unexplained unexplained(const Slowness& slow) {
  if (lacks_cpu(slow)) {
    return {"cpu-starvation",
            fmt::format("short of CPU, waiting for one {} of the time", percent_text(slow.cpu_wait_ratio)),
            "give each task more CPUs, or use fewer data loader workers"};
  }
  if (slow.signal == Signal::ClockLoss) {
    return {"low-clock", "slowed by a low GPU clock",
            "look for a power cap or locked clocks on that node, with `nvidia-smi -q -d CLOCK,POWER,PERFORMANCE`"};
  }
  if (slow.signal == Signal::GpuIdle) {
    return {"slow-host", "late in giving work to the GPU",
            "see what that process does meanwhile, with `py-spy top`; start with its data loader and its logging"};
  }
  return {"unknown", slow.signal == Signal::LaunchLag ? "late in launching operations" : "slower than the others",
          "see whether that rank has work that the others lack; if it has none, requeue the job on other nodes"};
}

double recently(const DiagnosisBuilder& builder, const Slowness& slow) {
  return builder.facts.now - std::min(kRecent, slow.seconds);
}

const Finding* cause_of(const DiagnosisBuilder& builder, const Slowness& slow, const RankRef& who) {
  if (slow.signal == Signal::GpuIdle) return nullptr;  // A GPU that waits for work is not what is slow.
  return builder.find_event([&](const Finding& found) {
    return concerns(found, who) && overlaps(found, recently(builder, slow), INFINITY) &&
           (slow.pattern == Pattern::Straggler ? slows_work(found, builder.settings)
                                               : slows_transfers(found) && serves(found, who));
  });
}

// A pause storm makes healthy links look bad, so it comes first. Next comes a rank's own bad link.
std::optional<FabricCause> fabric_cause_of(const DiagnosisBuilder& builder, const Slowness& slow) {
  if (slow.pattern != Pattern::SlowTransfer) return std::nullopt;
  if (auto storm = find_pause_storm(builder, recently(builder, slow))) return storm;
  if (std::ranges::any_of(slow.ranks, [&](const RankRef& who) { return cause_of(builder, slow, who); }))
    return std::nullopt;
  const auto losses = find_packet_loss(builder, slow.ranks, recently(builder, slow));
  return losses ? losses : find_crossed_link(builder, Harm::Slows, recently(builder, slow));
}

// Adds the culprits and escalates their findings, unless too many nodes share the fault. Returns the first cause.
const Finding* add_culprits(DiagnosisBuilder& builder, const Slowness& slow) {
  const bool is_rank = slow.pattern == Pattern::Straggler;
  std::vector<const Finding*> causes;
  std::ranges::transform(slow.ranks, std::back_inserter(causes),
                         [&](const RankRef& who) { return cause_of(builder, slow, who); });
  const auto first = std::ranges::find_if(causes, [](const Finding* found) { return found != nullptr; });
  std::set<std::string> faulty;
  for (size_t i = 0; i < causes.size(); ++i) {
    // Of the ranks that share a slow transfer, those with a bad link are the culprits and the rest its victims.
    if (!is_rank && !causes[i] && first != causes.end()) continue;
    builder.add_culprit(slow.ranks[i], is_rank ? "slow" : "slow-transfer", causes[i],
                        is_rank && (i == 0 || !lacks_cpu(slow)) ? unexplained(slow).cause : "unknown");
    if (!causes[i]) continue;
    faulty.insert(causes[i]->node);
    builder.result.escalations.push_back(
        {causes[i]->node, {causes[i]->id, builder.facts.job ? builder.facts.job->id : ""}});
  }
  if (faulty.size() > kMaxEscalatedNodes) builder.result.escalations.clear();
  return first == causes.end() ? nullptr : *first;
}

std::string describe_slowness(const Slowness& slow, const Finding* cause, bool has_hardware) {
  const auto at_fault =
      cause ? std::ranges::find_if(slow.ranks, [&](const RankRef& who) { return concerns(*cause, who); })
            : slow.ranks.end();
  if (slow.pattern == Pattern::SlowTransfer) {
    if (cause && is_port_finding(*cause))
      return fmt::format("transfers are slow, and on {}, {}", port_text(*cause), cause->summary);
    return cause ? fmt::format("transfers are slow, and {} {}", cause->gpu ? name_of(*at_fault) : cause->node,
                               describe_fault(*cause))
                 : fmt::format("transfers{} are slow, and no node shows why",
                               slow.ranks.empty() ? "" : " of " + name_of(slow.ranks));
  }
  const bool is_one = slow.ranks.size() == 1;
  if (cause && is_one) return name_of(*at_fault) + " " + describe_fault(*cause);
  const std::string who = name_of(slow.ranks) + (is_one ? " is" : " are");
  if (cause) return fmt::format("{} slow, and {} {}", who, location_of(*cause), describe_fault(*cause));
  const Unexplained reason = unexplained(slow);
  return fmt::format("{} {}{}", who, reason.text,
                     has_hardware && reason.cause == "unknown" ? ", and the hardware shows no cause" : "");
}

Attribution attribute_to_fabric(DiagnosisBuilder& builder, const Slowness& slow, const FabricCause& cause) {
  blame_port(builder, cause, slow.ranks, "slow-transfer");
  return {cause.text, "hardware"};
}

Attribution attribute_to_pauses(DiagnosisBuilder& builder, const std::string& victims) {
  builder.advise("look for the congested or pausing switch port on the hub's fabric page; the paused nodes are victims",
                 "tell the operators, since the cause is in the network and not in the job");
  return {fmt::format("transfers are slow, as {}, and no agent shows the source", victims), "unknown"};
}

Attribution attribute_to_ranks(DiagnosisBuilder& builder, const Slowness& slow) {
  const bool is_rank = slow.pattern == Pattern::Straggler;
  const Finding* cause = add_culprits(builder, slow);
  const bool is_cpu = !cause && is_rank && lacks_cpu(slow);
  if (cause) {
    builder.advise_on(*cause);
  } else {
    builder.mark_culprits_suspect();
    if (!is_rank) {
      builder.advise("look at the links and switches between those nodes", "tell the operators which nodes those are");
    } else {
      builder.advise(builder.is_over() && slow.signal == Signal::GpuIdle
                         ? "look at that rank's data loader and its logging"
                         : unexplained(slow).step);
    }
  }
  return {describe_slowness(slow, cause, builder.facts.job.has_value()), cause    ? "hardware"
                                                                         : is_cpu ? "application"
                                                                                  : "unknown"};
}

void explain_straggler(DiagnosisBuilder& builder, const Slowness& slow) {
  const bool is_rank = slow.pattern == Pattern::Straggler;
  const auto fabric = fabric_cause_of(builder, slow);
  const bool is_unexplained =
      !is_rank && std::ranges::none_of(slow.ranks, [&](const RankRef& who) { return cause_of(builder, slow, who); });
  const std::string victims = is_unexplained ? victims_text(builder, recently(builder, slow)) : "";
  const Attribution attribution = fabric             ? attribute_to_fabric(builder, slow, *fabric)
                                  : !victims.empty() ? attribute_to_pauses(builder, victims)
                                                     : attribute_to_ranks(builder, slow);
  builder.conclude("straggler", Verdict::Warn, attribution.blame,
                   fmt::format("{}: {}.", summary_lead(builder, slow), attribution.text));
  if (!builder.facts.job) return;
  builder
      .raise(is_rank ? Rule::JobStraggler : Rule::JobSlowTransfer,
             fmt::format("{} slower: {}", slowdown_text(slow), attribution.text))
      .with(evidence::kSlowdown, slow.slowdown)
      .with(evidence::kLostGpuHours, builder.out.lost_gpu_hours.value_or(0));
}

void add_evidence(DiagnosisBuilder& builder, const Slowness& slow) {
  const std::string subject =
      slow.ranks.size() == 1 || slow.signal ? fmt::format("rank {}", slow.ranks[0].rank) : "job";
  std::string text = slow.detail;
  if (!slow.signal && (slow.pattern == Pattern::Straggler || slow.pattern == Pattern::HeavyStage)) {
    const bool is_one = slow.ranks.size() == 1;
    text = fmt::format("the other ranks spend {} of their time waiting for {} {}", percent_text(slow.peers_wait_ratio),
                       is_one ? "it; it waits" : name_of(slow.ranks) + "; they wait", percent_text(slow.wait_ratio));
  }
  if (!text.empty()) builder.add_event(builder.ago(slow.seconds), subject, text, Verdict::Warn);
}

// A fault must have begun at about the same time as the slowdown to be taken for its cause.
bool coincides(const DiagnosisBuilder& builder, const Finding& found, double since) {
  const double margin = 2 * std::max(builder.settings.slow_s, builder.facts.analysis.step_s.value_or(0));
  return std::abs(found.first_seen.value_or(0) - since) <= margin &&
         overlaps(found, builder.facts.now - margin, INFINITY);
}

// Adds the faults of the job's GPUs and links as culprits, and describes them. Only their timing ties them to the
// slowdown, so they are not escalated.
std::optional<std::string> add_coinciding_faults(DiagnosisBuilder& builder, double since) {
  const auto fits = [&](const Finding& found) {
    return !found.jobs.empty() && found.gpu && (slows_work(found, builder.settings) || slows_transfers(found)) &&
           coincides(builder, found, since);
  };
  if (const Finding* first = builder.find_event(fits)) {
    const auto state_of = [&](const Finding& found) {
      return slows_work(found, builder.settings) ? "slow" : "slow-transfer";
    };
    builder.add_culprit(*first, state_of(*first));
    for (const Finding& found : builder.facts.events) {
      if (&found != first && found.rule == first->rule && fits(found)) builder.add_culprit(found, state_of(found));
    }
    builder.advise_on(*first);
    const size_t others = builder.out.culprits.size() - 1;
    return fmt::format("{} {}{}", location_of(*first), describe_fault(*first),
                       others > 0 ? fmt::format(", like {}", counted(others, "other GPU")) : "");
  }
  auto fabric = find_fabric_cause(builder, since);
  if (!fabric) fabric = find_crossed_link(builder, Harm::Slows, since);
  if (!fabric || !coincides(builder, *fabric->found, since)) return std::nullopt;
  blame_port(builder, *fabric, {}, "slow-transfer");
  return fabric->text;
}

}  // namespace

bool explain_slowness(DiagnosisBuilder& builder) {
  const auto& all = builder.facts.analysis.slowness;
  if (all.empty() || all[0].pattern == Pattern::Slowdown) return false;
  Slowness slow = all[0];
  // A slow GPU that has no peer in its stage looks like a heavy stage, until its own finding tells the two apart.
  if (slow.pattern == Pattern::HeavyStage) {
    Slowness straggler = slow;
    straggler.pattern = Pattern::Straggler;
    std::erase_if(straggler.ranks, [&](const RankRef& who) {
      return !cause_of(builder, {.pattern = Pattern::Straggler, .seconds = slow.seconds}, who);
    });
    if (!straggler.ranks.empty()) slow = std::move(straggler);
  }
  set_cost(builder, slow);
  is_imbalance(slow) ? explain_imbalance(builder, slow) : explain_straggler(builder, slow);
  for (const Slowness& each : all) add_evidence(builder, each);
  return true;
}

bool explain_past_slowness(DiagnosisBuilder& builder) {
  const auto cost = [](const Finding& found) { return found.get(evidence::kLostGpuHours).value_or(0); };
  const Finding* worst = nullptr;
  double lost = 0;
  for (const auto& found : builder.facts.history) {
    if (found.rule != Rule::JobStraggler && found.rule != Rule::JobSlowTransfer) continue;
    lost += cost(found);
    if (!worst || cost(found) > cost(*worst)) worst = &found;
  }
  if (!worst || !builder.is_over()) return false;
  diagnosis::Diagnosis& out = builder.out;
  const auto text = [&](evidence::Field<std::string> field) { return worst->get(field).value_or("unknown"); };
  const double since = worst->first_seen.value_or(0);
  builder.conclude("straggler", Verdict::Warn, text(evidence::kBlame),
                   fmt::format("{} had a period of {} in which it was {}.", builder.title(),
                               duration_text(worst->last_seen.value_or(since) - since), worst->summary));
  out.since = Instant{since};
  out.slowdown = worst->get(evidence::kSlowdown);
  out.lost_gpu_hours = lost;
  if (worst->node.empty() && !worst->has(evidence::kSwitchPort)) return true;
  out.culprits.push_back({.rank = worst->get(evidence::kRank),
                          .node = worst->node,
                          .gpu = worst->gpu,
                          .state = text(evidence::kRankState),
                          .cause = text(evidence::kCause),
                          .port = worst->get(evidence::kPort).value_or(""),
                          .switch_port = worst->get(evidence::kSwitchPort).value_or("")});
  builder.advise(worst->node.empty()
                     ? "check that link with `gpuward fabric scan --fleet`"
                     : fmt::format("check the node's history with `gpuward why --node {}`", worst->node),
                 "do not judge the job's speed by this run");
  return true;
}

// Explains steps that have become longer while no rank stands out.
bool explain_slowdown(DiagnosisBuilder& builder) {
  const auto& all = builder.facts.analysis.slowness;
  if (all.empty() || all[0].pattern != diagnosis::Pattern::Slowdown) return false;
  const diagnosis::Slowness& slow = all[0];
  set_cost(builder, slow);
  const std::string lead = summary_lead(builder, slow);
  const double since = builder.facts.now - slow.seconds;
  builder.add_event(since, "job", slow.detail, Verdict::Warn);
  // Timing would have shown a rank or a link that is at fault.
  if (const auto cause = builder.facts.analysis.is_timed ? std::nullopt : add_coinciding_faults(builder, since)) {
    builder.conclude("straggler", Verdict::Warn, "hardware", fmt::format("{}, probably because {}.", lead, *cause));
    return true;
  }
  builder.conclude("slowdown", Verdict::Warn, "unknown", lead + ", and nothing singles out a rank, a GPU or a link.");
  builder.advise("see what changed at that time for all ranks: the data, sequence length, storage or network load");
  return true;
}

}  // namespace gpuward::why
