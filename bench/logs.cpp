#include <fcntl.h>

#include "bench/bench.hpp"
#include "sources/kernel_log/markers.hpp"

namespace gpuward::bench {
namespace {

constexpr size_t kGigabyte = 1'000'000'000;
constexpr int kLogRounds = 5;

void write_repeated(const std::string& path, const std::string& block, size_t size) {
  const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  for (size_t written = 0; written < size; written += block.size()) sim::must(os::write_all(file.get(), block));
}

Cost explain(const std::string& path) {
  const Cost cost = measure({{sim::product_path("gpuward"), "logs", path}});
  if (cost.exit_code != 2 || !contains(cost.output, "Xid 48"))
    throw std::runtime_error("logs missed the fault: " + cost.output);
  return cost;
}

void race(const std::string& what, const std::string& block, const std::string& directory, const std::string& ripgrep) {
  const std::string path = directory + "/kernel.log";
  write_repeated(path, block, kGigabyte / 20);
  const double small_peak = peak_mib({{sim::product_path("gpuward"), "logs", path}});
  write_repeated(path, block, kGigabyte);
  Strings grep{ripgrep, "--no-config", "--no-mmap", "-cF", path};
  for (const auto& marker : kernel_log::kMarkers) grep.insert(grep.end(), {"-e", std::string(marker.text)});
  std::vector<double> ours, theirs;
  std::string matches;
  for (int round = 0; round < kLogRounds; ++round) {
    ours.push_back(explain(path).cpu_s);
    const Cost cost = measure({grep});
    theirs.push_back(cost.cpu_s);
    matches = trim(cost.output);
  }
  report(fmt::format("CPU of logs on 1 GB of {}, against rg --no-mmap -cF", what),
         fmt::format("{:.2f} s and {:.2f} s; {} lines hold a marker", median(ours), median(theirs), matches),
         median(ours) / median(theirs), 1.5, "x");
  const double peak = peak_mib({{sim::product_path("gpuward"), "logs", path}});
  report("its peak memory, against that for 50 MB", fmt::format("{:.1f} MiB and {:.1f} MiB", peak, small_peak),
         peak / small_peak, 1.1, "x");
}

}  // namespace

void bench_logs(const Options& options) {
  const sim::TemporaryDirectory directory;
  const auto read = [&](const char* name) {
    return sim::must(os::read_file(fmt::format("{}/gpu/kernel/{}.log", options.data, name))) + "\n";
  };
  const std::string usual = read("boot-8gpu-nvswitch-clean") + read("xid48-63-94-dbe");
  race("boot messages with some faults", usual, directory.path(), find_ripgrep(options));
  race("the same with a third of it Xid storms", usual + read("xid13-43-app-storm"), directory.path(),
       find_ripgrep(options));
}

}  // namespace gpuward::bench
