#pragma once

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/rows.hpp"
#include "analysis/report_card/settings.hpp"
#include "model/series_block.hpp"

namespace gpuward::hub {

// Turns counters into rates, across the blocks of one node.
class Rates {
 public:
  // Returns the rate per second at each of the block's times, or NaN at a first value or a counter reset. Adds the
  // total increase to `risen`.
  std::vector<double> of(const series::Block& block, const series::Column& column, double* risen = nullptr);

 private:
  std::unordered_map<uint64_t, std::pair<int64_t, double>> last_;  // By the series' hash.
};

// Slingshot packets, summed over a job's nodes.
struct Packets {
  std::map<std::string, double> by_use;
  std::map<int, report::PacketCount> by_size;
};

// Computes a node's network, file-system and CPU activity from its blocks, in time order. Not thread-safe.
class NodeTraffic {
 public:
  static const std::vector<Metric>& metrics();

  // A row for each of the block's times, with only the node's channels set.
  std::vector<report::Row> rows(const series::Block& block, const report::Settings& settings, Packets& packets);

 private:
  Rates rates_;
};

}  // namespace gpuward::hub
