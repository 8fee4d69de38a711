#include "services/job_tracking/cards.hpp"

#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/text.hpp"
#include "base/os/in_order.hpp"
#include "base/os/retry.hpp"
#include "io/hub_db/diagnoses.hpp"
#include "io/hub_db/owners.hpp"
#include "model/privacy.hpp"
#include "services/job_tracking/permit.hpp"

namespace gpuward::hub {
namespace {

// Jobs' times are known only to the second.
constexpr double kEndMargin = 1;
constexpr size_t kMaxRankEvents = 4;
constexpr auto kTimeout = std::chrono::seconds(3);
constexpr int64_t kUnjudgedJobsAtOnce = 200;
constexpr size_t kNodesAtOnce = 64;
constexpr double kQuickNodeSeconds = 2 * kHour;
// The card of a job on more nodes than are read at once may lack the samples of this long.
constexpr double kMaxTallyAgeS = 2 * kMinute;

int64_t milliseconds(double seconds) { return std::llround(seconds * 1000); }

// Returns the findings of the job's ranks, followed by those of its hardware.
Findings card_events(store::Sqlite& sql, const store::StoredJob& job, double end) {
  Findings events;
  for (auto& found : store::findings_of_owner(sql, store::ranks_owner_of(job))) {
    // Ranks that Slurm ends one after another look like a hang.
    const bool is_its_ending = job.record().end && found.first_seen >= job.record().end->seconds - kEndMargin;
    if (found.rule != Rule::JobStall && !is_its_ending && !find_by_id(events, found.id) &&
        events.size() < kMaxRankEvents)
      events.push_back(std::move(found));
  }
  // A misconfiguration is not an event, so it belongs on the card only if it slowed the job.
  const auto blames_settings = [](const Finding& found) {
    return found.get(evidence::kCause) == info(Rule::QosMismatch).id;
  };
  if (std::ranges::any_of(events, blames_settings)) {
    for (auto& found : store::faults_during(sql, job.record(), end)) {
      if (found.rule == Rule::QosMismatch && std::ranges::count(found.jobs, job.record().id, &JobId::id) > 0)
        events.push_back(as_seen_by(job.record(), std::move(found)));
    }
  }
  std::ranges::move(events_of(sql, job.record(), end), std::back_inserter(events));
  return events;
}

}  // namespace

// Returns the nodes that have yet to deliver all of an ended job's samples.
Strings Cards::awaited_nodes(const JobRecord& job, double waited_s) const {
  Strings nodes;
  std::ranges::copy_if(job.nodes, std::back_inserter(nodes), [&](const std::string& node) {
    const auto last_report = context_.nodes.last_report_of(node);
    if (!last_report) return context_.settled_until(waited_s) <= context_.config.hub.silent_s;
    // With no Slurm to list them, a job's nodes are known only as each reports.
    const auto count = last_report->report.node_counts.find(job.id);
    const bool lacks_nodes =
        !context_.slurm && count != last_report->report.node_counts.end() && count->second > std::ssize(job.nodes);
    return lacks_nodes || context_.settled_until(last_report->report.delivered_until) <= job.end->seconds + kEndMargin;
  });
  return nodes;
}

report::Subject Cards::subject_of(const store::StoredJob& job, double end, bool is_final) const {
  const JobRecord& record = job.record();
  return {.title = fmt::format("Job {}{}", record.display_id(),
                               record.attempt > 0 ? fmt::format(", attempt {}", record.attempt) : ""),
          .job = record,
          .origin = record.start.seconds,
          .allocation_known = true,
          .is_final = is_final,
          .events = context_.database.read([&](store::Sqlite& sql) { return card_events(sql, job, end); })};
}

double Cards::end_of(const JobRecord& job) const {
  return job.end ? job.end->seconds + kEndMargin : std::max(context_.now(), job.start.seconds);
}

Result<report::Card> Cards::make_from_samples(const store::StoredJob& job, bool is_final, const Interrupt& interrupt) {
  const JobRecord& record = job.record();
  const double end = end_of(record);
  JobTally tally(record, context_.config.report);
  for (size_t first = 0; record.gpus != 0 && first < record.nodes.size(); first += kNodesAtOnce) {
    std::vector<store::SeriesQuery> queries;
    for (const auto& node :
         std::span(record.nodes).subspan(first, std::min(kNodesAtOnce, record.nodes.size() - first))) {
      tally.claim(node, claim_of(context_, job, node));
      queries.push_back({node, milliseconds(record.start.seconds), milliseconds(end), JobTally::metrics()});
    }
    const auto read = context_.read_series(queries, [&](size_t query, const series::Block& block) {
      interrupt();
      tally.add(queries[query].node, block);
    });
    if (!read) return failure(read);
    tally.close_gpus(end);
  }
  return tally.card(subject_of(job, end, is_final), end);
}

Result<report::Card> Cards::make_open_card(const store::StoredJob& job, const Interrupt& interrupt) {
  const JobRecord& record = job.record();
  const double until = std::min(end_of(record), context_.settled_until(context_.now()));
  const double age_s = end_of(record) - record.start.seconds;
  // A tally lacks the samples that a remote store has not settled, which matter in a short job.
  const bool is_quick = context_.has_remote_store() && record.nodes.size() <= kNodesAtOnce &&
                        age_s * static_cast<double>(record.nodes.size()) < kQuickNodeSeconds;
  if (is_quick || record.gpus == 0 || (record.end && !tallies_.contains(job.key)))
    return make_from_samples(job, false, interrupt);

  const auto running = tallies_.open(job);
  const double max_age_s = record.nodes.size() > kNodesAtOnce && !record.end ? std::min(age_s / 5, kMaxTallyAgeS) : 0;
  if (const auto read = running->catch_up(job, until, max_age_s, interrupt); !read) return failure(read);
  report::Subject subject = subject_of(job, end_of(record), false);
  auto card = running->read([&](const JobTally& tally) -> std::optional<report::Card> {
    // The job's end may have become known only after later samples of its GPUs were added.
    if (record.end && tally.last_row_time() > end_of(record)) return std::nullopt;
    return tally.card(std::move(subject), std::max(end_of(record), tally.last_row_time()));
  });
  return card ? std::move(*card) : make_from_samples(job, false, interrupt);
}

Result<std::optional<std::string>> Cards::card_of(const store::StoredJob& job, const Interrupt& interrupt,
                                                  std::optional<size_t> max_gpus) {
  diagnoses_.judge_if_unjudged(job);
  const auto shortened = [&](report::Card card) {
    report::keep_least_busy(card, *max_gpus);
    return report::encode_card(card);
  };
  const auto stored_card = [&]() -> std::optional<std::string> {
    auto json = context_.database.read([&](store::Sqlite& sql) { return store::get_card(sql, job.key); });
    return json && max_gpus ? report::decode_card(*json).map(shortened).value_or(*json) : json;
  };
  if (auto stored = stored_card()) return stored;

  std::unique_lock lock(mutex_);
  std::erase_if(cache_,
                [](const auto& entry) { return entry.second.use_count() == 1 && entry.second->good_until.passed(); });
  const auto cached = cache_.try_emplace(job.key, std::make_shared<CachedCard>()).first->second;
  lock.unlock();

  // Cards of large jobs take minutes, and must not take up every thread that answers requests.
  const Permit making(cached->turn, kTimeout);
  if (!making) return std::nullopt;
  if (cached->good_until.passed()) {
    const Permit permit(build_slots_, kTimeout);
    if (!permit) return std::nullopt;
    const double started = os::uptime();
    auto made = make_open_card(job, interrupt);
    if (!made) return failure(made);
    cached->card = std::move(*made);
    cached->good_until = os::Deadline::in(5 * (os::uptime() - started));
  }
  const diagnosis::Diagnosis result = diagnoses_.diagnosis_of(job);
  if (auto stored = result.is_final ? stored_card() : std::nullopt) return stored;
  adopt_diagnosis(cached->card, result);
  return max_gpus ? shortened(cached->card) : report::encode_card(cached->card);
}

Result<std::optional<std::vector<report::Card>>> Cards::abridged_cards_of(std::span<const store::StoredJob> jobs,
                                                                          const Interrupt& interrupt) {
  constexpr size_t kJobsAtOnce = 500, kThreads = 4;
  std::vector<report::Card> cards(jobs.size());
  std::vector<size_t> lacking;
  const auto read_stored = [&](size_t part) {
    return context_.database.read([&](store::Sqlite& sql) {
      std::vector<size_t> unread;
      for (size_t i = part * kJobsAtOnce; i < std::min(jobs.size(), (part + 1) * kJobsAtOnce); ++i) {
        auto card = report::decode_card(store::get_abridged_card(sql, jobs[i].key).value_or(""));
        card ? void(cards[i] = std::move(*card)) : unread.push_back(i);
      }
      return unread;
    });
  };
  (void)os::make_ahead((jobs.size() + kJobsAtOnce - 1) / kJobsAtOnce, kThreads, read_stored,
                       [&](size_t, const std::vector<size_t>& unread) {
                         interrupt();
                         lacking.insert(lacking.end(), unread.begin(), unread.end());
                         return Result<>();
                       });
  for (const size_t i : lacking) {
    interrupt();
    const auto json = card_of(jobs[i], interrupt);
    if (!json) return failure(json);
    if (!*json) return std::nullopt;
    auto card = report::decode_card(**json);
    if (!card) return failure(card);
    cards[i] = report::abridged(std::move(*card));
  }
  return cards;
}

Result<> Cards::finish_if_complete(const store::StoredJob& job) {
  const JobRecord& record = job.record();
  const protocol::Settings& settings = context_.config.hub;
  // The hub's downtime does not count, since the agents could deliver nothing then.
  const double waited = std::min(context_.now() - record.end->seconds - kEndMargin, os::uptime() - context_.started);
  // Slurm may report a job's final state a few polls after its end.
  const bool may_change =
      context_.slurm && (record.state == "COMPLETING" || (record.state == "ENDED" && waited < 4 * settings.poll_s));
  const Strings awaited = awaited_nodes(record, waited);
  if (waited <= settings.late_samples_s && (may_change || !awaited.empty())) return {};
  // The verdict that is stored with the card needs the job's output.
  const auto progress = diagnoses_.inspect(job, Freshness::IfNeeded, [] { return false; });
  if (progress == JobDiagnosis::Progress::Pending) return {};
  if (context_.config.owners.admin_comment && record.gpus != 0)
    context_.database.write([&](store::Sqlite& sql) { store::queue_comment(sql, job.key); });
  return make_from_samples(job, true, [] {}).map([&](report::Card card) {
    diagnoses_.finish(job, std::move(card), awaited);
  });
}

// A card that was made without a node's samples is made again once they have come.
void Cards::reopen_completed_jobs() {
  const double samples_from = context_.now() - context_.config.hub.sample_days * kDay;
  for (const auto& [node, first_end] : context_.database.read(store::awaited_nodes)) {
    const auto last_report = context_.nodes.last_report_of(node);
    const double delivered_until =
        last_report ? context_.settled_until(last_report->report.delivered_until) - kEndMargin : 0;
    if (delivered_until <= first_end) continue;
    context_.database.write(
        [&, &name = node](store::Sqlite& sql) { store::reopen_jobs(sql, name, delivered_until, samples_from); });
  }
}

Result<> Cards::finish_jobs() {
  reopen_completed_jobs();
  std::erase_if(failures_, [](const auto& entry) { return entry.second.second.passed(); });
  const auto attempt = [&](const store::StoredJob& job, const std::function<Result<>()>& work) {
    if (failures_.contains(job.key)) return;
    if (const Result<> done = os::catching(work); !done) {
      failures_.emplace(job.key, std::pair(fmt::format("job {}: {}", job.record().id, done.error()),
                                           os::Deadline::in(20 * context_.config.hub.poll_s)));
    }
  };
  for (const auto& job : context_.database.read(store::jobs_without_card)) {
    if (job.record().end) attempt(job, [&] { return finish_if_complete(job); });
  }
  for (const auto& job :
       context_.database.read([](store::Sqlite& sql) { return store::unjudged_jobs(sql, kUnjudgedJobsAtOnce); })) {
    attempt(job, [&] {
      diagnoses_.judge_if_unjudged(job);
      return Result<>();
    });
  }
  return failures_.empty() ? Result<>() : tl::unexpected(failures_.begin()->second.first);
}

}  // namespace gpuward::hub
