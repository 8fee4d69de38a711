#include "io/hub_db/goodput.hpp"

#include "io/hub_db/accounting.hpp"
#include "io/hub_db/diagnoses.hpp"
#include "model/json.hpp"

namespace gpuward::store {
namespace {

// A long job can have more stalls than the other readers of findings return.
Findings rank_history(Sqlite& sql, const StoredJob& job) {
  return findings_in(sql.query("SELECT first_seen, closed, body FROM findings WHERE owner = ?", ranks_owner_of(job)));
}

// Slurm's ids wrap, so an id's attempts belong to one job only while their numbers rise and their owner stays the same.
std::vector<StoredJob> attempts_of(Sqlite& sql, const StoredJob& job) {
  std::vector<StoredJob> attempts;
  bool has_it = false;
  for (StoredJob& each : runs_of_job(sql, job.record().id)) {
    const bool is_other_job = !attempts.empty() && (each.record().attempt <= attempts.back().record().attempt ||
                                                    each.record().user != attempts.back().record().user);
    if (is_other_job && has_it) break;
    if (is_other_job) attempts.clear();
    has_it = has_it || each.key == job.key;
    attempts.push_back(std::move(each));
  }
  return has_it ? attempts : std::vector{job};
}

fleet::AttemptFacts attempt_facts(Sqlite& sql, const StoredJob& job, double now) {
  if (const auto stored =
          job.is_final ? sql.text("SELECT facts FROM goodput_facts WHERE job = ?", job.key) : std::nullopt)
    return Json::parse(*stored);
  // One unreadable diagnosis must not withhold the report on all other jobs.
  const auto verdict =
      diagnosis::decode_diagnosis(get_diagnosis(sql, job.key).value_or("")).value_or(diagnosis::Diagnosis{});
  return fleet::facts_of({.job = job.record(),
                          .diagnosis = verdict,
                          .history = rank_history(sql, job),
                          .utilization = job.view.utilization,
                          .now = now});
}

// The results of all attempts of the jobs that are open, by key. A final attempt's stored result does not yet reflect
// where the open one resumed.
std::map<int64_t, std::pair<JobRecord, fleet::AttemptGoodput>> open_results(Sqlite& sql, const fleet::Period& period,
                                                                            double now) {
  std::map<int64_t, std::pair<JobRecord, fleet::AttemptGoodput>> results;
  for (const StoredJob& job : jobs_without_card(sql)) {
    const bool is_later = job.record().attempt == 0 && job.record().start.seconds >= static_cast<double>(period.end);
    if (job.record().gpus == 0 || is_later || results.contains(job.key)) continue;
    JobGoodput all = goodput_of_job(sql, job, now);
    for (size_t i = 0; i < all.keys.size(); ++i)
      results[all.keys[i]] = {std::move(all.attempts[i]), std::move(all.results[i])};
  }
  return results;
}

// A hardware failure is stored as a slice of no GPUs.
void read_result(Sqlite& sql, int64_t job, fleet::AttemptGoodput& result) {
  for (Rows rows = sql.query("SELECT started, ended, gpus, cause, node, part, is_hardware, is_uncertain FROM "
                             "goodput_slices WHERE job = ? ORDER BY number",
                             job);
       rows.next();) {
    const double gpus = *rows.number(2);
    if (gpus == 0) {
      result.failures.push_back({*rows.number(1), rows.text(4), rows.text(5)});
      continue;
    }
    const auto cause = static_cast<size_t>(rows.integer(3));
    result.slices.push_back({*rows.number(0),
                             *rows.number(1),
                             gpus,
                             {cause < fleet::kCauses ? static_cast<fleet::Cause>(cause) : fleet::Cause::NotMeasured,
                              rows.text(4), rows.text(5), rows.integer(6) != 0},
                             rows.integer(7) != 0});
  }
}

void write_result(Sqlite& sql, int64_t job, const fleet::AttemptGoodput& result) {
  sql.run("DELETE FROM goodput_slices WHERE job = ?", job);
  int number = 0;
  const auto insert = [&](const fleet::TimeSlice& slice) {
    sql.run("INSERT INTO goodput_slices VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", job, number++, slice.from, slice.to,
            slice.gpus, static_cast<int>(slice.blame.cause), slice.blame.node, slice.blame.part,
            slice.blame.is_hardware, slice.is_uncertain);
  };
  for (const auto& slice : result.slices) insert(slice);
  for (const auto& each : result.failures)
    insert({each.time, each.time, 0, {fleet::Cause::Hardware, each.node, each.part}});
}

}  // namespace

void put_goodput(Sqlite& sql, const StoredJob& job, const diagnosis::Diagnosis& verdict, const report::Card& card) {
  const fleet::AttemptFacts facts =
      fleet::facts_of({.job = job.record(), .diagnosis = verdict, .history = rank_history(sql, job), .card = &card});
  if (facts.gpus <= 0) return;
  sql.run("INSERT OR REPLACE INTO goodput_facts VALUES (?, ?)", job.key, dump(facts));
  const JobGoodput all = goodput_of_job(sql, job, facts.to);
  for (size_t i = 0; i < all.keys.size(); ++i) {
    if (sql.number("SELECT 1 FROM goodput_facts WHERE job = ?", all.keys[i]))
      write_result(sql, all.keys[i], all.results[i]);
  }
}

JobGoodput goodput_of_job(Sqlite& sql, const StoredJob& job, double now) {
  JobGoodput all;
  std::vector<fleet::AttemptFacts> facts;
  for (const StoredJob& attempt : attempts_of(sql, job)) {
    all.keys.push_back(attempt.key);
    all.attempts.push_back(attempt.record());
    facts.push_back(attempt_facts(sql, attempt, now));
  }
  all.results = fleet::split_gpu_time(facts);
  return all;
}

size_t add_job_goodput(Sqlite& sql, const fleet::Period& period, const std::string& by, const std::string& account,
                       double now, fleet::GoodputReport& report) {
  const auto open = open_results(sql, period, now);
  size_t waiting = 0;
  fleet::AttemptGoodput stored;
  // The index has each of these expressions, so that no record is parsed.
  const char* group = by == "user" ? "user" : by == "partition" ? "record ->> 'partition'" : "record ->> 'account'";
  for (Rows rows = sql.query(
           fmt::format(
               "SELECT key, iif(array_job_id = '' OR record ->> 'array_task_id' = '', id, array_job_id || '_' || "
               "(record ->> 'array_task_id')), user, {}, started, ended, gpus FROM jobs INDEXED BY jobs_for_reports "
               "WHERE started < ?1 AND coalesce(ended, ?2) >= ?2 AND gpus > 0 AND (?3 = '' OR record ->> 'account' = "
               "?3) ORDER BY id, run",
               group),
           period.end, period.start, account);
       rows.next();) {
    const fleet::AttemptOwner owner{rows.view(1), rows.view(2), rows.view(3)};
    if (const auto found = open.find(rows.integer(0)); found != open.end()) {
      report.add(owner, found->second.second);
      continue;
    }
    stored.slices.clear();
    stored.failures.clear();
    read_result(sql, rows.integer(0), stored);
    if (stored.slices.empty() && rows.number(5) > rows.number(4)) {
      ++waiting;
      stored.slices.push_back({*rows.number(4), *rows.number(5), *rows.number(6), {fleet::Cause::NotMeasured}, true});
    }
    report.add(owner, stored);
  }
  return waiting;
}

void add_downtime(Sqlite& sql, const fleet::Period& period, double now, fleet::GoodputReport& report) {
  struct Span {
    double from, to;
    fleet::Downtime downtime;
  };
  std::multimap<std::string, Span, std::less<>> spans;
  for (const Outage& outage : outages_in(sql, period)) {
    const double from = std::max(outage.started, static_cast<double>(period.start));
    const double to = std::min(outage.ended.value_or(now), static_cast<double>(period.end));
    if (from < to && outage.gpus > 0)
      spans.emplace(outage.node, Span{from, to, {outage.node, outage.kind, outage.gpus * (to - from) / kHour}});
  }
  if (spans.empty()) return;
  for (Rows rows =
           sql.query("SELECT node, parts, started, coalesce(ended, (SELECT last_seen FROM nodes WHERE name = node), "
                     "started) AS until FROM tenures WHERE started < ? AND until > ?",
                     period.end, period.start);
       rows.next();) {
    for (auto [each, end] = spans.equal_range(rows.view(0)); each != end; ++each) {
      Span& span = each->second;
      const double overlap = std::min(span.to, *rows.number(3)) - std::max(span.from, *rows.number(2));
      span.downtime.gpu_hours -= *rows.number(1) / fleet::kWholeGpu * std::max(0.0, overlap) / kHour;
    }
  }
  for (auto& [node, span] : spans) {
    span.downtime.gpu_hours = std::max(0.0, span.downtime.gpu_hours);
    report.add(span.downtime);
  }
}

fleet::HardwareLosses hardware_losses(Sqlite& sql, const fleet::Period& period, double now) {
  const auto open = open_results(sql, period, now);
  fleet::HardwareLosses losses;
  for (const auto& [key, attempt] : open) {
    for (const auto& slice : attempt.second.slices) {
      if (slice.blame.is_hardware)
        losses[attempt.first.id].push_back({slice.from, slice.to, slice.gpus / attempt.first.gpus.value_or(1)});
    }
  }
  // Slices from outside the period tell the bill that the hub has judged that job.
  for (Rows rows =
           sql.query("SELECT key, id, slices.started, slices.ended, slices.gpus / jobs.gpus FROM goodput_slices "
                     "AS slices INDEXED BY goodput_of_hardware JOIN jobs ON key = job WHERE is_hardware AND "
                     "jobs.gpus > 0 AND jobs.started < ? AND jobs.ended >= ?",
                     period.end, period.start);
       rows.next();) {
    if (!open.contains(rows.integer(0)))
      losses[rows.text(1)].push_back({*rows.number(2), *rows.number(3), *rows.number(4)});
  }
  return losses;
}

}  // namespace gpuward::store
