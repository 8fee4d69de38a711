#include "io/hub_db/fabric.hpp"

#include <set>

#include "io/hub_db/database.hpp"
#include "io/hub_db/findings.hpp"

namespace gpuward::store {
namespace {

constexpr int64_t kMaxDropRows = 500'000;
// The tolerance, in seconds, between a node's clock and a switch's or a capture's.
constexpr double kSkew = 2;

}  // namespace

Strings nodes_with_fabric_findings(Sqlite& sql) {
  return sql.column(
      "SELECT DISTINCT node FROM findings INDEXED BY findings_open WHERE closed IS NULL AND "
      "owner GLOB 'fabric/*'");
}

Findings open_fabric_findings(Sqlite& sql, int64_t limit) {
  return findings_in(
      sql.query("SELECT first_seen, closed, body FROM findings INDEXED BY findings_open WHERE closed IS NULL AND id "
                "GLOB 'fabric.*' "
                "AND id NOT GLOB 'fabric.qos_mismatch*' ORDER BY body ->> 'severity', key DESC LIMIT ?",
                limit));
}

std::optional<double> start_of_open_drops(Sqlite& sql) {
  return sql.number(
      "SELECT min(first_seen) FROM findings INDEXED BY findings_open WHERE closed IS NULL AND id GLOB "
      "'fabric.switch_drops*'");
}

Findings open_pause_faults(Sqlite& sql) {
  return findings_in(
      sql.query("SELECT first_seen, closed, body FROM findings INDEXED BY findings_open WHERE closed IS NULL AND id "
                "GLOB 'fabric.pause_*' LIMIT 16"));
}

Findings scan_faults_of(Sqlite& sql, const JobRecord& job, double until) {
  return findings_in(
      sql.query("SELECT first_seen, closed, body FROM finding_jobs JOIN findings ON key = finding WHERE job_id = ? AND "
                "owner = 'fabric/' AND first_seen <= ? AND last_seen >= ? ORDER BY key DESC LIMIT 64",
                job.id, until, job.start.seconds));
}

void put_scan(Sqlite& sql, std::string_view encoded) {
  sql.run("INSERT OR REPLACE INTO settings VALUES ('fabric/scan', ?)", Blob{encoded});
}

std::optional<std::string> latest_scan(Sqlite& sql) { return get_setting(sql, "fabric/scan"); }

void put_fabric(Sqlite& sql, const std::string& node, fabric::NodeFabric fabric) {
  std::set<std::string> fresh;
  for (const auto& owner : std::exchange(fabric.owners, {})) fresh.insert(fabric::encode_owner(owner));
  std::vector<int64_t> gone;
  for (Rows rows = sql.query("SELECT rowid, body FROM queue_pairs WHERE node = ? AND ended IS NULL", node);
       rows.next();) {
    if (fresh.erase(rows.text(1)) == 0) gone.push_back(rows.integer(0));
  }
  for (const int64_t key : gone) sql.run("UPDATE queue_pairs SET ended = ? WHERE rowid = ?", fabric.time, key);
  for (const auto& body : fresh) sql.run("INSERT INTO queue_pairs VALUES (?, ?, NULL, ?)", node, fabric.time, body);
  sql.run("INSERT OR REPLACE INTO fabrics VALUES (?, ?)", node, fabric::encode_fabric(fabric));
}

std::map<std::string, fabric::NodeFabric> all_fabrics(Sqlite& sql) {
  std::map<std::string, fabric::NodeFabric> all;
  for (Rows rows = sql.query("SELECT node, body FROM fabrics"); rows.next();) {
    if (auto fabric = fabric::decode_fabric(rows.text(1))) all.emplace(rows.text(0), std::move(*fabric));
  }
  return all;
}

std::vector<fabric::Owner> owners_of(Sqlite& sql, const std::string& node, int qp, double time, double slack_s) {
  std::vector<fabric::Owner> owners;
  for (Rows rows = sql.query("SELECT body FROM queue_pairs WHERE node = ?1 AND (ended IS NULL OR ended >= ?3 - ?5) AND "
                             "first_seen <= ?3 + ?4 + ?5 "
                             "AND EXISTS (SELECT 1 FROM json_each(body, '$.numbers') WHERE value = ?2) "
                             "ORDER BY max(first_seen - ?3, ?3 - coalesce(ended, ?3), 0) LIMIT 16",
                             node, qp, time, slack_s, kSkew);
       rows.next();)
    owners.push_back(fabric::decode_owner(rows.view(0)));
  return owners;
}

Strings jobs_on(Sqlite& sql, const std::string& node, double time) {
  return sql.column(
      "SELECT DISTINCT id FROM job_nodes JOIN jobs ON key = job WHERE node = ?1 AND started <= ?2 "
      "AND (job_nodes.ended IS NULL OR job_nodes.ended >= ?2) AND coalesce(jobs.ended, ?2) >= ?2 LIMIT 16",
      node, time);
}

void add_drops(Sqlite& sql, std::span<const packets::Drop> drops) {
  for (const auto& drop : drops) {
    const packets::Flow& flow = drop.flow;
    const std::string key = fmt::format("{} {} {} {} {} {} {} {}", drop.switch_name, drop.input, drop.output,
                                        drop.reason_code, flow.source.address, flow.destination.address,
                                        flow.qp.value_or(-1), join(flow.destination.jobs, ","));
    sql.run(
        "INSERT INTO drops VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET last_seen = ?4, "
        "packets = packets + ?5, is_lower_bound = is_lower_bound OR ?6, body = ?7",
        static_cast<int64_t>(flow.last_seen.seconds / kMinute), key, flow.first_seen.seconds, flow.last_seen.seconds,
        flow.packets, drop.is_lower_bound, packets::encode_drop(drop));
  }
}

packets::Summary drops_since(Sqlite& sql, double time, int64_t limit) {
  packets::Summary summary;
  for (Rows rows = sql.query("SELECT sum(packets), min(first_seen), max(last_seen), max(is_lower_bound), body, "
                             "sum(sum(packets)) OVER () FROM drops "
                             "WHERE minute >= ? AND last_seen >= ? GROUP BY key ORDER BY 1 DESC LIMIT ?",
                             static_cast<int64_t>(time / kMinute), time, limit);
       rows.next();) {
    packets::Drop& drop = summary.drops.emplace_back(packets::decode_drop(rows.view(4)));
    drop.flow.packets = rows.integer(0);
    drop.flow.first_seen = {*rows.number(1)};
    drop.flow.last_seen = {*rows.number(2)};
    drop.is_lower_bound = rows.integer(3) != 0;
    summary.is_lower_bound = summary.is_lower_bound || drop.is_lower_bound;
    if (summary.drops.size() == 1) summary.counts.dropped = summary.counts.left_out = rows.integer(5);
    summary.counts.left_out -= drop.flow.packets;
  }
  return summary;
}

void expire_fabric(Sqlite& sql, double before) {
  sql.run("DELETE FROM queue_pairs WHERE ended < ?1 OR node NOT IN (SELECT name FROM nodes)", before);
  sql.run("DELETE FROM fabrics WHERE node NOT IN (SELECT name FROM nodes)");
  sql.run(
      "DELETE FROM drops WHERE minute < max(?, coalesce((SELECT minute FROM drops ORDER BY minute DESC LIMIT 1 OFFSET "
      "?), 0))",
      static_cast<int64_t>(before / kMinute), kMaxDropRows);
}

}  // namespace gpuward::store
