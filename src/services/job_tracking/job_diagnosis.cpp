#include "services/job_tracking/job_diagnosis.hpp"

#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/verdict.hpp"
#include "base/os/log.hpp"
#include "io/hub_db/accounting.hpp"
#include "io/hub_db/diagnoses.hpp"
#include "io/hub_db/goodput.hpp"
#include "model/json.hpp"
#include "services/notification/job_failures.hpp"

namespace gpuward::hub {

void json_fields(RanksOnNode& n, auto&& field) {
  field("alive", n.alive);
  field("absence", n.absence);
  field("modes", n.modes);
}

void json_fields(VerdictEvidence& s, auto&& field) {
  field("ranks", s.ranks);
  field("nodes", s.nodes);
  field("usage", s.usage);
  field("inspected", s.inspected);
  field("runs", s.runs);
  field("last_ending", s.last_ending);
  field("fingerprint", s.fingerprint);
}

namespace {

constexpr int kVerdictEvidenceVersion = 1;
constexpr size_t kMaxRows = 512;
constexpr size_t kMaxAbsences = 4;
// A symptom that was still seen this close to a job's end lasted until then.
constexpr double kEndOfJobWindow = 2 * kMinute;

bool is_alive(const RankReport& rank) {
  return rank.liveness == Liveness::Running || rank.liveness == Liveness::Stopped;
}

std::string encode_verdict_evidence(const VerdictEvidence& state) {
  Json json = state;
  json["version"] = kVerdictEvidenceVersion;
  return dump(json);
}

// The fingerprint covers everything in an explanation except how long the problem has lasted.
std::string fingerprint_of(const why::Explanation& explanation, const report::Usage& usage) {
  const diagnosis::Diagnosis& result = explanation.diagnosis;
  std::string text =
      fmt::format("{} {} {} {} {} {} {} {}", result.kind, result.verdict, result.blame, result.ranks,
                  result.modes.size(), result.job->state, result.timeline.size(), usage.utilization.has_value());
  if (!result.since) text += result.summary;
  if (result.stacks_at) text += std::to_string(result.stacks_at->seconds);
  text += std::to_string(result.notes.size());
  // A run's progress is stored once a minute, since a node's failure gives no warning.
  for (const auto& run : result.runs)
    text += fmt::format("\n{} {} {}", run.has_ended, run.fault, std::floor(run.duration_s / kMinute));
  for (const auto& culprit : result.culprits)
    text += fmt::format("\n{} {} {} {}", culprit.rank.value_or(-1), culprit.node, culprit.state, culprit.cause);
  for (const auto& found : explanation.raised) text += "\n" + found.id;
  return text + join(explanation.suspects, ",");
}

std::string outline_of(const diagnosis::Analysis& analysis) {
  return fmt::format("{} {} {} {} {} {}", analysis.ranks, analysis.killed, analysis.is_timed,
                     analysis.has_step_baseline, analysis.stall.has_value(), analysis.slowness.size());
}

JobProgress progress_of(const diagnosis::Analysis& analysis, const report::Usage& usage) {
  const auto is_open = [&](Rule rule) {
    return std::ranges::any_of(usage.symptoms,
                               [&](const Finding& each) { return each.rule == rule && !each.closed_at; });
  };
  return {.has_plugin = analysis.expected > 0,
          .is_stalled = analysis.stall.has_value() || is_open(Rule::JobHang),
          .has_lost_ranks = analysis.killed > 0 || (analysis.ranks == 0 && analysis.expected > 0),
          .has_idle_gpus = is_open(Rule::JobIdleGpu),
          .blamed_ranks = why::blamed_ranks(analysis.stall)};
}

void put_suspicions(store::Sqlite& sql, const store::StoredJob& job, const why::Explanation& explanation, double now) {
  // A stall that ended was not a hang, and a node whose fault turns up late is no longer merely a suspect.
  store::withdraw_suspicions(sql, job.key, "hang");
  store::withdraw_suspicions(sql, job.key, "failure");
  if (!explanation.escalations.empty() && !job.record().end) store::withdraw_suspicions(sql, job.key, "straggler");
  const diagnosis::Diagnosis& result = explanation.diagnosis;
  for (const auto& node : explanation.suspects)
    store::put_suspicion(sql, job.key,
                         {node, result.kind, result.since.value_or(Instant{now}).seconds, result.summary});
}

}  // namespace

void adopt_diagnosis(report::Card& card, const diagnosis::Diagnosis& result) {
  // For minor problems, the card's own advice is more specific.
  const bool has_steps = result.kind != "inefficient" && result.kind != "fault";
  // A fault that `gpuward run` has left behind, and a spare's idle GPUs, stay on the card but call for no advice.
  const Findings all = card.findings;
  if (!result.runs.empty())
    std::erase_if(card.findings, [&](const Finding& found) { return !find_by_id(result.findings, found.id); });
  report::adopt_conclusion(card, {.verdict = result.verdict,
                                  .summary = result.summary,
                                  .next = has_steps ? result.owner_next : Strings{},
                                  .has_failed = result.kind == "failure" || result.kind == "hang"});
  card.findings = all;
}

JobDiagnosis::JobDiagnosis(Context& context, InspectionQueue& queue, store::StoredJob job)
    : context_(context),
      job_(std::move(job)),
      watch_(context.config.why),
      inspection_(context, queue, state_.inspected) {
  members_ = {job_.record().nodes.begin(), job_.record().nodes.end()};
  const auto [state, result] = context.database.read([&](store::Sqlite& sql) {
    return std::pair(store::get_job_state(sql, job_.key), store::get_diagnosis(sql, job_.key));
  });
  if (auto decoded = result ? diagnosis::decode_diagnosis(*result) : failure("there is none"))
    stored_ = std::move(*decoded);
  if (state) {
    auto decoded =
        decode_versioned(*state, kVerdictEvidenceVersion, [](const Json& json) { return json.get<VerdictEvidence>(); });
    if (!decoded)
      throw store::DatabaseError(
          fmt::format("the stored state of job {} is unusable: {}", job_.record().id, decoded.error()));
    state_ = std::move(*decoded);
    state_.ranks.resume(context.now());
    for (const auto& [name, node] : state_.nodes) {
      if (node.alive > 0) awaited_nodes_.insert(name);
    }
    await_nodes_until_ = os::Deadline::in(context.config.hub.silent_s);
  } else if (stored_) {
    if (stored_->owner_next.empty()) stored_->owner_next = stored_->next;
    // The database's version 4 kept a diagnosis without its evidence.
    keeps_stored_ = stored_->ranks > 0 && stored_->kind != "healthy" && stored_->kind != "unknown";
    state_.ranks.observe({.ranks = stored_->ranks, .expected = stored_->ranks}, stored_->ranks, context.now(),
                         context.config.why);
    state_.ranks.resume(context.now());
  }
}

void JobDiagnosis::set_record(const store::StoredJob& job) {
  const std::lock_guard lock(mutex_);
  // A caller may have read its copy just before the job ended.
  if (job.record() == job_.record() || (job_.record().end && !job.record().end && context_.slurm)) return;
  job_ = job;
  next_diagnosis_ = os::Deadline::in(0);
  // A job's list of nodes only ever grows.
  if (members_.size() != job_.record().nodes.size())
    members_ = {job_.record().nodes.begin(), job_.record().nodes.end()};
}

void JobDiagnosis::set_usage(report::Usage usage) {
  const std::lock_guard lock(mutex_);
  state_.usage = std::move(usage);
  next_diagnosis_ = os::Deadline::in(0);
}

void JobDiagnosis::note_new_findings() {
  const std::lock_guard lock(mutex_);
  next_diagnosis_ = os::Deadline::in(0);
}

std::vector<why::Escalation> JobDiagnosis::ingest(const std::string& node, JobRanks ranks, double interval_s) {
  const std::lock_guard lock(mutex_);
  if (!members_.contains(node)) return {};
  awaited_nodes_.erase(node);
  RanksOnNode& on_node = state_.nodes[node];
  on_node.alive = static_cast<int>(std::ranges::count_if(ranks.ranks, is_alive));
  on_node.absence = printable(ranks.absence);
  if (!ranks.modes.empty()) on_node.modes = std::move(ranks.modes);
  watch_.ingest(node, std::move(ranks.ranks), interval_s, os::uptime());
  std::vector<why::Escalation> own;
  for (const auto& [escalated, escalation] : escalations_) {
    if (escalated == node) own.push_back(escalation);
  }
  return own;
}

void JobDiagnosis::ingest(protocol::Inspection answer) {
  const std::lock_guard lock(mutex_);
  inspection_.ingest(std::move(answer));
}

void JobDiagnosis::request_inspection(Freshness freshness) {
  const std::lock_guard lock(mutex_);
  if (is_finished_) return;
  analyse(context_.now());
  inspection_.request(job_.record().end ? Freshness::Always : freshness);
}

JobDiagnosis::Progress JobDiagnosis::advance_inspection() {
  const std::lock_guard lock(mutex_);
  if (is_finished_) return Progress::Done;
  inspect();
  if (inspection_.is_pending()) return Progress::Pending;
  return inspection_.has_found_nothing() && !job_.record().end ? Progress::FoundNoProcess : Progress::Done;
}

void JobDiagnosis::inspect() {
  if (keeps_stored_ || !inspection_.advance(job_)) return;
  next_diagnosis_ = os::Deadline::in(0);
  auto& output = state_.inspected.output;
  if (!output || !output->outcome.failure) return;
  // The output often gives only a rank, and the plugin's reports do not outlast a restart of the hub.
  for (auto& process : output->outcome.failure->culprits) {
    const auto who = process.rank && process.node.empty() ? watch_.find_rank(*process.rank) : std::nullopt;
    if (who) process.node = who->node;
    if (who && !process.pid) process.pid = who->pid;
  }
}

// After a restart the analysis knows only some ranks, and would report the rest as missing.
bool JobDiagnosis::have_ranks_reported_again() const { return awaited_nodes_.empty() || await_nodes_until_.passed(); }

diagnosis::Analysis JobDiagnosis::analyse(double now) {
  const JobRecord& record = job_.record();
  int alive = 0;
  for (const auto& [name, node] : state_.nodes) alive += node.alive;
  if (have_ranks_reported_again() && !state_.nodes.empty()) {
    if (!record.end) state_.ranks.observe(watch_.analyse(os::uptime()), alive, now, context_.config.why);
    if (auto wait = record.end || alive == 0 ? watch_.last_wait() : std::nullopt)
      state_.ranks.set_last_wait(std::move(wait));
  }
  if (record.end) return state_.ranks.of_ended_job(record, context_.config.why);
  diagnosis::Analysis analysis = state_.ranks.of_running_job(now);
  inspection_.set_progress(progress_of(analysis, state_.usage));
  return analysis;
}

why::JobFacts JobDiagnosis::gather_facts(diagnosis::Analysis analysis, double now) {
  why::JobFacts known = gather_case(context_, job_, std::move(analysis), state_.inspected, now);
  for (const auto& [name, node] : state_.nodes) {
    if (!node.absence.empty() && known.absences.size() < kMaxAbsences && !has(known.absences, node.absence))
      known.absences.push_back(node.absence);
    for (const auto& mode : node.modes) add_mode(known.modes, mode);
  }
  known.symptoms = state_.usage.symptoms;
  known.utilization = state_.usage.utilization;
  known.is_poorly_used = state_.usage.is_poor;
  known.has_nccl_samples = state_.usage.has_nccl;
  known.lacks_samples = !state_.usage.utilization;
  return known;
}

why::Explanation JobDiagnosis::explain(diagnosis::Analysis analysis, double now) {
  if (keeps_stored_) return {.diagnosis = *stored_};
  why::Explanation explanation;
  if (const CommandRun* run = run_that_ended_job()) {
    explanation = explain_run(*run, now);
  } else {
    why::JobFacts known = gather_facts(std::move(analysis), now);
    why::forget_earlier_runs(known, state_.runs);
    explanation = why::explain(known, context_.config.why);
  }
  why::add_runs(explanation.diagnosis, state_.runs);
  escalations_ = explanation.escalations;
  if (job_.record().end) {
    explanation.raised.clear();
    escalations_.clear();
  }
  return explanation;
}

// Adds the heatmap of waits, and the rank or the GPU of each culprit that is known only by the other.
void JobDiagnosis::add_ranks(diagnosis::Diagnosis& result, double now) {
  if (keeps_stored_) return;
  std::vector<diagnosis::RankRef> wanted;
  for (auto& culprit : result.culprits) {
    // Slurm may end all the ranks before any has waited for the one whose GPU failed.
    if (const auto who = culprit.gpu && !culprit.rank ? watch_.rank_on(culprit.node, *culprit.gpu) : std::nullopt)
      culprit.rank = who->rank;
    for (size_t i = 0; stored_ && i < stored_->culprits.size() && culprit.gpu && !culprit.rank; ++i) {
      const diagnosis::Culprit& before = stored_->culprits[i];
      if (before.node == culprit.node && before.gpu && same_gpu(*before.gpu, *culprit.gpu)) culprit.rank = before.rank;
    }
    for (size_t i = 0; stored_ && i < stored_->culprits.size() && culprit.rank && !culprit.gpu; ++i) {
      const diagnosis::Culprit& before = stored_->culprits[i];
      if (before.node == culprit.node && before.rank == culprit.rank) culprit.gpu = before.gpu;
    }
    // The output and the stacks give a rank, but not its GPU.
    if (const auto who = culprit.rank && !culprit.gpu ? watch_.find_rank(*culprit.rank) : std::nullopt;
        who && who->node == culprit.node && who->gpu != GpuId{})
      culprit.gpu = who->gpu;
    if (culprit.rank)
      wanted.push_back({*culprit.rank, culprit.node, culprit.pid.value_or(0), culprit.gpu.value_or(GpuId{})});
  }
  result.waits = why::to_wait_map(watch_.waits(os::uptime(), kMaxRows, wanted), now);
  const bool has_waits = !result.waits.rows.empty() && !result.waits.rows[0].percent.empty();
  if (!has_waits && stored_) result.waits = stored_->waits;
}

void JobDiagnosis::save(const why::Explanation& explanation, double now, const store::Database::Work& also) {
  const diagnosis::Diagnosis& result = explanation.diagnosis;
  const std::string before = state_.fingerprint;
  VerdictEvidence state = state_;
  state.fingerprint = fingerprint_of(explanation, state.usage);
  const std::string state_json = encode_verdict_evidence(state);
  const std::string result_json = diagnosis::encode_diagnosis(result);
  const double time = job_.record().end.value_or(Instant{now}).seconds;
  context_.database.write([&](store::Sqlite& sql) {
    if (!also && !store::is_job_open(sql, job_.key)) return;
    if (!keeps_stored_) {
      store::sync_findings(sql, store::ranks_owner_of(job_), explanation.raised, time);
      put_suspicions(sql, job_, explanation, time);
      queue_hardware_failures(sql, job_, result);
      store::put_job_state(sql, job_.key, state_json);
    }
    store::put_diagnosis(sql, job_.key, result_json);
    store::put_job_summary(sql, job_.key, {{}, result.verdict, result.summary, state.usage.utilization});
    if (also) also(sql);
  });
  state_.fingerprint = std::move(state.fingerprint);
  if (state_.fingerprint != before && !explanation.raised.empty() && explanation.raised[0].rule != Rule::JobStall)
    os::log_info("{}", printable(result.summary));
  stored_ = result;
  next_save_ = os::Deadline::in(context_.config.hub.poll_s);
}

void JobDiagnosis::update() {
  const std::lock_guard lock(mutex_);
  if (is_finished_) return;
  const double now = context_.now();
  diagnosis::Analysis analysis = analyse(now);
  inspect();
  const bool is_stalled_or_slow = !job_.record().end && (analysis.stall || !analysis.slowness.empty());
  const std::string outline = outline_of(analysis);
  if (!is_stalled_or_slow && outline == last_outline_ && !next_diagnosis_.passed()) return;
  why::Explanation explanation = explain(std::move(analysis), now);
  const bool has_changed = outline != last_outline_ || fingerprint_of(explanation, state_.usage) != state_.fingerprint;
  if (has_changed || (is_stalled_or_slow && next_save_.passed())) {
    add_ranks(explanation.diagnosis, now);
    save(explanation, now);
  }
  last_outline_ = outline;
  next_diagnosis_ = os::Deadline::in(4 * context_.config.hub.poll_s);
}

diagnosis::Diagnosis JobDiagnosis::diagnose() {
  const std::lock_guard lock(mutex_);
  if (is_finished_) return *stored_;
  const double now = context_.now();
  why::Explanation explanation = explain(analyse(now), now);
  add_ranks(explanation.diagnosis, now);
  if (!stored_ || stored_->summary != explanation.diagnosis.summary ||
      fingerprint_of(explanation, state_.usage) != state_.fingerprint) {
    try {
      save(explanation, now);
    } catch (const store::DiskFull&) {
      context_.disk.make_room();  // The caller still gets its answer, and the next update stores it.
    }
  }
  return std::move(explanation.diagnosis);
}

void JobDiagnosis::finish(report::Card card, const Strings& awaited) {
  const std::lock_guard lock(mutex_);
  const double now = context_.now();
  const double end = job_.record().end.value_or(Instant{now}).seconds;
  state_.usage = report::usage_of(card, end - kEndOfJobWindow);
  why::Explanation explanation = explain(analyse(now), now);
  add_ranks(explanation.diagnosis, now);
  explanation.diagnosis.is_final = true;
  adopt_diagnosis(card, explanation.diagnosis);
  const std::string json = report::encode_card(card), abridged = report::encode_card(report::abridged(card));
  save(explanation, now, [&](store::Sqlite& sql) {
    store::sync_findings(sql, store::owner_of(job_), {}, end);
    // A job that was already final has had its findings exported, so they are not added again.
    for (const auto& symptom : job_.is_final ? Findings{} : state_.usage.symptoms)
      store::add_past_findings(sql, store::owner_of(job_), {symptom}, symptom.last_seen.value_or(end));
    store::put_job_load(sql, job_.key, {job_.record(), card.summary});
    store::put_card(sql, job_.key, card.summary.gpus.value_or(0), json, awaited);
    store::put_abridged_card(sql, job_.key, abridged);
    store::put_goodput(sql, job_, explanation.diagnosis, card);
  });
  is_finished_ = true;
}

}  // namespace gpuward::hub
