#include "store/spool.hpp"

#include "os/daemon.hpp"

namespace gpuward::store {
namespace {

constexpr int32_t kSpoolId = 0x67777273;
constexpr int64_t kPageBytes = 4096;

// One entry for each version, as for the hub's database.
constexpr const char* kSpoolSchema[] = {R"(
CREATE TABLE records (sequence INTEGER PRIMARY KEY AUTOINCREMENT, lane INTEGER NOT NULL, kind INTEGER NOT NULL,
                      stream TEXT NOT NULL, value_count INTEGER NOT NULL, time REAL NOT NULL, payload BLOB NOT NULL);
CREATE INDEX records_by_lane ON records (lane);
CREATE TABLE state (dropped_samples INTEGER NOT NULL, dropped_events INTEGER NOT NULL, bookmark TEXT NOT NULL);
INSERT INTO state VALUES (0, 0, '');
)"};

}  // namespace

// Each run numbers its records under a name of its own. A spool that was deleted, or restored from a disk image, can
// then never pass for one that the hub has already seen.
Spool::Spool(const std::string& path, size_t limit_bytes)
    : sql_(path), limit_(static_cast<int64_t>(limit_bytes)), run_(os::random_hex(8)) {
  sql_.migrate(kSpoolId, kSpoolSchema);
  sql_.script("PRAGMA cache_size = -256; PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 262144");
}

int64_t Spool::used_bytes() {
  return kPageBytes * static_cast<int64_t>(*sql_.number("PRAGMA page_count") - *sql_.number("PRAGMA freelist_count"));
}

void Spool::count_and_delete(int64_t sequence) {
  sql_.run(
      "UPDATE state SET dropped_samples = dropped_samples + value_count, dropped_events = dropped_events + lane "
      "FROM records WHERE sequence = ?",
      sequence);
  sql_.run("DELETE FROM records WHERE sequence = ?", sequence);
}

void Spool::add(std::span<const Entry> entries, const std::optional<std::string>& bookmark) {
  const std::lock_guard lock(mutex_);
  sql_.transaction([&] {
    for (const auto& entry : entries) {
      const int lane = static_cast<int>(entry.kind == link::Record::Kind::Samples ? Lane::Samples : Lane::Events);
      const auto is_full = [&] {
        return used_bytes() + static_cast<int64_t>(entry.payload.size()) + 4 * kPageBytes > limit_;
      };
      while (is_full()) {
        const auto victim =
            sql_.number("SELECT sequence FROM records WHERE lane <= ? ORDER BY lane, sequence LIMIT 1", lane);
        if (!victim) break;
        count_and_delete(static_cast<int64_t>(*victim));
      }
      if (is_full()) {
        sql_.run("UPDATE state SET dropped_samples = dropped_samples + ?, dropped_events = dropped_events + ?",
                 entry.values, lane);
      } else {
        sql_.run("INSERT INTO records VALUES (NULL, ?1, ?2, ?3 || '.' || ?1, ?4, ?5, ?6)", lane,
                 static_cast<int>(entry.kind), run_, entry.values, entry.time, Blob{entry.payload});
      }
    }
    if (bookmark) sql_.run("UPDATE state SET bookmark = ?", *bookmark);
  });
}

std::string Spool::bookmark() {
  const std::lock_guard lock(mutex_);
  return sql_.text("SELECT bookmark FROM state").value_or("");
}

std::vector<link::Record> Spool::oldest(Lane lane, size_t bytes) {
  const std::lock_guard lock(mutex_);
  std::vector<link::Record> records;
  size_t total = 0;
  for (Rows rows = sql_.query("SELECT kind, stream, sequence, payload FROM records WHERE lane = ? ORDER BY sequence",
                              static_cast<int>(lane));
       total <= bytes && rows.next();) {
    records.push_back({static_cast<link::Record::Kind>(rows.integer(0)), rows.text(1), rows.integer(2), rows.text(3)});
    total += records.back().payload.size();
  }
  return records;
}

void Spool::remove(std::span<const link::Record> delivered) {
  const std::lock_guard lock(mutex_);
  sql_.transaction([&] {
    for (const auto& record : delivered)
      sql_.run("DELETE FROM records WHERE sequence = ? AND stream = ?", record.sequence, record.stream);
  });
}

void Spool::drop(const link::Record& refused) {
  const std::lock_guard lock(mutex_);
  sql_.transaction([&] { count_and_delete(refused.sequence); });
}

Spool::Dropped Spool::dropped() {
  const std::lock_guard lock(mutex_);
  Rows rows = sql_.query("SELECT dropped_samples, dropped_events FROM state");
  return rows.next() ? Dropped{rows.integer(0), rows.integer(1)} : Dropped{};
}

std::optional<double> Spool::oldest_sample_time() {
  const std::lock_guard lock(mutex_);
  return sql_.number("SELECT time FROM records WHERE lane = 0 ORDER BY sequence LIMIT 1");
}

int64_t Spool::bytes() {
  const std::lock_guard lock(mutex_);
  return used_bytes();
}

}  // namespace gpuward::store
