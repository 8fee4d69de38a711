#include "base/http/client.hpp"
#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

constexpr int kSeconds = 30;

size_t series_in(const std::string& body) {
  return static_cast<size_t>(std::ranges::count_if(lines(body), [](std::string_view line) { return line[0] != '#'; }));
}

}  // namespace

// The agent samples once a second and each side is scraped once a second, so a second's CPU is one of each.
void bench_agent(const Options& options) {
  const BenchNode bench(options);
  const auto program = os::find_program("prometheus-node-exporter");
  if (!program) throw std::runtime_error("prometheus-node-exporter is not installed");
  const std::string address = unused_address();
  const auto peer = sim::must(os::Child::start(
      {{*program, "--collector.disable-defaults", "--collector.infiniband", "--web.disable-exporter-metrics",
        "--path.sysfs=" + bench.node.root() / "/sys", "--web.listen-address=" + address}},
      {}));
  sim::RunningAgent agent(bench.directory.path());
  std::string ours, theirs;
  const auto scrape_for = [&](int seconds) {
    for (int second = 0; second < seconds; ++second) {
      const auto next = os::Deadline::in(1);
      ours = agent.scrape();
      theirs = os::http_get("http://" + address + "/metrics", next).value_or("");
      os::sleep_until(next);
    }
  };
  scrape_for(3);
  const pid_t pid = agent.process().pid();
  const double our_start = cpu_seconds(pid);
  const double their_start = cpu_seconds(peer.pid());
  scrape_for(kSeconds);
  const double our_cpu = (cpu_seconds(pid) - our_start) / kSeconds;
  const double their_cpu = (cpu_seconds(peer.pid()) - their_start) / kSeconds;
  if (!contains(theirs, "node_infiniband_state_id") || !contains(ours, "gpuward_gpu_sm_active_ratio"))
    throw std::runtime_error("a scrape is incomplete");

  report("CPU of a sample and a scrape of everything, against node_exporter's InfiniBand collector",
         fmt::format("{:.2f} ms for {} series and {:.2f} ms for {}", our_cpu * 1e3, series_in(ours), their_cpu * 1e3,
                     series_in(theirs)),
         our_cpu / their_cpu, 0.5, "x");
  report("memory of the agent and its child", "PSS, with the simulator's NVML", pss_mb(pid), 30, " MB");
}

}  // namespace gpuward::bench
