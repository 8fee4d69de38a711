#pragma once

#include "analysis/report_card/builder.hpp"
#include "analysis/report_card/host_use.hpp"
#include "analysis/report_card/job_rows.hpp"

namespace gpuward::hub {

// All that a card needs of one job's samples, in a size that hardly grows with the job's length. Not thread-safe.
class JobTally {
 public:
  static const std::vector<Metric>& metrics();

  // `settings` must outlive it.
  JobTally(const JobRecord& job, const report::Settings& settings);

  // Says which of the node's GPUs are the job's. It may be said again until some have been found.
  void claim(const std::string& node, Claim claim);
  bool has_found_gpus(const std::string& node) const;
  // Whether the node has samples that a later claim may show to be the job's.
  bool awaits_claim(const std::string& node) const;
  // Each node's blocks must come in time order, after its claim.
  void add(const std::string& node, const series::Block& block);
  // Frees most of the memory, for a caller that has no more blocks of the nodes so far.
  void close_gpus(double end) { builder_.close_gpus(end); }

  double origin() const { return origin_; }
  double last_row_time() const { return last_row_time_; }
  const report::CardBuilder& builder() const { return builder_; }
  const report::HostUse& host() const { return host_; }
  // `subject` must have the job. No row may be later than `end`.
  report::Card card(report::Subject subject, double end) const;

 private:
  struct OnNode {
    JobRows rows;
    NcclTotals operations;
  };

  void add_caveats(const JobRecord& job, report::Card& card) const;

  const report::Settings& settings_;
  std::string job_id_;
  double origin_;
  double last_row_time_ = 0;
  report::CardBuilder builder_;
  report::HostUse host_;
  Packets packets_;
  std::map<std::string, OnNode> nodes_;
};

}  // namespace gpuward::hub
