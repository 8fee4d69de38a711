#include "io/hub_db/jobs.hpp"

#include <set>

#include "base/json_reader.hpp"
#include "base/natural_order.hpp"
#include "model/json.hpp"
#include "protocol/series_codec.hpp"

namespace gpuward::store {
namespace {

constexpr size_t kMaxCardBytes = size_t{1} << 30;
constexpr std::string_view kColumns = "started || ':' || key, key, is_final, record, verdict, headline, utilization";

StoredJob job_at(const Rows& rows) {
  return {rows.integer(1),
          rows.integer(2) != 0,
          {from_json_text<JobRecord>(rows.view(3)), rows.text(4), rows.text(5), rows.number(6)}};
}

// A job reported by agents has its nodes only in job_nodes. If they were in its record, the cost of each node's report
// would grow with the job's size.
StoredJob with_nodes(Sqlite& sql, StoredJob job) {
  Strings& nodes = job.view.job.nodes;
  if (!nodes.empty()) return job;
  nodes = sql.column("SELECT node FROM job_nodes WHERE job = ?", job.key);
  std::ranges::sort(nodes, NaturalOrder());
  return job;
}

template <class... Values>
std::optional<StoredJob> select_as_stored(Sqlite& sql, std::string_view rest, const Values&... values) {
  Rows rows = sql.query(fmt::format("SELECT {} FROM jobs {}", kColumns, rest), values...);
  return rows.next() ? std::optional(job_at(rows)) : std::nullopt;
}

template <class... Values>
std::vector<StoredJob> select(Sqlite& sql, std::string_view rest, const Values&... values) {
  std::vector<StoredJob> jobs;
  for (Rows rows = sql.query(fmt::format("SELECT {} FROM jobs {}", kColumns, rest), values...); rows.next();)
    jobs.push_back(with_nodes(sql, job_at(rows)));
  return jobs;
}

std::optional<std::string> unpacked_card(Rows rows) {
  if (!rows.next()) return std::nullopt;
  auto card = series::decompress(rows.view(0), kMaxCardBytes);
  if (!card) throw DatabaseError("a stored card is unusable: " + card.error());
  return std::move(*card);
}

// Distinguishes the runs of one job id.
int64_t run_of(const JobRecord& job) { return job.submit ? static_cast<int64_t>(job.submit->seconds) : job.attempt; }

std::optional<StoredJob> find_run(Sqlite& sql, const JobRecord& job) {
  return select_as_stored(sql, "WHERE id = ? AND run = ?", job.id, run_of(job));
}

// Sets the attempt. A workload keeps its name from one run to the next, and no node knows which run it has.
void assign_attempt(Sqlite& sql, JobRecord& job) {
  const auto last = select_as_stored(sql, "WHERE id = ? ORDER BY run DESC LIMIT 1", job.id);
  if (!last) return;
  const JobRecord& before = last->record();
  const bool is_new = before.end && (last->is_final || job.start > *before.end);
  job.attempt = before.attempt + is_new;
  job.start = std::max(job.start, is_new ? *before.end : before.attempt > 0 ? before.start : job.start);
}

int64_t save(Sqlite& sql, const JobRecord& job) {
  const std::string search =
      lower(fmt::format("{}\n{}\n{}\n{}\n{}", job.id, job.display_id(), job.name, job.user, job.account));
  const auto key = sql.number(
      "INSERT INTO jobs (id, run, array_job_id, user, uid, started, ended, gpus, search, record) VALUES (?1, ?2, ?3, "
      "?4, ?5, ?6, ?7, ?8, ?9, ?10) "
      "ON CONFLICT DO UPDATE SET (array_job_id, user, uid, started, ended, gpus, search, record) = (?3, ?4, ?5, ?6, "
      "?7, ?8, ?9, ?10) RETURNING key",
      job.id, run_of(job), job.array_job_id, job.user, job.uid, job.start.seconds,
      job.end ? std::optional(job.end->seconds) : std::nullopt, job.gpus, search, dump(job));
  return static_cast<int64_t>(key.value());
}

// Keeps the fields that a later, less complete source omits. Slurm lists fewer and fewer nodes while a job completes.
void keep_known(JobRecord& job, const JobRecord& known) {
  for (const auto text : {&JobRecord::name, &JobRecord::account, &JobRecord::partition, &JobRecord::user,
                          &JobRecord::cluster, &JobRecord::array_job_id, &JobRecord::array_task_id, &JobRecord::qos}) {
    if ((job.*text).empty()) job.*text = known.*text;
  }
  const std::set<std::string> listed(known.nodes.begin(), known.nodes.end());
  std::erase_if(job.nodes, [&](const std::string& node) { return listed.contains(node); });
  job.nodes.insert(job.nodes.begin(), known.nodes.begin(), known.nodes.end());
  job.attempt = std::max(job.attempt, known.attempt);
  if (!job.gpus) job.gpus = known.gpus;
  if (!job.cpus) job.cpus = known.cpus;
  if (!job.memory_mib) job.memory_mib = known.memory_mib;
  // Accounting names no limit for a job that has its partition's.
  if (!job.time_limit_s && job.end) job.time_limit_s = known.time_limit_s;
  if (known.uid) job.uid = known.uid;
}

// Returns the ways to reach the filter's jobs with the least reading. Left to itself, SQLite walks all jobs by their
// start, which takes seconds if few of them match. An owner's jobs are found by uid and by name.
Strings job_sources(const JobFilter& filter) {
  if (filter.running == true) return {"INDEXED BY jobs_unfinished WHERE"};
  if (!filter.node.empty()) return {"NOT INDEXED WHERE"};
  if (filter.owner) return {"INDEXED BY jobs_by_uid WHERE uid = ?4 AND", "INDEXED BY jobs_by_user WHERE user = ?5 AND"};
  if (!filter.user.empty()) return {"INDEXED BY jobs_by_user WHERE"};
  if (!filter.account.empty()) return {"INDEXED BY jobs_by_account WHERE"};
  return {filter.state.empty() ? "INDEXED BY jobs_by_search WHERE" : "INDEXED BY jobs_by_state WHERE"};
}

// SQLite finds a word quicker with GLOB than with instr.
std::string pattern_containing(std::string_view word) {
  std::string pattern = "*";
  for (const char c : word) pattern += contains("*?[", {&c, 1}) ? fmt::format("[{}]", c) : std::string(1, c);
  return pattern + "*";
}

// The conditions are tested in this order, so a job that lacks the word costs only that test.
std::string job_conditions(const JobFilter& filter) {
  std::string text = "started <= ?1 AND search GLOB ?3 AND gpus IS NOT 0 AND (+started, +key) < (?1, ?2)";
  if (words(filter.search).size() > 1)
    text += " AND NOT EXISTS (SELECT 1 FROM json_each(?11) WHERE NOT instr(search, value))";
  if (filter.owner) text += " AND coalesce(uid = ?4, user = ?5 AND user != '')";
  if (filter.running) text += *filter.running ? " AND NOT is_final AND ended IS NULL" : " AND ended IS NOT NULL";
  if (!filter.node.empty()) text += " AND key IN (SELECT job FROM job_nodes WHERE node = ?6)";
  if (!filter.user.empty()) text += " AND user = ?7";
  if (!filter.account.empty()) text += " AND record ->> 'account' = ?8";
  if (!filter.state.empty()) text += " AND record ->> 'state' = ?9";
  return text;
}

}  // namespace

void put_slurm_job(Sqlite& sql, JobRecord job) {
  // Accounting reports a job that shrank as a new one, submitted and started at that moment.
  if (job.submit == job.start && !find_run(sql, job)) {
    for (const auto& whole :
         select(sql, "WHERE id = ?1 AND started < ?2 AND coalesce(ended, ?2) >= ?2", job.id, job.start.seconds)) {
      job.submit = whole.record().submit;
      job.start = whole.record().start;
    }
  }
  if (const auto known = find_run(sql, job)) {
    keep_known(job, known->record());
    if (known->is_final || job == known->record()) return;
  } else if (const auto before = select(sql, "WHERE id = ? AND run < ? ORDER BY run DESC LIMIT 1", job.id, run_of(job));
             !before.empty() && before[0].record().user == job.user &&
             job.submit->seconds - before[0].record().end.value_or(*job.submit).seconds < kDay) {
    job.attempt = std::max(job.attempt, before[0].record().attempt + 1);  // Accounting does not count requeues.
  }
  const int64_t key = save(sql, job);
  for (const auto& node : job.nodes) sql.run("INSERT OR IGNORE INTO job_nodes (job, node) VALUES (?, ?)", key, node);
}

bool needs_name(Sqlite& sql, const JobRecord& job) {
  return !sql.number("SELECT 1 FROM jobs WHERE id = ? AND run = ? AND (is_final OR record ->> 'name' != '')", job.id,
                     run_of(job));
}

void put_node_jobs(Sqlite& sql, const std::string& node, const std::vector<JobRecord>& jobs, double time) {
  std::map<int64_t, double> ended;
  for (Rows rows = sql.query("SELECT job FROM job_nodes WHERE node = ? AND ended IS NULL", node); rows.next();)
    ended[rows.integer(0)] = time;
  for (JobRecord job : jobs) {
    job.submit.reset();
    job.uid.reset();
    if (job.is_workload()) assign_attempt(sql, job);
    const auto known = find_run(sql, job);
    if (known && !job.user.empty() && !known->record().user.empty() && job.user != known->record().user) continue;
    const auto end = std::exchange(job.end, std::nullopt);
    const bool was_here = known && sql.number("SELECT 1 FROM job_nodes WHERE job = ? AND node = ?", known->key, node);
    if (known && (known->is_final || (end && was_here && !ended.contains(known->key)))) continue;
    job.state = "RUNNING";
    if (known) {
      job.gpus = known->record().gpus.value_or(0) + (was_here ? 0 : job.gpus.value_or(0));
      job.start = std::min(job.start, known->record().start);
      keep_known(job, known->record());
    }
    job.nodes.clear();
    const int64_t key = known && job == known->record() ? known->key : save(sql, job);
    sql.run(
        "INSERT INTO job_nodes (job, node) VALUES (?, ?) ON CONFLICT DO UPDATE SET ended = NULL WHERE ended NOT NULL",
        key, node);
    ended.erase(key);
    if (end) ended[key] = end->seconds;
  }
  for (const auto& [key, end] : ended) {
    sql.run("UPDATE job_nodes SET ended = ? WHERE job = ? AND node = ?", end, key, node);
    if (sql.number("SELECT 1 FROM job_nodes WHERE job = ? AND ended IS NULL", key)) continue;
    end_job(sql, select(sql, "WHERE key = ?", key).at(0),
            sql.number("SELECT max(ended) FROM job_nodes WHERE job = ?", key).value());
  }
}

void end_job(Sqlite& sql, const StoredJob& job, double time) {
  JobRecord record = job.record();
  if (record.end) return;
  record.end = Instant{std::max(std::floor(time), record.start.seconds)};
  record.state = "ENDED";
  save(sql, record);
}

std::vector<StoredJob> jobs_without_card(Sqlite& sql) { return select(sql, "WHERE NOT is_final ORDER BY ended"); }

std::vector<StoredJob> runs_of_job(Sqlite& sql, const std::string& id) {
  return select(sql, "WHERE id = ? ORDER BY started, run", id);
}

std::vector<StoredJob> runs_of_array(Sqlite& sql, const std::string& id, const std::string& task) {
  return select(sql,
                "WHERE array_job_id = ?1 AND array_job_id != '' AND (?2 = '' OR instr(search, ?1 || '_' || ?2 || "
                "char(10))) ORDER BY started, run",
                id, task);
}

protocol::Page<protocol::JobView> list_jobs(Sqlite& sql, const JobFilter& filter, const Paging& paging) {
  const auto cursor = split(paging.after, ':');
  const Owner owner = filter.owner.value_or(Owner{});
  constexpr std::string_view kNewest = "ORDER BY started DESC, key DESC LIMIT ?10";
  Strings keys;
  for (const auto& source : job_sources(filter))
    keys.push_back(
        fmt::format("SELECT key FROM (SELECT key FROM jobs {} {} {})", source, job_conditions(filter), kNewest));
  // A parameter can be bound only if the statement names it, and the conditions name ?11 only for several words.
  const std::string text = fmt::format("SELECT {} FROM jobs NOT INDEXED WHERE key IN ({}) AND ?11 NOT NULL {}",
                                       kColumns, join(keys, " UNION "), kNewest);
  const std::string search = lower(filter.search);
  const auto wanted = words(search);
  const bool has_cursor = cursor.size() == 2;
  return page_of(
      sql.query(text, has_cursor ? to_number<double>(cursor[0]) : 1e18, has_cursor ? to_number<int64_t>(cursor[1]) : 0,
                pattern_containing(wanted.empty() ? "" : wanted[0]), owner.uid, owner.user, filter.node, filter.user,
                filter.account, filter.state, paging.limit + 1, dump(wanted)),
      paging, [&](const Rows& rows) { return with_nodes(sql, job_at(rows)).view; });
}

int count_running_jobs(Sqlite& sql) {
  return static_cast<int>(
      sql.count("SELECT count(*) FROM jobs WHERE NOT is_final AND ended IS NULL AND gpus IS NOT 0"));
}

size_t count_array_tasks(Sqlite& sql, const std::vector<std::string_view>& array_ids) {
  return sql.count(
      "SELECT count(*) FROM jobs WHERE array_job_id != '' AND array_job_id IN (SELECT value FROM json_each(?))",
      dump(array_ids));
}

bool is_job_final(Sqlite& sql, int64_t key) {
  return sql.number("SELECT 1 FROM jobs WHERE key = ? AND is_final", key).has_value();
}

bool is_job_open(Sqlite& sql, int64_t key) {
  return sql.number("SELECT 1 FROM jobs WHERE key = ? AND NOT is_final", key).has_value();
}

bool put_job_utilization(Sqlite& sql, int64_t key, std::optional<double> utilization) {
  return sql.run("UPDATE jobs SET utilization = ? WHERE key = ? AND NOT is_final", utilization, key) > 0;
}

void put_job_summary(Sqlite& sql, int64_t key, const protocol::JobView& view) {
  sql.run("UPDATE jobs SET verdict = ?, headline = ?, utilization = ? WHERE key = ?", view.verdict, view.headline,
          view.utilization, key);
}

void put_card(Sqlite& sql, int64_t key, int gpus, std::string_view card_json, const Strings& awaited) {
  sql.run(
      "UPDATE jobs SET is_final = 1, gpus = coalesce(gpus, ?1), record = json_set(record, '$.gpus', coalesce(gpus, "
      "?1)) WHERE key = ?2",
      gpus, key);
  sql.run("INSERT OR REPLACE INTO cards VALUES (?, ?)", key, Blob{series::compress(card_json)});
  sql.run("DELETE FROM unjudged_jobs WHERE job = ?", key);
  for (const auto& node : awaited) sql.run("INSERT OR IGNORE INTO awaited_samples VALUES (?, ?)", node, key);
  if (awaited.empty()) sql.run("DELETE FROM job_states WHERE job = ?", key);
}

std::map<std::string, double> awaited_nodes(Sqlite& sql) {
  std::map<std::string, double> nodes;
  for (Rows rows = sql.query("SELECT node, min(ended) FROM awaited_samples JOIN jobs ON key = job GROUP BY node");
       rows.next();)
    nodes[rows.text(0)] = rows.number(1).value_or(0);
  return nodes;
}

void reopen_jobs(Sqlite& sql, const std::string& node, double delivered_until, double samples_from) {
  for (const auto& job : select(sql, "WHERE key IN (SELECT job FROM awaited_samples WHERE node = ?) AND ended < ?",
                                node, delivered_until)) {
    sql.run("DELETE FROM awaited_samples WHERE node = ? AND job = ?", node, job.key);
    if (job.record().start.seconds < samples_from) continue;
    sql.run("UPDATE jobs SET is_final = 0 WHERE key = ?", job.key);
    sql.run("DELETE FROM cards WHERE job = ?", job.key);
    sql.run("DELETE FROM abridged_cards WHERE job = ?", job.key);
    sql.run("DELETE FROM job_loads WHERE job = ?", job.key);
  }
}

std::vector<StoredJob> unjudged_jobs(Sqlite& sql, int64_t limit) {
  return select(sql, "WHERE key IN (SELECT job FROM unjudged_jobs ORDER BY job DESC LIMIT ?)", limit);
}

bool is_unjudged(Sqlite& sql, int64_t key) {
  return sql.number("SELECT 1 FROM unjudged_jobs WHERE job = ?", key).has_value();
}

std::optional<std::string> get_card(Sqlite& sql, int64_t key) {
  return unpacked_card(sql.query("SELECT card FROM cards WHERE job = ?", key));
}

void put_abridged_card(Sqlite& sql, int64_t key, std::string_view card_json) {
  sql.run("INSERT OR REPLACE INTO abridged_cards VALUES (?, ?)", key, Blob{series::compress(card_json)});
}

std::optional<std::string> get_abridged_card(Sqlite& sql, int64_t key) {
  return unpacked_card(sql.query("SELECT card FROM abridged_cards WHERE job = ?", key));
}

void put_gpu_indices(Sqlite& sql, int64_t key, const std::string& node, const std::string& indices) {
  sql.run("UPDATE job_nodes SET gpu_indices = ? WHERE job = ? AND node = ?", indices, key, node);
}

std::optional<std::string> get_gpu_indices(Sqlite& sql, int64_t key, const std::string& node) {
  return sql.text("SELECT gpu_indices FROM job_nodes WHERE job = ? AND node = ? AND gpu_indices NOT NULL", key, node);
}

}  // namespace gpuward::store
