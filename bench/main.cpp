#include <map>

#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

constexpr std::pair<std::string_view, void (*)(const Options&)> kBenchmarks[] = {
    {"hooks", bench_hooks},
    {"agent", bench_agent},
    {"logs", bench_logs},
    {"job-log", bench_job_log},
    {"hub", bench_hub},
    {"scale", bench_scale},
    {"outage", bench_outage},
    {"soak", bench_soak},
    {"report", bench_report},
    {"requests", bench_requests},
    {"dumps", bench_dumps},
    {"plugin", bench_plugin},
    {"accuracy", bench_accuracy},
    {"fabric", bench_fabric_accuracy},
    {"analysis", [](const Options&) { bench_analysis(); }},
    {"capture", [](const Options&) { bench_capture(); }},
    {"collectors", bench_collectors},
    {"stacks", bench_stacks},
    {"scan", bench_scan},
    {"isolation", bench_isolation},
    {"run", bench_run_overhead},
    {"restart", [](const Options&) { bench_restart(); }},
    {"chargeback", [](const Options&) { bench_chargeback(); }}};

}  // namespace
}  // namespace gpuward::bench

int main(int argc, char** argv) {
  using namespace gpuward;
  bench::Options options{.data = GPUWARD_SOURCE_DIR "/../shared/data"};
  const std::map<std::string, std::string*> paths{
      {"--data", &options.data},           {"--gcm", &options.gcm},
      {"--python", &options.python},       {"--py-spy", &options.py_spy},
      {"--inspector", &options.inspector}, {"--ripgrep", &options.ripgrep},
      {"--duckdb", &options.duckdb},       {"--old-gpuward", &options.old_gpuward}};
  Strings names, chosen;
  for (const auto& [name, run] : bench::kBenchmarks) names.emplace_back(name);
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if (paths.contains(argument) && i + 1 < argc) {
      *paths.at(argument) = os::absolute(argv[++i]);
    } else if ((argument == "--seed" || argument == "--jobs") && i + 1 < argc && to_number<uint64_t>(argv[i + 1])) {
      (argument == "--seed" ? options.seed : options.jobs) = *to_number<uint64_t>(argv[++i]);
    } else if (argument == "--gpus" && i + 1 < argc && to_number<size_t>(argv[i + 1])) {
      options.gpus = *to_number<size_t>(argv[++i]);
    } else if (argument == "--minutes" && i + 1 < argc && to_number<double>(argv[i + 1])) {
      options.minutes = *to_number<double>(argv[++i]);
    } else if (has(names, argument)) {
      chosen.push_back(argument);
    } else {
      fmt::print(
          "Usage: ./dev bench [NAME...] [--gcm HEALTH_CHECKS] [--inspector PLUGIN.so] [--data DIR]\n"
          "                   [--seed FIRST] [--jobs COUNT] [--gpus COUNT] [--minutes COUNT]\n"
          "                   [--python PATH] [--py-spy PATH] [--ripgrep RG] [--duckdb PATH] [--old-gpuward PATH]\n"
          "With no name, all but requests, scale and soak run. Names: {}\nExits 1 if a target is missed.\n",
          join(names, " "));
      return argument == "--help" ? 0 : 3;
    }
  }
  if (has(chosen, "accuracy")) chosen.emplace_back("fabric");
  try {
    if (!os::is_directory(options.data))
      throw std::runtime_error("the recorded logs and sysfs trees are not at " + options.data + "; give --data");
    for (const auto& [name, run] : bench::kBenchmarks) {
      if (chosen.empty() ? name != "requests" && name != "scale" && name != "soak" : has(chosen, name)) run(options);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench: {}\n", error.what());
    return 3;
  }
  return bench::all_met() ? 0 : 1;
}
