#include "analysis/job_diagnosis/explanation/explain.hpp"

#include "analysis/job_diagnosis/explanation/builder.hpp"
#include "analysis/report_card/words.hpp"
#include "model/privacy.hpp"

namespace gpuward::why {
namespace {

constexpr size_t kMaxEvents = 20;
constexpr size_t kMaxHistory = 6;
constexpr size_t kMaxOfInterest = 4096;

// Explains a job's output or stacks that show nothing wrong, when no dump or trace came with them.
bool explain_quiet_files(DiagnosisBuilder& builder) {
  const auto& [output, sampled] = builder.facts.inspected;
  if (builder.facts.job || builder.facts.analysis.ranks > 0 || (!output && !sampled)) return false;
  if (sampled) {
    builder.conclude("unknown", Verdict::Unknown, "unknown",
                     fmt::format("The stacks single out no rank: {}.", sampled->analysis.summary));
    if (sampled->analysis.ranks_wait_in_collective)
      builder.advise("if the job was hung, look for a rank that has no dump, and at the links between its nodes");
  } else if (output->outcome.is_recognised) {
    builder.conclude("healthy", Verdict::Ok, "none", "The job's output shows no failure.");
  } else {
    builder.conclude("unknown", Verdict::Unknown, "unknown",
                     "No error was found, but the text was not recognised as a job's output, so it proves nothing.");
  }
  return true;
}

// The first that applies is the job's verdict.
bool explain_silent_mismatch(DiagnosisBuilder& builder) {
  const auto& mismatch = builder.facts.analysis.silent_mismatch;
  if (!mismatch) return false;
  for (const auto& who : mismatch->ranks) builder.add_culprit(who, "mismatch", nullptr, "application");
  builder.conclude("fault", Verdict::Warn, "application",
                   fmt::format("{} may have computed wrong results: {} {}, and NCCL went on without an error.",
                               builder.title(), name_of(mismatch->ranks), mismatch->detail));
  builder.advise("find the branch or the shape that makes that rank call something else");
  return true;
}

constexpr bool (*kExplanations[])(DiagnosisBuilder&) = {
    explain_logged_failure, explain_failure,        explain_lost_ranks,      explain_stall,
    explain_fatal_fault,    explain_stuck_stacks,   explain_silent_mismatch, explain_past_slowness,
    explain_slowness,       explain_from_telemetry, explain_minor_problem,   explain_quiet_files};

void explain_no_problem(DiagnosisBuilder& builder) {
  const JobFacts& facts = builder.facts;
  const diagnosis::Analysis& analysis = facts.analysis;
  const auto conclude = [&](bool is_known, std::string summary) {
    builder.conclude(is_known ? "healthy" : "unknown", is_known ? Verdict::Ok : Verdict::Unknown,
                     is_known ? "none" : "unknown", std::move(summary));
  };
  const auto say = [&](bool is_known, const std::string& what) { conclude(is_known, builder.title() + " " + what); };
  const std::string ranks = counted(static_cast<size_t>(analysis.ranks), "rank");
  if (!facts.job && analysis.inconclusive) {
    conclude(false, "The files do not show whether the job hung. " + *analysis.inconclusive);
  } else if (!facts.job) {
    say(true, fmt::format("shows no {} among its {}.", analysis.is_timed ? "straggler" : "hang", ranks));
  } else if (builder.is_over()) {
    const bool has_evidence = facts.job->state == "COMPLETED" ? !facts.lacks_samples : facts.utilization.has_value();
    const char* const evidence = analysis.ranks > 0    ? "and no rank slowed it down"
                                 : facts.lacks_samples ? "and there is no telemetry to judge it by"
                                                       : "and its telemetry shows no hang or fault";
    conclude(analysis.ranks > 0 || has_evidence, fmt::format("{}, {}.", outcome_of(builder), evidence));
  } else if (!facts.unwatched.empty() && facts.unwatched.size() == facts.job->nodes.size()) {
    say(false, "cannot be judged: no agent is reporting from its nodes.");
  } else if (analysis.killed > 0) {
    say(false, fmt::format("has lost {} of its {}, and no other waits for {} yet.", analysis.killed, ranks,
                           analysis.killed == 1 ? "it" : "them"));
  } else if (analysis.ranks == 0 && analysis.expected > 0) {
    say(false, "has no rank running: all have exited, and its script has not.");
  } else if (analysis.ranks > 0) {
    say(analysis.ranks >= analysis.expected,
        fmt::format("is healthy{}: none of its {} slows down the others.{}",
                    analysis.ranks >= analysis.expected ? "" : " as far as is known", ranks,
                    analysis.is_timed || analysis.has_step_baseline ? "" : " Their speed has not been judged yet."));
  } else {
    const bool is_alone = facts.job->gpus.value_or(2) <= 1;
    say(is_alone, is_alone ? "shows no fault."
                           : "shows no fault in its telemetry, but a slow or stalled rank would not show there.");
  }
}

void add_hardware(DiagnosisBuilder& builder) {
  const auto is_cause = [&](const Finding& found) {
    return std::ranges::any_of(builder.out.culprits, [&](const diagnosis::Culprit& culprit) {
      return culprit.node == found.node &&
             (culprit.cause == info(found.rule).id || (!culprit.port.empty() && culprit.port == found.subject));
    });
  };
  // Findings that did not affect the job were loaded only as possible causes.
  Findings events;
  std::ranges::copy_if(builder.facts.events, std::back_inserter(events),
                       [&](const Finding& found) { return happened_to(found, *builder.facts.job) || is_cause(found); });
  std::ranges::stable_sort(events, {}, [&](const Finding& found) {
    return std::pair(!is_cause(found), found.severity != Verdict::Critical);
  });
  if (events.size() > kMaxEvents)
    builder.out.notes.push_back(fmt::format("{} more findings of its nodes are left out.", events.size() - kMaxEvents));
  events.resize(std::min(events.size(), kMaxEvents));
  for (const auto& event : events) {
    const Finding& found = builder.out.findings.emplace_back(as_seen_by(*builder.facts.job, event));
    builder.add_event(time_in_job(event, *builder.facts.job), location_of(found), found.summary, found.severity);
  }
  for (const auto& symptom : builder.facts.symptoms) {
    builder.out.findings.push_back(symptom);
    if (symptom.first_seen)
      builder.add_event(symptom.first_seen, symptom.gpu ? location_of(symptom) : "job", symptom.summary,
                        symptom.severity);
  }
  builder.out.timeline.insert(builder.out.timeline.end(), builder.facts.actions.begin(), builder.facts.actions.end());
}

void add_history(DiagnosisBuilder& builder) {
  size_t listed = 0;
  for (const auto& found : builder.facts.history) {
    const Finding* current = find_by_id(builder.result.raised, found.id);
    const double end = found.closed_at.value_or(builder.facts.now);
    const bool is_in_summary = (current && !found.closed_at) || (builder.out.kind != "straggler" && builder.out.since &&
                                                                 end > builder.out.since->seconds);
    if (is_in_summary || (builder.is_over() && found.first_seen >= builder.facts.now - 1) || listed++ >= kMaxHistory)
      continue;
    const std::string length = duration_text(found.last_seen.value_or(end) - found.first_seen.value_or(end));
    const bool is_pause = found.rule == Rule::JobStall || found.rule == Rule::JobHang;
    builder.add_event(
        found.first_seen, "job",
        fmt::format("{}for {}{} {}", is_pause ? "stalled " : "", length, is_pause ? ":" : ",", found.summary),
        found.rule == Rule::JobStall ? Verdict::Ok : Verdict::Warn);
  }
}

void add_limits(DiagnosisBuilder& builder) {
  const JobFacts& facts = builder.facts;
  Strings& notes = builder.out.notes;
  notes.insert(notes.end(), facts.analysis.notes.begin(), facts.analysis.notes.end());
  if (!facts.job) return;
  const std::string lead = facts.analysis.ranks > 0 ? "" : "Not instrumented: ";
  for (const auto& absence : facts.absences) notes.push_back(lead + absence);
  // The plugin would add nothing to a line of code.
  const bool has_line = std::ranges::any_of(builder.out.culprits, [](const auto& each) { return !each.where.empty(); });
  if (!has_line && facts.analysis.ranks == 0 && facts.analysis.expected == 0 && facts.absences.empty() &&
      facts.job->gpus.value_or(2) > 1) {
    notes.push_back(facts.has_nccl_samples ? "Its ranks' reports did not reach the hub, so only their totals are known."
                                           : lead + "no process with the NCCL plugin has been seen.");
  }
  if (facts.job->attempt > 0) {
    notes.push_back(fmt::format("It was requeued; `gpuward why {} --attempt {}` explains the run before this one.",
                                facts.job->display_id(), facts.job->attempt - 1));
  }
  if (!facts.unwatched.empty())
    notes.push_back(fmt::format("No agent has reported from {}.", report::listed(facts.unwatched)));
}

}  // namespace

Explanation explain(const JobFacts& facts, const diagnosis::Settings& settings) {
  DiagnosisBuilder builder(facts, settings);
  // RAS stands in for the plugin, once it has shown the same stall for long enough.
  if (const StackSummary* sampled = facts.analysis.stall ? nullptr : stalled_stacks(builder);
      sampled && sampled->ras_stall) {
    JobFacts with_stall = facts;
    with_stall.analysis.stall = sampled->ras_stall;
    with_stall.analysis.stall->seconds = facts.now - *sampled->still_since;
    // The job's own process gave the answer, so it is no evidence against a node.
    diagnosis::Diagnosis result = explain(with_stall, settings).diagnosis;
    std::erase_if(result.findings, [](const Finding& found) { return found.has(evidence::kBlame); });
    return {.diagnosis = std::move(result)};
  }
  if (facts.job && !facts.job->end && (facts.job->state == "SUSPENDED" || facts.job->state == "STOPPED")) {
    builder.conclude("unknown", Verdict::Unknown, "none", builder.title() + " is suspended by Slurm.");
  } else if (std::ranges::none_of(kExplanations, [&](auto attempt) { return attempt(builder); })) {
    explain_no_problem(builder);
  }
  diagnosis::Diagnosis& out = builder.out;
  out.findings = builder.result.raised;
  if (facts.job) {
    add_hardware(builder);
    add_history(builder);
    std::ranges::stable_sort(out.timeline, {}, &diagnosis::Event::time);
  }
  // What followed the job's end, such as a drain, stays after it.
  const auto end = std::ranges::find_if(out.timeline, [&](const diagnosis::Event& event) {
    return builder.is_over() && event.time && event.time->seconds > facts.now;
  });
  std::vector<diagnosis::Event> later(end, out.timeline.end());
  out.timeline.erase(end, out.timeline.end());
  add_failure(builder);
  if (builder.is_over() && !facts.is_one_run)
    builder.add_event(facts.now, "job", facts.job->state == "ENDED" ? "ended" : "ended: " + facts.job->state,
                      has_failed(*facts.job) ? Verdict::Critical : Verdict::Ok);
  out.timeline.insert(out.timeline.end(), later.begin(), later.end());
  add_stacks(builder);
  add_limits(builder);
  return std::move(builder.result);
}

std::vector<diagnosis::RankRef> ranks_of_interest(const diagnosis::Analysis& analysis) {
  std::vector<diagnosis::RankRef> all;
  const auto add = [&](const std::vector<diagnosis::RankRef>& ranks) {
    all.insert(all.end(), ranks.begin(),
               ranks.begin() + std::min<ptrdiff_t>(std::ssize(ranks), kMaxOfInterest - all.size()));
  };
  if (analysis.stall) {
    for (const auto& root : analysis.stall->roots) add(root.ranks);
  }
  for (const auto& slow : analysis.slowness) {
    if (!is_imbalance(slow)) add(slow.ranks);
  }
  return all;
}

diagnosis::WaitMap to_wait_map(const diagnosis::Waits& waits, std::optional<double> now) {
  diagnosis::WaitMap map{.step_s = waits.step_s};
  if (now && !waits.rows.empty()) map.start = Instant{*now - waits.ago_s};
  for (const auto& [who, percent] : waits.rows) map.rows.push_back({who.rank, who.node, who.gpu.index, percent});
  return map;
}

}  // namespace gpuward::why
