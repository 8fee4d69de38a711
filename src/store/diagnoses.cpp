#include "store/diagnoses.hpp"

#include <algorithm>

#include "series/codec.hpp"

namespace gpuward::store {
namespace {

constexpr size_t kMostDiagnosisBytes = size_t{64} << 20;
constexpr int64_t kMostRows = 200;

}  // namespace

std::vector<std::pair<std::string, double>> ended_with_open_findings(Sqlite& sql) {
  std::vector<std::pair<std::string, double>> owners;
  for (Rows rows = sql.query("SELECT DISTINCT owner, ended FROM findings INDEXED BY findings_open JOIN jobs ON "
                             "jobs.key = CAST(substr(owner, 5) AS INTEGER) "
                             "WHERE closed IS NULL AND owner GLOB 'why/*' AND ended NOT NULL");
       rows.next();)
    owners.emplace_back(rows.text(0), *rows.number(1));
  return owners;
}

void put_diagnosis(Sqlite& sql, int64_t job, std::string_view json) {
  sql.run("INSERT OR REPLACE INTO diagnoses VALUES (?, ?)", job, Blob{series::compress(json)});
}

std::optional<std::string> get_diagnosis(Sqlite& sql, int64_t job) {
  const auto packed = sql.text("SELECT diagnosis FROM diagnoses WHERE job = ?", job);
  if (!packed) return std::nullopt;
  auto json = series::decompress(*packed, kMostDiagnosisBytes);
  if (!json) throw Error("a stored diagnosis is unusable: " + json.error());
  return std::move(*json);
}

void put_suspicion(Sqlite& sql, int64_t job, const Suspicion& suspicion) {
  sql.run("INSERT OR REPLACE INTO suspects VALUES (?, ?, ?, ?, ?)", suspicion.node, job, suspicion.kind, suspicion.time,
          suspicion.summary);
}

void withdraw_suspicions(Sqlite& sql, int64_t job, std::string_view kind) {
  sql.run("DELETE FROM suspects WHERE job = ? AND kind = ?", job, kind);
}

std::vector<Suspicion> suspicions_of(Sqlite& sql, const std::string& node, double since) {
  std::vector<Suspicion> all;
  for (Rows rows = sql.query("SELECT kind, min(time), summary FROM suspects WHERE node = ? AND time >= ? GROUP BY job "
                             "ORDER BY 2 DESC LIMIT ?",
                             node, since, kMostRows);
       rows.next();)
    all.push_back({node, rows.text(0), *rows.number(1), rows.text(2)});
  return all;
}

std::map<std::string, int> count_suspicions(Sqlite& sql, double since) {
  std::map<std::string, int> counts;
  for (Rows rows = sql.query("SELECT node, count(DISTINCT job) FROM suspects WHERE time >= ? GROUP BY node", since);
       rows.next();)
    counts[rows.text(0)] = static_cast<int>(rows.integer(1));
  return counts;
}

std::vector<link::ActionView> drains_of(Sqlite& sql, const std::string& node, double from, double to) {
  std::vector<link::ActionView> actions;
  for (Rows rows = sql.query("SELECT time, body ->> 'action', body ->> 'summary' FROM actions WHERE node = ? AND time "
                             "BETWEEN ? AND ? AND "
                             "body ->> 'action' NOT LIKE '%-intent' ORDER BY key DESC LIMIT ?",
                             node, from, to, kMostRows);
       rows.next();)
    actions.push_back({Instant{*rows.number(0)}, node, rows.text(1), rows.text(2)});
  std::ranges::reverse(actions);
  return actions;
}

}  // namespace gpuward::store
