// The scan of an InfiniBand fabric beside ibqueryerrors, and the accuracy of `fleet test` on modelled fleets.

#include "base/json.hpp"
#include "base/os/paths.hpp"
#include "bench/bench.hpp"
#include "sim/fleet_trial.hpp"
#include "sim/subnet.hpp"

namespace gpuward::bench {

void bench_scan(const Options& options) {
  constexpr int kRuns = 3;
  if (!sim::Subnet::is_installed())
    throw std::runtime_error("the scan's benchmark needs ibsim-utils, opensm and infiniband-diags");
  for (const int nodes : options.gpus ? std::vector{static_cast<int>(options.gpus / 8)} : std::vector{128, 2048}) {
    const sim::Subnet subnet({.nodes = nodes, .rails = 8, .uplinks = 32});
    sim::must(os::replace_file(subnet.path() + std::string(os::paths::kConfig), sim::Subnet::kSettings, 0644,
                               os::Durability::Volatile));
    const auto time = [&](const Strings& argv) {
      os::Command command{subnet.launcher()};
      command.argv.insert(command.argv.end(), argv.begin(), argv.end());
      return measure(command);
    };
    std::vector<double> own, peer, discovery;
    Json report;
    for (int run = 0; run < kRuns; ++run) {
      const Cost scan = time({sim::product_path("gpuward"), "--root", subnet.path(), "--json", "fabric", "scan"});
      report = Json::parse(scan.output.substr(scan.output.find('{')));
      if (scan.exit_code != 0 || report["nics"] != 8 * nodes || !report["notes"].empty())
        throw std::runtime_error("the scan is not complete: " + printable(scan.output, 2000));
      own.push_back(scan.wall_s);
      peer.push_back(time({*os::find_program("ibqueryerrors")}).wall_s);
      discovery.push_back(time({*os::find_program("ibnetdiscover")}).wall_s);
    }
    bench::report(fmt::format("Scan of {} switches and {} NICs", report["switches"].dump(), 8 * nodes),
                  fmt::format("{:.2f} s; ibqueryerrors {:.2f} s; ibnetdiscover, with no counters, {:.2f} s",
                              median(own), median(peer), median(discovery)),
                  median(own) / median(peer), 0.5, " of ibqueryerrors");
  }
}

void bench_isolation(const Options& options) {
  constexpr uint64_t kFleets = 1000;
  sim::FleetTrial all;
  for (uint64_t seed = options.seed; seed < options.seed + kFleets; ++seed) all.add(sim::run_fleet_trial(seed));
  const auto percent = [](size_t part, size_t whole) {
    return 100 * static_cast<double>(part) / static_cast<double>(whole);
  };
  report("Bad parts missed in four rounds",
         fmt::format("{} of {} found in {} fleets of {} nodes; {} as the right kind of part", all.found, all.bad_parts,
                     kFleets, all.nodes, all.told_apart),
         percent(all.bad_parts - all.found, all.bad_parts), 1, "%");
  report("Good nodes accused", fmt::format("{} of {}", all.accused, all.good_nodes),
         percent(all.accused, all.good_nodes), 0.1, "%");
}

}  // namespace gpuward::bench
