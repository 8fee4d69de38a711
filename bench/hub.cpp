#include <atomic>
#include <filesystem>
#include <thread>

#include "bench/bench.hpp"
#include "core/json.hpp"
#include "os/http_client.hpp"
#include "os/http_server.hpp"
#include "os/paths.hpp"
#include "series/codec.hpp"
#include "sim/played_node.hpp"
#include "store/spool.hpp"

namespace gpuward::bench {
namespace {

using sim::must;

constexpr size_t kHubNodes = 512;
constexpr size_t kNodesOfAJob = 8;
constexpr size_t kSenders = 8;
constexpr int kBatchSeconds = 10;
constexpr int kHistorySeconds = 1800;
constexpr int kMeasuredSeconds = 90;

// So that the played nodes send every series that a real agent does.
series::Block record_an_agent(const Options& options) {
  const BenchNode bench(options);
  const std::string config = bench.node.root() / os::paths::kConfig;
  const std::string nowhere = must(os::HttpServer::start("127.0.0.1:0", nullptr)).address();
  bench.node.write(std::string(os::paths::kConfig),
                   fmt::format("{}\n[hub]\nurl = 'http://{}'\n", must(os::read_file(config)), nowhere));
  {
    const sim::RunningAgent agent(bench.directory.path());
    os::sleep_for(2.5);
  }
  store::Spool spool(bench.node.root() / os::paths::kSpool, 1 << 30);
  return must(series::decode(spool.oldest(store::Spool::Lane::Samples, 0).at(0).payload));
}

// Busy from the start: no idle phase flatters the compression.
sim::Load busy(double seconds, int rank) { return sim::warming_up(seconds + 3600, rank); }

class Cluster {
 public:
  Cluster(const std::string& root, std::string url, const series::Block& recorded)
      : url_(std::move(url)), time_(std::floor(os::now().wall) - kHistorySeconds - kMinute), clients_(kHubNodes) {
    const Json tokens = Json::parse(must(os::output_of({{sim::product_path("gpuward"), "--root", root, "--json", "hub",
                                                         "token", "--node", fmt::format("n[0-{}]", kHubNodes - 1)}},
                                                       os::Deadline::in(60))));
    for (size_t i = 0; i < kHubNodes; ++i) {
      const std::string name = fmt::format("n{}", i);
      headers_.push_back("Authorization: Bearer " + tokens["tokens"][name].get<std::string>());
      nodes.emplace_back(name, i + 1, recorded)
          .start_job({.id = std::to_string(1 + i / kNodesOfAJob), .start = {time_}, .gpus = sim::PlayedNode::kGpus},
                     busy, static_cast<int>(i * 8));
    }
  }

  // Each node has a connection of its own. In real time, the nodes' batches are spread evenly.
  void play(int seconds, bool in_real_time) {
    std::atomic<bool> failed = false;
    for (int played = 0; played < seconds && !failed; played += kBatchSeconds, time_ += kBatchSeconds) {
      const double started = os::uptime();
      std::vector<std::jthread> senders;
      for (size_t sender = 0; sender < kSenders; ++sender) {
        senders.emplace_back([&, sender] {
          for (size_t i = sender; i < kHubNodes; i += kSenders) {
            if (in_real_time)
              os::sleep_for(started + kBatchSeconds * static_cast<double>(i + 1) / kHubNodes - os::uptime());
            const std::string body = link::encode_batch(nodes[i].batch(time_, kBatchSeconds));
            const auto reply = clients_[i].send({url_ + "/api/v1/batches", {headers_[i]}, body}, os::Deadline::in(60));
            if (!reply || !reply->is_success()) failed = true;
          }
        });
      }
    }
    if (failed) throw std::runtime_error("the hub refused a batch");
  }

  std::vector<sim::PlayedNode> nodes;

 private:
  std::string url_;
  double time_;
  Strings headers_;
  std::vector<os::HttpClient> clients_;
};

}  // namespace

void bench_hub(const Options& options) {
  const sim::TemporaryDirectory root("/var/tmp");  // On a disk, so that each commit is really synced.
  must(os::replace_file(root.path() + std::string(os::paths::kConfig), "hub.listen = '127.0.0.1:0'\n", 0644,
                        os::Durability::Volatile));
  sim::RunningHub hub(root.path());
  const pid_t pid = hub.process().pid();
  Cluster cluster(root.path(), hub.url(), record_an_agent(options));
  cluster.play(kHistorySeconds, false);
  cluster.play(40, true);  // The hub catches up with that.

  const double cpu_before = cpu_seconds(pid);
  const double started = os::uptime();
  cluster.play(kMeasuredSeconds, true);
  const double cores = (cpu_seconds(pid) - cpu_before) / (os::uptime() - started);

  const double asked = os::uptime();
  const Json card = Json::parse(must(os::http_get(hub.url() + "/api/v1/jobs/1/card", os::Deadline::in(60))));
  const double card_s = os::uptime() - asked;
  const Json watched = Json::parse(must(os::http_get(hub.url() + "/api/v1/jobs/1", os::Deadline::in(60))));
  constexpr int kSeconds = kHistorySeconds + 40 + kMeasuredSeconds;
  if (card["summary"]["samples"] != kNodesOfAJob * 8 * kSeconds || watched["verdict"] != "ok")
    throw std::runtime_error("the hub did not do its work");

  double values = 0, varying = 0, bytes = 0;
  for (const auto& node : cluster.nodes)
    values += static_cast<double>(node.values), varying += static_cast<double>(node.varying_values);
  for (const auto& file :
       std::filesystem::directory_iterator(os::parent_of(root.path() + std::string(os::paths::kHubDatabase))))
    bytes += static_cast<double>(file.file_size());
  const std::string status = must(os::read_file(fmt::format("/proc/{}/status", pid)));
  const double peak_mb = to_number<double>(words(first_line(*after(status, "VmHWM:"))).at(0)).value() * 1024 / 1e6;

  report("hub CPU for 4,096 GPUs at 1 Hz",
         fmt::format("{:.0f} values a second; a card of 64 GPUs over {} min takes {:.2f} s", values / kSeconds,
                     kSeconds / 60, card_s),
         cores, 0.5, " cores");
  report("its peak memory", "resident, including the catch-up", peak_mb, 500, " MB");
  report("its database and log, for each value that changes",
         fmt::format("{:.0f} MB for {:.0f} million such values; {:.2f} B for each of all {:.0f} million", bytes / 1e6,
                     varying / 1e6, bytes / values, values / 1e6),
         bytes / varying, 2, " B");
}

}  // namespace gpuward::bench
