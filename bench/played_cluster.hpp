#pragma once

#include <openssl/bio.h>

#include <atomic>

#include "base/http/client.hpp"
#include "bench/bench_hub.hpp"
#include "sim/parallel/cluster.hpp"
#include "sim/played_node.hpp"

namespace gpuward::bench {

// Captures a block from a real agent, so that played nodes send the same series.
series::Block record_an_agent(const Options& options);
// A workload that is busy from the start, since an idle phase would flatter the compression.
sim::Load busy(double seconds, int rank);

// A connection to the hub. libcurl takes three descriptors for one, and more time than the hub does to answer.
class HubConnection {
 public:
  explicit HubConnection(const std::string& url);
  // Throws unless the hub accepts it.
  void post(std::string_view route, const std::string& token, const std::string& body);

 private:
  std::unique_ptr<BIO, decltype(&BIO_free_all)> bio_{nullptr, BIO_free_all};
};

Strings tokens_of(const BenchHub& hub, const std::string& hostlist);

// Busy nodes n0, n1..., each with its own token and connection, sending a batch every 10 s. Each eight form a job,
// numbered from 1, and share one set of synthetic values. Not thread-safe. Throws if the hub rejects a batch.
class PlayedCluster {
 public:
  static constexpr size_t kNodesOfAJob = 8;
  static constexpr int kBatchSeconds = 10;

  struct Plan {
    size_t nodes;
    int history_s;              // How far behind the clock it starts.
    size_t nodes_of_first = 0;  // Job 1 has this many nodes, if that is more than eight.
    std::string store_url{};    // If set, a few series go there every 20 s, and none to the hub.
    bool sends_ranks = false;   // In real time, each node also reports its eight ranks.
  };

  PlayedCluster(const BenchHub& hub, Plan plan, const series::Block& recorded);
  // Sends `seconds` of batches. In real time they are spread evenly over each interval.
  void play(int seconds, bool in_real_time);
  // Plays at full speed until it has caught up with the clock.
  void catch_up();
  // Plays in real time until the hub has compacted the backlog of history.
  void settle(const BenchHub& hub);

  // Writes stand-ins for Slurm's commands, which list these nodes and jobs.
  void write_slurm_commands(const std::string& directory) const;

  double values(int64_t sim::PlayedNode::* count = &sim::PlayedNode::values) const;
  int seconds_played() const { return played_s_; }

 private:
  // A modelled job, and the latest reports of each of its nodes.
  struct Training {
    explicit Training(size_t nodes);

    std::vector<std::vector<RankReport>> reports;
    sim::parallel::Cluster cluster;
  };

  void send_batches(size_t job, bool with_ranks, os::HttpClient& store);

  const Plan plan_;
  const std::string hub_url_;
  const double start_;
  double time_ = start_;
  int played_s_ = 0;
  std::vector<sim::PlayedNode> jobs_;
  Strings tokens_;
  std::vector<std::optional<HubConnection>> connections_;
  std::optional<Training> first_training_, other_training_;
};

}  // namespace gpuward::bench
