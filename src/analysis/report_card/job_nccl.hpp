#pragma once

#include <set>

#include "analysis/report_card/communication.hpp"
#include "model/series_block.hpp"

// Reads the NCCL plugin's series for a card. Each class takes one node's blocks in time order, on one thread.
namespace gpuward::hub {

// Turns counters into increases. They restart at 0 with a job or an agent, so a first or lower value counts in full.
class Rises {
 public:
  // Returns the increase at each time, or NaN where there is no value. `counter` is the series' hash.
  std::vector<double> of(uint64_t counter, std::span<const int64_t> times_ms, std::span<const double> values);

 private:
  std::unordered_map<uint64_t, std::pair<int64_t, double>> last_;
};

class NcclWaits {
 public:
  static const std::vector<Metric>& metrics();

  // Returns, by GPU UUID, the share of each sampling interval that was spent inside NCCL operations.
  std::map<std::string, std::vector<double>> shares(const series::Block& block, std::string_view job_id);

  bool is_instrumented = false;

 private:
  Rises rises_;
};

class NcclTotals {
 public:
  static const std::vector<Metric>& metrics();

  explicit NcclTotals(std::string job_id) : job_id_(std::move(job_id)) {}

  void add(const series::Block& block, report::CommunicationTally& into);
  // Adds what is known only of all the blocks together.
  void finish(report::CommunicationTally& into) const;

 private:
  std::string job_id_;
  Rises rises_;
  std::set<std::string, std::less<>> ranks_;
  std::map<double, double> up_to_size_;
};

}  // namespace gpuward::hub
