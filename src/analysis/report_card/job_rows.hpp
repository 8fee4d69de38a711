#pragma once

#include <functional>
#include <set>

#include "analysis/report_card/job_nccl.hpp"
#include "analysis/report_card/node_traffic.hpp"

namespace gpuward::hub {

// Which of a node's GPUs were a job's.
struct Claim {
  std::string job_id;
  // The next two are fallbacks for series without a job label, such as dcgm-exporter's.
  Strings indices{};         // The GPU indices, if they were recorded while the job ran.
  size_t gpus_per_node = 0;  // Without indices, a job that had this many GPUs owns all if the node has no more.
};

// Extracts one job's rows from one node's blocks, which must come in time order. Not thread-safe.
class JobRows {
 public:
  struct Sink {
    std::function<size_t(report::GpuIdentity)> open;
    std::function<void(size_t, const report::Row&)> add;
  };

  static const std::vector<Metric>& metrics();

  JobRows(std::string node, Claim claim) : node_(std::move(node)), claim_(std::move(claim)) {}

  void add(const series::Block& block, const report::Settings& settings, const Sink& sink, Packets& packets);

  bool found_gpus() const { return !opened_.empty(); }
  bool is_instrumented() const { return waits_.is_instrumented; }
  bool shared_a_gpu = false;
  bool shared_the_node = false;
  bool saw_unclaimed_gpus = false;  // Some GPUs could not be attributed to any job.

 private:
  struct Source;
  struct Opened {
    size_t number;
    double last_time = 0;
  };
  using Key = std::pair<std::string, std::string>;  // The UUID and the MIG instance.

  std::vector<bool> own_parts(const series::Block& block);
  std::map<Key, Source> sources_in(const series::Block& block);

  std::string node_;
  Claim claim_;
  NodeTraffic traffic_;
  Rates rates_;
  NcclWaits waits_;
  std::map<Key, Opened> opened_;
};

}  // namespace gpuward::hub
