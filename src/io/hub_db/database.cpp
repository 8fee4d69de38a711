#include "io/hub_db/database.hpp"

#include <cmath>

#include "base/os/log.hpp"

namespace gpuward::store {
namespace {

constexpr int32_t kApplicationId = 0x67777268;

// Each entry is one version's migration. Never change a released one; add another. Times are seconds since 1970.
constexpr const char* kSchema[] = {R"(
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE revocations (role TEXT, name TEXT, until REAL NOT NULL, PRIMARY KEY (role, name)) WITHOUT ROWID;
CREATE TABLE drain_grants (node TEXT PRIMARY KEY, granted REAL NOT NULL) WITHOUT ROWID;

CREATE TABLE nodes (name TEXT PRIMARY KEY, last_seen REAL NOT NULL, report TEXT NOT NULL);
CREATE TABLE streams (node TEXT, stream TEXT, sequence INTEGER NOT NULL, last_seen REAL NOT NULL,
                      PRIMARY KEY (node, stream)) WITHOUT ROWID;
CREATE TABLE unreadable (node TEXT NOT NULL, received REAL NOT NULL, kind INTEGER NOT NULL, why TEXT NOT NULL,
                         payload BLOB NOT NULL);

CREATE TABLE pieces (node TEXT NOT NULL, slot INTEGER NOT NULL, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL,
                     received REAL NOT NULL, block BLOB NOT NULL);
CREATE INDEX pieces_by_node ON pieces (node, slot, first_ms, last_ms, received);
CREATE TABLE chunks (node TEXT NOT NULL, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, block BLOB NOT NULL);
CREATE INDEX chunks_by_node ON chunks (node, last_ms, first_ms);

CREATE TABLE findings (key INTEGER PRIMARY KEY, owner TEXT NOT NULL, id TEXT NOT NULL, node TEXT NOT NULL,
                       first_seen REAL NOT NULL, last_seen REAL NOT NULL, closed REAL, body TEXT NOT NULL);
CREATE INDEX findings_by_id ON findings (owner, id);
CREATE INDEX findings_open ON findings (owner) WHERE closed IS NULL;
CREATE INDEX findings_by_node ON findings (node);
CREATE TABLE finding_jobs (job_id TEXT, finding INTEGER REFERENCES findings ON DELETE CASCADE,
                           PRIMARY KEY (job_id, finding)) WITHOUT ROWID;
CREATE INDEX finding_jobs_by_finding ON finding_jobs (finding);
CREATE TABLE actions (key INTEGER PRIMARY KEY, node TEXT NOT NULL, time REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX actions_by_node ON actions (node);

CREATE TABLE jobs (key INTEGER PRIMARY KEY, id TEXT NOT NULL, run INTEGER NOT NULL, array_job_id TEXT NOT NULL,
                   user TEXT NOT NULL, uid INTEGER, started REAL NOT NULL, ended REAL, gpus INTEGER,
                   is_final INTEGER NOT NULL DEFAULT 0, verdict TEXT, headline TEXT, utilization REAL,
                   search TEXT NOT NULL, record TEXT NOT NULL, UNIQUE (id, run));
CREATE INDEX jobs_by_start ON jobs (started);
CREATE INDEX jobs_by_array ON jobs (array_job_id) WHERE array_job_id != '';
CREATE INDEX jobs_unfinished ON jobs (ended) WHERE NOT is_final;
CREATE TABLE job_nodes (job INTEGER REFERENCES jobs ON DELETE CASCADE, node TEXT, ended REAL, gpu_indices TEXT,
                        PRIMARY KEY (job, node)) WITHOUT ROWID;
CREATE INDEX job_nodes_by_node ON job_nodes (node, ended);
CREATE TABLE cards (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, card BLOB NOT NULL);
)",
                                   R"(
CREATE TABLE diagnoses (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, diagnosis BLOB NOT NULL);
CREATE TABLE suspects (node TEXT, job INTEGER REFERENCES jobs ON DELETE CASCADE, kind TEXT, time REAL NOT NULL,
                       summary TEXT NOT NULL, PRIMARY KEY (node, job, kind)) WITHOUT ROWID;
CREATE INDEX suspects_by_job ON suspects (job);
)",
                                   R"(
CREATE TABLE fabrics (node TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE queue_pairs (node TEXT NOT NULL, first_seen REAL NOT NULL, ended REAL, body TEXT NOT NULL);
CREATE INDEX queue_pairs_by_node ON queue_pairs (node, ended);
CREATE TABLE drops (minute INTEGER, key TEXT, first_seen REAL NOT NULL, last_seen REAL NOT NULL,
                    packets INTEGER NOT NULL, is_lower_bound INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (minute, key));
)",
                                   R"(
CREATE TABLE parts (node TEXT, kind TEXT, id TEXT, gone REAL, body TEXT NOT NULL, UNIQUE (node, kind, id));
CREATE INDEX parts_by_id ON parts (kind, id);
CREATE TABLE part_changes (time REAL NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL, id TEXT NOT NULL,
                           change TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE tenures (node TEXT NOT NULL, job TEXT NOT NULL, type TEXT NOT NULL, parts INTEGER NOT NULL,
                      account TEXT NOT NULL, user TEXT NOT NULL, part_of TEXT NOT NULL, started INTEGER NOT NULL,
                      ended INTEGER);
CREATE INDEX tenures_open ON tenures (node) WHERE ended IS NULL;
CREATE INDEX tenures_by_job ON tenures (job, node);
CREATE TABLE outages (node TEXT NOT NULL, reason TEXT NOT NULL, level TEXT NOT NULL, class TEXT NOT NULL,
                      gpus INTEGER NOT NULL, started REAL NOT NULL, ended REAL);
CREATE INDEX outages_by_end ON outages (ended);
CREATE INDEX outages_by_node ON outages (node);
CREATE TABLE job_loads (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, summary TEXT NOT NULL);
)",
                                   R"(
CREATE TABLE job_states (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, state BLOB NOT NULL);
CREATE TABLE awaited_samples (node TEXT, job INTEGER REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (node, job)) WITHOUT ROWID;
CREATE INDEX awaited_samples_by_job ON awaited_samples (job);
CREATE TABLE goodput_facts (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, facts TEXT NOT NULL);
CREATE TABLE goodput_slices (job INTEGER REFERENCES jobs ON DELETE CASCADE, number INTEGER, started REAL NOT NULL,
                             ended REAL NOT NULL, gpus REAL NOT NULL, cause INTEGER NOT NULL, node TEXT NOT NULL,
                             part TEXT NOT NULL, is_hardware INTEGER NOT NULL, is_uncertain INTEGER NOT NULL,
                             PRIMARY KEY (job, number)) WITHOUT ROWID;
CREATE INDEX goodput_of_hardware ON goodput_slices (job) WHERE is_hardware;
CREATE INDEX jobs_by_uid ON jobs (uid, started) WHERE gpus IS NOT 0;
CREATE INDEX jobs_by_user ON jobs (user, started) WHERE gpus IS NOT 0;
CREATE INDEX jobs_by_account ON jobs (record ->> 'account', started) WHERE gpus IS NOT 0;
CREATE INDEX jobs_by_state ON jobs (record ->> 'state', started) WHERE gpus IS NOT 0;
CREATE TABLE enrolments (node TEXT PRIMARY KEY, address TEXT, enrolled REAL, admitted REAL) WITHOUT ROWID;
CREATE TABLE owner_warnings (user TEXT, job_id TEXT, kind TEXT, time REAL NOT NULL,
                             job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
                             PRIMARY KEY (user, job_id, kind)) WITHOUT ROWID;
CREATE INDEX owner_warnings_by_job ON owner_warnings (job);
CREATE TABLE uncommented_jobs (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE);
CREATE TABLE new_faults (key INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
CREATE TABLE queued_failures (job INTEGER REFERENCES jobs ON DELETE CASCADE, id TEXT, PRIMARY KEY (job, id)) WITHOUT ROWID;
CREATE TABLE silences (key INTEGER PRIMARY KEY AUTOINCREMENT, ends REAL NOT NULL, body TEXT NOT NULL);
CREATE INDEX silences_by_end ON silences (ends);
CREATE TABLE unjudged_jobs (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE);
INSERT INTO unjudged_jobs SELECT key FROM jobs WHERE is_final;
CREATE INDEX jobs_by_search ON jobs (started, key, search, gpus);
CREATE INDEX jobs_for_reports ON jobs (id, run, started, ended, gpus, utilization, user, array_job_id,
                                       record ->> 'array_task_id', record ->> 'account', record ->> 'partition');
CREATE TABLE abridged_cards (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, card BLOB NOT NULL);
ALTER TABLE job_loads RENAME TO job_summaries;
CREATE TABLE job_loads (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, ended REAL, id TEXT, account TEXT,
                        name TEXT, gpu_model TEXT, gpus INTEGER, nodes INTEGER, mig INTEGER, power_histogram TEXT,
                        duration_s REAL, gpu_hours REAL, utilization REAL, peak_memory_mib REAL, memory_total_mib REAL,
                        utilization_p95 REAL, sm_active_p95 REAL, dram_active_p95 REAL, power_limit_w REAL);
INSERT INTO job_loads SELECT job, ended,
  iif(record ->> 'array_task_id' != '', array_job_id || '_' || (record ->> 'array_task_id'), id), record ->> 'account',
  record ->> 'name', summary ->> 'gpu_model', summary ->> 'gpus', summary ->> 'nodes', summary ->> 'mig',
  summary ->> 'power_histogram', summary ->> 'duration_s', summary ->> 'gpu_hours', summary ->> 'utilization',
  summary ->> 'peak_memory_mib', summary ->> 'memory_total_mib', summary ->> 'utilization_p95',
  summary ->> 'sm_active_p95', summary ->> 'dram_active_p95', summary ->> 'power_limit_w'
  FROM job_summaries JOIN jobs ON key = job WHERE json_valid(summary);
DROP TABLE job_summaries;
)"};

}  // namespace

Database::Database(const std::string& path) : path_(path), writer_(path) {
  writer_.migrate(kApplicationId, kSchema);
  writer_.script("PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 16777216");
}

void Database::commit(const std::vector<Waiting*>& group) {
  try {
    writer_.transaction([&] {
      for (Waiting* each : group) {
        try {
          writer_.transaction([&] { each->work(writer_); });
        } catch (...) {
          if (!writer_.is_in_transaction()) throw;  // SQLite rolled back the whole group.
          each->error = std::current_exception();
        }
      }
    });
  } catch (...) {
    for (Waiting* each : group) each->error = std::current_exception();
  }
}

void Database::write(const Work& work) {
  Waiting own{work};
  std::unique_lock lock(mutex_);
  waiting_.push_back(&own);
  committed_.wait(lock, [&] { return own.is_done || !is_committing_; });
  if (!own.is_done) {
    is_committing_ = true;
    const auto group = std::exchange(waiting_, {});
    lock.unlock();
    commit(group);
    lock.lock();
    for (Waiting* each : group) each->is_done = true;
    is_committing_ = false;
    committed_.notify_all();
  }
  if (own.error) std::rethrow_exception(own.error);
}

void Database::shrink() {
  constexpr double kSparePages = 2048;
  const auto free_pages = [&] { return *read([](Sqlite& sql) { return sql.number("PRAGMA freelist_count"); }); };
  // Small steps let other writes run in between. A file that was restored from SQL text cannot shrink.
  for (double before = INFINITY, now = free_pages(); now > kSparePages && now < before;
       before = std::exchange(now, free_pages()))
    write([](Sqlite& sql) { sql.run("PRAGMA incremental_vacuum(512)"); });
}

Database::Size Database::size() {
  return read([](Sqlite& sql) {
    const double page = *sql.number("PRAGMA page_size");
    const double pages = *sql.number("PRAGMA page_count");
    return Size{.file_bytes = page * pages, .used_bytes = page * (pages - *sql.number("PRAGMA freelist_count"))};
  });
}

void Database::checkpoint() const { Sqlite(path_).script("PRAGMA wal_checkpoint(PASSIVE)"); }

void Database::close() {
  std::unique_lock lock(mutex_);
  committed_.wait(lock, [&] { return !is_committing_; });
  is_committing_ = true;
  lock.unlock();
  try {
    writer_.script("PRAGMA wal_checkpoint(TRUNCATE)");
  } catch (const DatabaseError& error) {
    os::log_warning("cannot checkpoint the database, so its -wal file is still needed: {}", error.what());
  }
}

void Database::with_reader(const Work& work) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Sqlite> reader;
  if (!idle_readers_.empty()) {
    reader = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  lock.unlock();
  if (!reader) reader = std::make_unique<Sqlite>(path_);
  reader->snapshot([&] { work(*reader); });
  lock.lock();
  idle_readers_.push_back(std::move(reader));
}

std::optional<std::string> get_setting(Sqlite& sql, std::string_view name) {
  return sql.text("SELECT value FROM settings WHERE name = ?", name);
}

void put_setting(Sqlite& sql, std::string_view name, std::string_view value) {
  sql.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value);
}

void put_revocation(Sqlite& sql, std::string_view role, std::string_view name, double time) {
  sql.run("INSERT OR REPLACE INTO revocations VALUES (?, ?, ?)", role, name, time);
}

std::optional<double> get_revocation(Sqlite& sql, std::string_view role, std::string_view name) {
  return sql.number("SELECT until FROM revocations WHERE role = ? AND name = ?", role, name);
}

void expire_history(Sqlite& sql, double before, double samples_before, double streams_before) {
  sql.run(
      "DELETE FROM awaited_samples WHERE job IN "
      "(SELECT key FROM awaited_samples JOIN jobs ON key = job WHERE ended < ?)",
      samples_before);
  sql.run("DELETE FROM jobs WHERE started < ?1 AND ended < ?1 AND is_final", before);
  sql.run("DELETE FROM findings WHERE closed < ?", before);
  sql.run("DELETE FROM actions WHERE time < ?", before);
  sql.run("DELETE FROM silences WHERE ends < ?", before);
  sql.run("DELETE FROM streams WHERE last_seen < ?", streams_before);
  sql.run("DELETE FROM unreadable WHERE received < ?", samples_before);
}

}  // namespace gpuward::store
