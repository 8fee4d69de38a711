#include "io/hub_db/embedded_series.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/os/in_order.hpp"
#include "base/os/log.hpp"
#include "protocol/series_codec.hpp"

namespace gpuward::store {
namespace {

constexpr int64_t kSlotMs = 300'000;
constexpr double kQuietSeconds = 600;
// A read holds this much time in memory at once, and keeps no transaction open while its caller works.
constexpr int64_t kReadMs = 6 * 3600 * 1000;
constexpr size_t kBlocksAtOnce = 18, kDecoders = 3;

// Each node's slots start at a different offset, which spreads compaction over time.
int64_t slot_of(const std::string& node, int64_t time_ms) {
  return (time_ms + static_cast<int64_t>(std::hash<std::string>()(node) % kSlotMs)) / kSlotMs;
}

struct Stored {
  int64_t key;
  int64_t first_ms;
  std::string block;
};

void append_rows(Rows rows, std::vector<Stored>& all) {
  while (rows.next()) all.push_back({rows.integer(0), rows.integer(1), rows.text(2)});
}

void make_chunk(Database& database, const std::string& node, int64_t slot) {
  const auto pieces = database.read([&](Sqlite& sql) {
    std::vector<Stored> all;
    append_rows(
        sql.query("SELECT rowid, first_ms, block FROM pieces WHERE node = ? AND slot = ? ORDER BY first_ms LIMIT 2000",
                  node, slot),
        all);
    return all;
  });
  series::BlockBuilder builder;
  std::vector<const Stored*> merged, unreadable;
  for (const auto& piece : pieces) {
    const auto block = series::decode(piece.block);
    if (!block) {
      unreadable.push_back(&piece);
      continue;
    }
    if (!merged.empty() && !builder.has_room_for(*block)) break;  // The rest make the next chunk.
    builder.add(*block);
    merged.push_back(&piece);
  }
  const series::Block block = builder.take();
  const std::string chunk = series::encode(block);
  database.write([&](Sqlite& sql) {
    for (const Stored* piece : unreadable)
      sql.run(
          "INSERT INTO unreadable SELECT node, received, 1, 'damaged in the database', block FROM pieces "
          "WHERE rowid = ?",
          piece->key);
    for (const auto* list : {&merged, &unreadable}) {
      for (const Stored* piece : *list) sql.run("DELETE FROM pieces WHERE rowid = ?", piece->key);
    }
    if (merged.empty()) return;
    const auto [first, last] = std::ranges::minmax(block.times_ms);
    sql.run("INSERT INTO chunks VALUES (?, ?, ?, ?)", node, first, last, Blob{chunk});
  });
}

}  // namespace

Result<> add_piece(Sqlite& sql, const std::string& node, std::string_view block, double now) {
  const auto head = series::decode(block, [](std::string_view) { return false; });
  if (!head) return failure(head);
  const auto [first, last] = std::ranges::minmax(head->times_ms);
  sql.run("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)", node, slot_of(node, first), first, last, now, Blob{block});
  return {};
}

void compact(Database& database, double now) {
  const auto due = database.read([&](Sqlite& sql) {
    std::vector<std::pair<std::string, int64_t>> slots;
    for (Rows rows = sql.query("SELECT node, slot FROM pieces AS own GROUP BY node, slot HAVING max(received) < ? "
                               "OR slot < (SELECT max(slot) FROM pieces WHERE node = own.node)",
                               now - kQuietSeconds);
         rows.next();) {
      slots.emplace_back(rows.text(0), rows.integer(1));
    }
    return slots;
  });
  for (const auto& [node, slot] : due) make_chunk(database, node, slot);
}

void expire_samples(Database& database, double before) {
  const auto limits = database.read([&](Sqlite& sql) {
    std::map<std::string, double> nodes;
    for (Rows rows = sql.query("SELECT name FROM nodes"); rows.next();) nodes[rows.text(0)] = before;
    for (Rows rows =
             sql.query("SELECT node, min(started) FROM jobs INDEXED BY jobs_unfinished JOIN job_nodes ON job = key "
                       "WHERE NOT is_final GROUP BY node");
         rows.next();) {
      nodes[rows.text(0)] = std::min(before, rows.number(1).value_or(before));
    }
    std::erase_if(nodes, [&](const auto& node) {
      return !sql.number("SELECT 1 FROM chunks WHERE node = ? AND last_ms < ?", node.first, node.second * 1000);
    });
    return nodes;
  });
  for (const auto& [node, limit] : limits) {
    database.write([&, &name = node, ms = limit * 1000](Sqlite& sql) {
      sql.run("DELETE FROM chunks WHERE node = ? AND last_ms < ?", name, ms);
    });
  }
}

std::optional<double> drop_oldest_samples(Database& database) {
  // A small transaction needs little room in the log, which a full disk does not have.
  constexpr int kChunks = 16;
  std::optional<double> until;
  database.write([&](Sqlite& sql) {
    for (Rows rows = sql.query("DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks ORDER BY rowid LIMIT ?) "
                               "RETURNING last_ms / 1000.0",
                               kChunks);
         rows.next();)
      until = std::max(until, rows.number(0));
  });
  return until;
}

std::vector<std::string> EmbeddedSeries::blocks_between(const std::string& node, int64_t from_ms, int64_t to_ms) {
  std::vector<Stored> found;
  database_.with_reader([&](Sqlite& sql) {
    append_rows(
        sql.query(
            "SELECT rowid, first_ms, block FROM chunks WHERE node = ?1 AND last_ms >= ?2 AND first_ms <= ?3 UNION ALL "
            "SELECT rowid, first_ms, block FROM pieces WHERE node = ?1 AND last_ms >= ?2 AND first_ms <= ?3",
            node, from_ms, to_ms),
        found);
  });
  std::ranges::stable_sort(found, {}, &Stored::first_ms);
  std::vector<std::string> blocks;
  for (auto& stored : found) blocks.push_back(std::move(stored.block));
  return blocks;
}

Result<> EmbeddedSeries::read(std::span<const SeriesQuery> queries, const Visit& visit) {
  if (queries.empty()) return {};
  std::unordered_set<std::string_view> names;
  for (const Metric metric : queries[0].metrics) names.insert(info(metric).name);
  for (size_t i = 0; i < queries.size(); ++i) {
    const SeriesQuery& query = queries[i];
    for (int64_t from = query.from_ms; from <= query.to_ms; from += kReadMs) {
      const int64_t to = std::min(query.to_ms, from + kReadMs - 1);
      const auto stored = blocks_between(query.node, from, to);
      const auto decode_group = [&](size_t group) {
        std::vector<series::Block> parts;
        for (size_t at = group * kBlocksAtOnce; at < std::min(stored.size(), (group + 1) * kBlocksAtOnce); ++at) {
          auto block = series::decode(stored[at], [&](std::string_view name) { return names.contains(name); });
          if (!block) {
            os::log_warning("skipping unreadable samples of {} after {}: {}", query.node,
                            iso_time(static_cast<double>(from) / 1000), block.error());
          } else if (auto part = series::clipped(std::move(*block), from, to); !part.columns.empty()) {
            parts.push_back(std::move(part));
          }
        }
        return parts;
      };
      (void)os::make_ahead((stored.size() + kBlocksAtOnce - 1) / kBlocksAtOnce, kDecoders, decode_group,
                           [&](size_t, const std::vector<series::Block>& parts) {
                             for (const auto& part : parts) visit(i, part);
                             return Result<>();
                           });
    }
  }
  return {};
}

bool has_samples(Sqlite& sql, const std::string& node) {
  return sql.number("SELECT 1 FROM chunks WHERE node = ?1 UNION ALL SELECT 1 FROM pieces WHERE node = ?1", node)
      .has_value();
}

}  // namespace gpuward::store
