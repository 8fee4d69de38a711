#include "bench/bench.hpp"

int main(int argc, char** argv) {
  using namespace gpuward;
  bench::Options options{.data = GPUWARD_SOURCE_DIR "/../shared/data"};
  Strings chosen;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if ((argument == "--data" || argument == "--gcm") && i + 1 < argc) {
      (argument == "--data" ? options.data : options.gcm) = os::absolute(argv[++i]);
    } else if (argument == "--inspector" && i + 1 < argc) {
      options.inspector = os::absolute(argv[++i]);
    } else if ((argument == "--seed" || argument == "--jobs") && i + 1 < argc && to_number<uint64_t>(argv[i + 1])) {
      (argument == "--seed" ? options.seed : options.jobs) = *to_number<uint64_t>(argv[++i]);
    } else if (has(Strings{"hooks", "agent", "logs", "hub", "report", "plugin", "accuracy", "fabric", "analysis",
                           "capture", "collectors"},
                   argument)) {
      chosen.push_back(argument);
    } else {
      fmt::print(
          "Usage: ./dev bench [hooks] [agent] [logs] [hub] [report] [plugin] [accuracy] [fabric] [analysis] [capture]\n"
          "       [collectors] [--gcm HEALTH_CHECKS] [--inspector PLUGIN.so] [--data DIR] [--seed FIRST] [--jobs "
          "COUNT]\n");
      fmt::print("Exits 1 if a target is missed.\n");
      return argument == "--help" ? 0 : 3;
    }
  }
  try {
    if (!os::is_directory(options.data))
      throw std::runtime_error("the recorded logs and sysfs trees are not at " + options.data + "; give --data");
    if (chosen.empty() || has(chosen, "hooks")) bench::bench_hooks(options);
    if (chosen.empty() || has(chosen, "agent")) bench::bench_agent(options);
    if (chosen.empty() || has(chosen, "logs")) bench::bench_logs(options);
    if (chosen.empty() || has(chosen, "hub")) bench::bench_hub(options);
    if (chosen.empty() || has(chosen, "report")) bench::bench_report();
    if (chosen.empty() || has(chosen, "plugin")) bench::bench_plugin(options);
    if (chosen.empty() || has(chosen, "accuracy")) bench::bench_accuracy(options);
    if (chosen.empty() || has(chosen, "accuracy") || has(chosen, "fabric")) bench::bench_fabric_accuracy(options);
    if (chosen.empty() || has(chosen, "analysis")) bench::bench_analysis();
    if (chosen.empty() || has(chosen, "capture")) bench::bench_capture();
    if (chosen.empty() || has(chosen, "collectors")) bench::bench_collectors(options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "bench: {}\n", error.what());
    return 3;
  }
  return bench::all_met() ? 0 : 1;
}
