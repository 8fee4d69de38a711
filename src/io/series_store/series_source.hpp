#pragma once

#include <functional>
#include <span>

#include "base/result.hpp"
#include "model/series_block.hpp"

namespace gpuward::store {

struct SeriesQuery {
  std::string node;
  int64_t from_ms = 0;  // Both are included.
  int64_t to_ms = 0;
  std::vector<Metric> metrics;
};

// A store from which raw samples can be read. Thread-safe.
class SeriesSource {
 public:
  using Visit = std::function<void(size_t query, const series::Block&)>;

  virtual ~SeriesSource() = default;
  // Visits each query's nonempty blocks in time order. They overlap only if the node's clock was set back. The queries
  // must have the same metrics.
  virtual Result<> read(std::span<const SeriesQuery> queries, const Visit& visit) = 0;
};

}  // namespace gpuward::store
