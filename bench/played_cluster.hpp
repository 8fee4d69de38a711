#pragma once

#include <atomic>

#include "bench/bench.hpp"
#include "sim/played_node.hpp"

namespace gpuward::bench {

// So that played nodes send every series that a real agent does.
series::Block record_an_agent(const Options& options);
// Busy from the start: no idle phase flatters the compression.
sim::Load busy(double seconds, int rank);

// On a disk, so that each commit is really synced.
struct BenchHub {
  explicit BenchHub(const std::string& toml = "");
  // `gpuward ARGUMENTS`, as an operator.
  os::Command command(Strings arguments) const;
  std::string database() const;
  pid_t pid() { return running->process().pid(); }

  sim::TemporaryDirectory root{"/var/tmp"};
  std::optional<sim::RunningHub> running;
};

// Busy nodes n0, n1..., each with its own token and connection, sending a batch every 10 s. Each eight of them are a
// job, whose id is its place from 1, and share one set of made-up values.
class PlayedCluster {
 public:
  static constexpr size_t kNodesOfAJob = 8;
  static constexpr int kBatchSeconds = 10;

  struct Plan {
    size_t nodes;
    int history_s;              // How far behind the clock it starts.
    size_t nodes_of_first = 0;  // Job 1 takes these, if that is more.
    std::string store_url{};    // With one, a few series go there every 20 s, and none to the hub.
  };

  PlayedCluster(const BenchHub& hub, Plan plan, const series::Block& recorded);
  // In real time, the nodes' batches are spread evenly.
  void play(int seconds, bool in_real_time);
  // As fast as it can, until it has caught up with the clock.
  void catch_up();
  // In real time, until the hub has compacted the history that came faster than any cluster sends it.
  void settle(const BenchHub& hub);

  double values(int64_t sim::PlayedNode::* count = &sim::PlayedNode::values) const;
  int seconds_played() const { return played_s_; }

 private:
  void send_batches(size_t job, os::HttpClient& store);

  const Plan plan_;
  const std::string hub_url_;
  double time_;
  int played_s_ = 0;
  std::vector<sim::PlayedNode> jobs_;
  Strings tokens_;
  std::vector<os::Fd> sockets_;
};

}  // namespace gpuward::bench
