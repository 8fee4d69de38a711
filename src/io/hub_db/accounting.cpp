#include "io/hub_db/accounting.hpp"

#include <set>

#include "model/json.hpp"

namespace gpuward::store {
namespace {

constexpr int kMaxChanges = 500;

std::vector<fleet::PlacedPart> parts_in(Rows rows) {
  std::vector<fleet::PlacedPart> parts;
  while (rows.next()) parts.push_back({rows.text(0), Json::parse(rows.view(1))});
  return parts;
}

}  // namespace

void put_parts(Sqlite& sql, const std::string& node, const Parts& parts, double time) {
  Parts before;
  for (auto& each :
       parts_in(sql.query("SELECT node, body FROM parts WHERE node = ? AND gone IS NULL ORDER BY rowid", node)))
    before.push_back(std::move(each.part));
  if (before == parts) return;
  // A NIC with no GUID is known only by a name that every node has.
  const auto previous_location = [&](const Part& part) -> std::optional<fleet::PlacedPart> {
    const auto found = parts_in(sql.query(
        "SELECT node, body FROM parts WHERE kind = ? AND id = ? ORDER BY rowid DESC LIMIT 1", part.kind, part.id));
    return found.empty() || part.id == part.place ? std::nullopt : std::optional(found[0]);
  };
  for (const auto& c : fleet::changes_between(node, before, parts, time, previous_location))
    sql.run("INSERT INTO part_changes VALUES (?, ?, ?, ?, ?, ?)", c.time, c.node, c.kind, c.id, c.change, c.detail);
  sql.run("UPDATE parts SET gone = ? WHERE node = ? AND gone IS NULL", time, node);
  for (const auto& part : parts)
    sql.run("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, NULL, ?)", node, part.kind, part.id, dump(part));
}

std::vector<fleet::PlacedPart> all_parts(Sqlite& sql) {
  return parts_in(
      sql.query("SELECT node, body FROM parts WHERE gone IS NULL AND node IN (SELECT name FROM nodes) ORDER BY rowid"));
}

std::map<std::string, std::string> driver_versions(Sqlite& sql) {
  std::map<std::string, std::string> versions;
  // One GPU of each node is enough, and the unique index finds it without reading the others.
  Rows rows = sql.query(
      "SELECT name, (SELECT body ->> '$.versions.driver' FROM parts WHERE node = name AND kind = 'gpu' AND gone "
      "IS NULL LIMIT 1) FROM nodes");
  while (rows.next()) {
    if (!rows.text(1).empty()) versions[rows.text(0)] = rows.text(1);
  }
  return versions;
}

std::vector<fleet::PartChange> part_changes(Sqlite& sql) {
  std::vector<fleet::PartChange> changes;
  for (Rows rows = sql.query("SELECT * FROM part_changes ORDER BY rowid DESC LIMIT ?", kMaxChanges); rows.next();)
    changes.push_back({.time = *rows.number(0),
                       .node = rows.text(1),
                       .kind = rows.text(2),
                       .id = rows.text(3),
                       .change = rows.text(4),
                       .detail = rows.text(5)});
  return changes;
}

void put_assignments(Sqlite& sql, const std::string& node, const protocol::NodeReport& report) {
  const auto whole_seconds = [](double time) { return std::llround(time); };
  const auto record_of = [&](const std::string& id) {
    const auto job = std::ranges::find(report.jobs, id, &JobRecord::id);
    return job == report.jobs.end() ? JobRecord{.start = {report.time}} : *job;
  };
  std::set<std::tuple<std::string, std::string, int64_t>> fresh;
  for (const auto& assignment : report.assignments) {
    if (assignment.gpus > 0 && assignment.gpus <= 1024)
      fresh.emplace(assignment.job, assignment.type, std::llround(assignment.gpus * fleet::kWholeGpu));
  }
  std::vector<std::pair<int64_t, std::string>> over;
  for (Rows rows = sql.query("SELECT rowid, job, type, parts FROM tenures WHERE node = ? AND ended IS NULL", node);
       rows.next();) {
    if (fresh.erase({rows.text(1), rows.text(2), rows.integer(3)}) == 0)
      over.emplace_back(rows.integer(0), rows.text(1));
  }
  for (const auto& [row, job] : over) {
    sql.run("UPDATE tenures SET ended = max(started, ?) WHERE rowid = ?",
            whole_seconds(record_of(job).end.value_or(Instant{report.time}).seconds), row);
  }
  for (const auto& [id, type, parts] : fresh) {
    const JobRecord job = record_of(id);
    const double billed_until =
        sql.number("SELECT max(ended) FROM tenures WHERE node = ? AND job = ?", node, id).value_or(0);
    sql.run("INSERT INTO tenures VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)", node, id, type, parts, job.account, job.user,
            job.partition, whole_seconds(std::max(job.start.seconds, billed_until)));
  }
}

void visit_assignments(Sqlite& sql, const fleet::Period& period, const fleet::TakeAllocation& take) {
  std::string last_job;
  for (Rows rows = sql.query(
           "SELECT job, account, user, part_of, type, parts, started, coalesce(ended, (SELECT last_seen FROM nodes "
           "WHERE name = node), started) AS until FROM tenures WHERE started < ? AND until > max(?, started) ORDER BY "
           "job",
           period.end, period.start);
       rows.next(); last_job = rows.view(0)) {
    take({.job = rows.view(0),
          .account = rows.view(1),
          .user = rows.view(2),
          .partition = rows.view(3),
          .state = "",
          .type = rows.view(4),
          .parts = rows.integer(5),
          .start = rows.integer(6),
          .end = rows.integer(7),
          .is_new_job = rows.view(0) != last_job});
  }
}

void sync_outages(Sqlite& sql, const std::vector<Outage>& open, double now) {
  std::map<std::string, std::pair<int64_t, bool>> known;
  for (Rows rows = sql.query("SELECT node, rowid, level != '' FROM outages WHERE ended IS NULL"); rows.next();)
    known[rows.text(0)] = {rows.integer(1), rows.integer(2) != 0};
  for (const auto& outage : open) {
    // A fault's outage continues whoever takes the node over. Planned work ends when it turns into a fault.
    const auto row = known.find(outage.node);
    if (row != known.end() && (row->second.second || outage.level.empty())) {
      sql.run("UPDATE outages SET reason = ?1 WHERE rowid = ?2 AND reason != ?1", outage.reason, row->second.first);
      known.erase(row);
      continue;
    }
    const double earliest =
        row != known.end() ? now : sql.number("SELECT max(ended) FROM outages WHERE node = ?", outage.node).value_or(0);
    sql.run("INSERT INTO outages VALUES (?, ?, ?, ?, ?, ?, NULL)", outage.node, outage.reason, outage.level,
            outage.kind, outage.gpus, std::min(now, std::max(outage.started, earliest)));
  }
  for (const auto& [node, row] : known)
    sql.run("UPDATE outages SET ended = max(started, ?) WHERE rowid = ?", now, row.first);
}

std::vector<Outage> outages_in(Sqlite& sql, const fleet::Period& period) {
  std::vector<Outage> outages;
  for (Rows rows =
           sql.query("SELECT * FROM outages WHERE started < ?1 AND coalesce(ended, ?2) >= ?2 ORDER BY started DESC",
                     period.end, period.start);
       rows.next();) {
    outages.push_back({.node = rows.text(0),
                       .reason = rows.text(1),
                       .level = rows.text(2),
                       .kind = rows.text(3),
                       .gpus = static_cast<int>(rows.integer(4)),
                       .started = *rows.number(5),
                       .ended = rows.number(6)});
  }
  return outages;
}

void put_job_load(Sqlite& sql, int64_t key, const fleet::JobLoad& load) {
  const auto& [job, s] = load;
  sql.run("INSERT OR IGNORE INTO job_loads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", key,
          job.end ? std::optional(job.end->seconds) : std::nullopt, job.display_id(), job.account, job.name,
          s.gpu_model, s.gpus, s.nodes, s.mig, dump(s.power_histogram), s.duration_s, s.gpu_hours, s.utilization,
          s.peak_memory_mib, s.memory_total_mib, s.utilization_p95, s.sm_active_p95, s.dram_active_p95,
          s.power_limit_w);
}

void visit_job_loads(Sqlite& sql, const fleet::Period& period,
                     const std::function<void(const fleet::JobLoad&)>& visit) {
  fleet::JobLoad load;
  auto& [job, s] = load;
  for (Rows rows = sql.query("SELECT * FROM job_loads WHERE ended >= ? AND ended < ?", period.start, period.end);
       rows.next();) {
    int column = 2;
    for (std::string* text : {&job.id, &job.account, &job.name, &s.gpu_model}) *text = rows.view(column++);
    for (auto* count : {&s.gpus, &s.nodes}) *count = rows.number(column++);
    s.mig = rows.integer(column++) != 0;
    s.power_histogram.clear();
    for (auto list = rows.view(column++); take(list, "[") || take(list, ",");) {
      if (const auto samples = take_number<int64_t>(list)) s.power_histogram.push_back(*samples);
    }
    for (auto* figure : {&s.duration_s, &s.gpu_hours, &s.utilization, &s.peak_memory_mib, &s.memory_total_mib,
                         &s.utilization_p95, &s.sm_active_p95, &s.dram_active_p95, &s.power_limit_w})
      *figure = rows.number(column++);
    visit(load);
  }
}

void expire_accounting(Sqlite& sql, double before) {
  sql.run("DELETE FROM parts WHERE gone < ?", before);
  sql.run("DELETE FROM part_changes WHERE time < ?", before);
  sql.run("DELETE FROM tenures WHERE ended < ?", before);
  sql.run("DELETE FROM outages WHERE ended < ?", before);
}

fleet::UtilizationOf utilizations_in(Sqlite& sql, const fleet::Period& period) {
  struct Run {
    std::string id;
    double started;
    std::optional<double> utilization;
  };
  const auto key_of = [](const Run& run) { return std::pair<std::string_view, double>(run.id, run.started); };
  auto runs = std::make_shared<std::deque<Run>>();
  for (Rows rows = sql.query("SELECT id, started, utilization FROM jobs INDEXED BY jobs_for_reports WHERE started < ? "
                             "AND coalesce(ended, ?2) >= ?2 ORDER BY id, run",
                             period.end, period.start);
       rows.next();)
    runs->push_back({rows.text(0), *rows.number(1), rows.number(2)});
  if (!std::ranges::is_sorted(*runs, {}, key_of)) std::ranges::sort(*runs, {}, key_of);
  return [runs, key_of, last = runs->begin()](const fleet::Allocation& held) mutable -> std::optional<double> {
    const std::pair key(held.job, static_cast<double>(held.start) + 2);
    // Allocations mostly come in the same order, so the search starts among the next few runs.
    const auto near = last + std::min<ptrdiff_t>(4, runs->end() - last);
    const bool is_near = near != runs->end() && key_of(*last) <= key && key < key_of(*near);
    const auto after = is_near ? std::ranges::upper_bound(last, near, key, {}, key_of)
                               : std::ranges::upper_bound(*runs, key, {}, key_of);
    if (after == runs->begin()) return std::nullopt;
    last = after - 1;
    return last->id == held.job ? last->utilization : std::nullopt;
  };
}

std::map<std::string, fleet::LemonSigns> lemon_signs(Sqlite& sql, const fleet::Period& period) {
  std::map<std::string, fleet::LemonSigns> signs;
  for (Rows rows = sql.query(
           "SELECT node, count(DISTINCT body ->> '$.evidence.code') FROM findings WHERE body ->> 'rule' = 'gpu.xid' "
           "AND first_seen BETWEEN ? AND ? GROUP BY node",
           period.start, period.end);
       rows.next();)
    signs[rows.text(0)].distinct_xids = static_cast<int>(rows.integer(1));
  for (Rows rows = sql.query(
           "SELECT node, sum(1.0 / json_array_length(record, '$.nodes')) FROM jobs JOIN job_nodes ON job = key WHERE "
           "jobs.ended BETWEEN ? AND ? AND record ->> 'state' IN ('FAILED', 'NODE_FAIL') GROUP BY node",
           period.start, period.end);
       rows.next();)
    signs[rows.text(0)].failed_jobs = rows.number(1).value_or(0);
  for (Rows rows = sql.query("SELECT node, count(DISTINCT job) FROM suspects WHERE time BETWEEN ? AND ? GROUP BY node",
                             period.start, period.end);
       rows.next();)
    signs[rows.text(0)].held_up_jobs = static_cast<int>(rows.integer(1));
  return signs;
}

}  // namespace gpuward::store
