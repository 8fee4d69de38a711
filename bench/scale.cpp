#include <future>

#include "base/os/paths.hpp"
#include "bench/played_cluster.hpp"
#include "io/sqlite.hpp"
#include "model/json.hpp"
#include "sim/faults.hpp"

namespace gpuward::bench {
namespace {

// A real Slurm with the one node gpu1, if this user can start one.
class BenchSlurm {
 public:
  BenchSlurm() : is_up_(geteuid() == 0 && os::find_program("slurmctld") && rig({"up", path(), "1"})) {}
  BenchSlurm(const BenchSlurm&) = delete;
  ~BenchSlurm() {
    if (is_up_) rig({"down", path()});
  }
  std::string settings() const {
    return is_up_ ? fmt::format("remediation.mode = 'enforce'\nslurm.bin_dir = '{}/bin'\n", path()) : "";
  }

 private:
  std::string path() const { return directory_.path() + "/rig"; }
  static bool rig(Strings arguments) {
    arguments.insert(arguments.begin(), GPUWARD_SOURCE_DIR "/tests/rig/slurm-rig");
    return os::output_of({arguments}, os::Deadline::in(200)).has_value();
  }

  sim::TemporaryDirectory directory_{"/tmp"};
  bool is_up_;
};

// Times an Xid line on a real agent's node until its drain, and until the hub shows it. Both are medians of three.
std::string time_faults(const BenchHub& hub, const BenchSlurm& slurm) {
  const sim::TemporaryDirectory directory;
  sim::Node node = sim::Node::create(directory.path(), {});
  node.write(std::string(os::paths::kConfig),
             fmt::format("{}{}hub.ca_file = '{}'\n", slurm.settings(), agent_settings(hub.running->url(), "gpu1"),
                         hub.certificate()));
  const sim::RunningAgent agent(directory.path());
  const auto hub_says = [&](const char* verdict) {
    const Json nodes = hub.get("nodes?q=gpu1")["items"];
    return !nodes.empty() && nodes[0]["verdict"] == verdict;
  };
  const auto last_action_is = [&](std::string_view action) {
    const std::string log = os::read_file(node.root() / os::paths::kActionLog).value_or("");
    return slurm.settings().empty() ||
           contains(after_last(log, "-intent\"").value_or(""), fmt::format("\"action\":\"{}\"", action));
  };
  std::vector<double> drained, shown;
  seconds_until([&] { return hub_says("ok"); });
  for (int gpu = 0; gpu < 3; ++gpu) {
    sim::inject(node, {"xid", {{"gpu", std::to_string(gpu)}, {"code", "48"}}});
    auto showing = std::async(std::launch::async, [&] { return seconds_until([&] { return hub_says("critical"); }); });
    drained.push_back(seconds_until([&] { return last_action_is("drain"); }));
    shown.push_back(showing.get());
    os::sleep_for(1.3);  // The agent detects a reset only if it first sampled the raised counter.
    node.reset_gpu(gpu);
    seconds_until([&] { return hub_says("ok") && last_action_is("resume"); });
  }
  return fmt::format(
      "fault to drain {}, and to the hub {:.2f} s",
      slurm.settings().empty() ? "not measured, with no Slurm" : fmt::format("{:.2f} s", median(drained)),
      median(shown));
}

double seconds_for(const BenchHub& hub, const std::vector<Strings>& commands) {
  std::vector<double> times;
  for (const auto& arguments : commands) times.push_back(measure_success(hub.command(arguments)).wall_s);
  return median(times);
}

std::string time_queries(const BenchHub& hub, size_t nodes) {
  const size_t last_job = nodes / PlayedCluster::kNodesOfAJob;
  // The hub keeps a card for a while, so each is of another job.
  std::vector<Strings> cards;
  for (size_t job = last_job - 2; job <= last_job; ++job) cards.push_back({"report", std::to_string(job)});
  const Json card = Json::parse(measure(hub.command({"report", std::to_string(last_job - 3), "--json"})).output);
  if (card["summary"]["gpus"] != 64) throw std::runtime_error("a card lacks its samples");
  if (hub.get("jobs/1/why")["ranks"] != 2 * nodes) throw std::runtime_error("a diagnosis lacks its ranks");
  if (hub.get("jobs/1")["name"] != "train")
    throw std::runtime_error("the hub has not followed Slurm: " + dump(hub.get("status")));
  return fmt::format(
      "status {:.2f} s, why of {} GPUs {:.2f} s, a card of 64 {:.2f} s and of that job {:.2f} s, the page {:.2f} s",
      seconds_for(hub, std::vector<Strings>(3, {"status"})), 2 * nodes,
      seconds_for(hub, std::vector<Strings>(3, {"why", "1"})), seconds_for(hub, cards),
      seconds_for(hub, {{"report", "1"}}), hub.time_page());
}

// Only the longer chunks count: a node's first covers less than five minutes, and so compresses worse.
std::string disk_a_day(const BenchHub& hub, size_t nodes) {
  store::Sqlite sql(hub.database());
  const auto bytes = sql.number(
      "SELECT sum(length(block)) * 1000.0 / sum(last_ms - first_ms + 1000) FROM chunks WHERE last_ms - first_ms >= "
      "(SELECT max(last_ms - first_ms) * 0.9 FROM chunks)");
  if (bytes) return fmt::format("{:.1f} GB of samples a day", *bytes * static_cast<double>(nodes) * kDay / 1e9);
  return fmt::format("a database of {:.0f} MB", *sql.number("PRAGMA page_count") * 4096 / 1e6);
}

// Returns the hub's CPU cores per GPU.
double measure_size(size_t nodes, const series::Block& recorded, const BenchSlurm& slurm) {
  const auto store = nodes > kMaxEmbeddedNodes ? std::make_unique<SeriesServer>() : nullptr;
  const sim::TemporaryDirectory commands;
  BenchHub hub(
      {.toml = fmt::format("slurm.bin_dir = '{}'\nstore.query_url = '{}'", commands.path(), store ? store->url : ""),
       .has_tls = true});
  // Five minutes of history bring compaction to its steady rate.
  PlayedCluster cluster(hub, {nodes, store ? 130 : 300, nodes / 4, store ? store->url : "", true},
                        store ? series::Block{} : recorded);
  cluster.write_slurm_commands(commands.path());
  cluster.catch_up();
  cluster.settle(hub);
  const auto cpu = [&] { return std::pair(cpu_seconds(hub.pid()), store ? cpu_seconds(store->child.pid()) : 0); };
  const auto [hub_before, store_before] = cpu();
  const double started = os::uptime();
  cluster.play(60, true);
  const double wall = os::uptime() - started, cores = (cpu().first - hub_before) / wall;
  fmt::print("{} GPUs: {:.3f} cores, {:.0f} MB at its peak, {}; 60 s of batches took {:.1f} s\n", 8 * nodes, cores,
             memory_mb(hub.pid(), "VmHWM"), disk_a_day(hub, nodes), wall);
  if (store)
    fmt::print("       VictoriaMetrics: {:.2f} cores, {:.0f} MB\n", (cpu().second - store_before) / wall,
               memory_mb(store->child.pid(), "VmHWM"));
  fflush(stdout);

  auto asking =
      std::async(std::launch::async, [&] { return std::pair{time_faults(hub, slurm), time_queries(hub, nodes)}; });
  while (asking.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    cluster.play(PlayedCluster::kBatchSeconds, true);
  const auto [faults, queries] = asking.get();
  fmt::print("       {}\n       {}\n", faults, queries);
  fflush(stdout);
  return cores / static_cast<double>(8 * nodes);
}

}  // namespace

void bench_scale(const Options& options) {
  const BenchSlurm slurm;
  const series::Block recorded = record_an_agent(options);
  if (options.gpus > 0) {
    measure_size(std::max<size_t>(options.gpus / 256, 2) * 32, recorded, slurm);
    return;
  }
  std::vector<double> costs;
  for (const size_t nodes : {64, 512, 2048, 16384}) costs.push_back(measure_size(nodes, recorded, slurm));
  report("the hub's CPU for a GPU among 16,384, against one among 512", "both on the embedded store",
         costs[2] / costs[0], 1.1, "x");
}

}  // namespace gpuward::bench
