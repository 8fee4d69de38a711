#pragma once

#include "io/hub_db/database.hpp"
#include "io/series_store/series_source.hpp"

// Stores samples in the hub's database. Each block from an agent is stored unchanged, as a "piece". Later, five minutes
// of a node's pieces are compacted into one much smaller "chunk".
namespace gpuward::store {

// Fails if the block is malformed.
Result<> add_piece(Sqlite& sql, const std::string& node, std::string_view block, double now);
bool has_samples(Sqlite& sql, const std::string& node);

// Compacts the pieces of each five-minute slot that is complete.
void compact(Database& database, double now);

// Deletes what is older than `before`, except what a job without a final card still needs.
void expire_samples(Database& database, double before);

// Deletes a few of the oldest chunks, even if a job needs them. Returns the time of the newest deleted sample, if any.
std::optional<double> drop_oldest_samples(Database& database);

class EmbeddedSeries : public SeriesSource {
 public:
  explicit EmbeddedSeries(Database& database) : database_(database) {}
  Result<> read(std::span<const SeriesQuery> queries, const Visit& visit) override;

 private:
  std::vector<std::string> blocks_between(const std::string& node, int64_t from_ms, int64_t to_ms);

  Database& database_;
};

}  // namespace gpuward::store
