#include <fcntl.h>

#include "bench/bench.hpp"
#include "nccl/file_reader.hpp"

namespace gpuward::bench {
namespace {

constexpr int kPluginRounds = 15;

struct Run {
  double ns;
  double caller_ns;
  double mb;
};

Run run_rig(const std::string& plugin, const Strings& environment, const Strings& options = {}) {
  Strings argv{sim::product_path("plugin-cost"), plugin, "channels=16"};
  argv.insert(argv.end(), options.begin(), options.end());
  const Cost cost = measure({argv, environment});
  const auto figure = [&](const char* name) {
    auto rest = after(cost.output, fmt::format(" {}=", name)).value_or("");
    const auto value = to_number<double>(take_word(rest = first_line(rest)));
    if (cost.exit_code != 0 || !value) throw std::runtime_error(plugin + " did not run: " + cost.output);
    return *value;
  };
  // One that drops events, or asks for no stamps, looks cheap.
  if (figure("kept") != 1 || (static_cast<int>(figure("mask")) & 64) == 0) {
    throw std::runtime_error(plugin + " did not time every collective: " + cost.output);
  }
  return {figure("ns_per_coll"), figure("caller_ns"), figure("rss_end_kib") * 1024 / 1e6};
}

// Null unless its file shows that it timed and recorded to the end. The rig's made-up stamps look stale to it if the
// rig is kept from the CPU for long.
std::optional<Run> run_ours(const Strings& options = {}) {
  const sim::TemporaryDirectory directory("/dev/shm");
  const Run run = run_rig(os::install_prefix() + "/lib/libnccl-profiler-gpuward.so",
                          {"GPUWARD_NCCL_DIR=" + directory.path(), "GPUWARD_NCCL_FALLBACK=0"}, options);
  const std::string path = directory.path() + "/" + sim::must(os::list_directory(directory.path())).at(0);
  const os::Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  auto reader = sim::must(nccl::FileReader::open(file.get(), nccl::FileReader::From::Start));
  const auto finished = sim::must(reader.read(nccl::layout::kRing, true)).finished;
  const auto timed = std::ranges::count_if(finished, [](const auto& each) { return each.end_ns != 0; });
  return timed == nccl::layout::kRing ? std::optional(run) : std::nullopt;
}

Run run_ours_timed(const Strings& options = {}) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (const auto run = run_ours(options)) return *run;
  }
  throw std::runtime_error("the plugin did not record a time for every collective");
}

Run median_of(const std::vector<Run>& runs) {
  const auto of = [&](double Run::* field) {
    std::vector<double> values;
    for (const Run& run : runs) values.push_back(run.*field);
    return median(values);
  };
  return {of(&Run::ns), of(&Run::caller_ns), of(&Run::mb)};
}

}  // namespace

void bench_plugin(const Options& options) {
  std::vector<Run> our_runs, empty_runs, inspector_runs;
  for (int round = 0; round < kPluginRounds; ++round) {
    empty_runs.push_back(run_rig(GPUWARD_EMPTY_PLUGIN, {}));
    our_runs.push_back(run_ours_timed());
    if (options.inspector.empty()) continue;
    inspector_runs.push_back(
        run_rig(options.inspector, {"NCCL_INSPECTOR_ENABLE=1", "NCCL_INSPECTOR_DUMP_THREAD_ENABLE=0"}));
  }
  const Run ours = median_of(our_runs);
  const auto compare = [&](const std::string& peer, const Run& theirs, double limit) {
    report(
        "the plugin's CPU for a collective on 16 channels, against " + peer,
        fmt::format("{:.0f} ns and {:.0f} ns; on the caller's thread, {:.0f} ns and {:.0f} ns; {:.1f} MB and {:.1f} MB",
                    ours.ns, theirs.ns, ours.caller_ns, theirs.caller_ns, ours.mb, theirs.mb),
        ours.ns / theirs.ns, limit, "x");
  };
  compare("an empty plugin", median_of(empty_runs), 2);
  if (!inspector_runs.empty()) compare("NVIDIA's Inspector", median_of(inspector_runs), 0.2);
  const Run crowded = run_ours_timed({"comms=4000", "churn=4000", "depth=8000"});
  report("its memory with 4,000 communicators and 8,000 operations in flight",
         fmt::format("{:.1f} MB with one communicator and 4 in flight", ours.mb), crowded.mb, 4, " MB");
}

}  // namespace gpuward::bench
