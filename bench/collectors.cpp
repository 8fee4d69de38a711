#include <fcntl.h>

#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

constexpr int kCollectorRounds = 5;
constexpr size_t kListedRows = 100'000;

void write_listing(const std::string& path, const std::string& sample, bool has_header, size_t rows) {
  const std::string text = sim::must(os::read_file(sample));
  const auto all = lines(text);
  const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  std::string bytes = has_header ? fmt::format("{}\n", all[0]) : "";
  for (size_t row = 0; row < rows; ++row) {
    bytes.append(all[has_header + row % (all.size() - has_header)]) += '\n';
    if (bytes.size() > 1 << 20 || row + 1 == rows) sim::must(os::write_all(file.get(), std::exchange(bytes, {})));
  }
}

struct Race {
  std::string collector;
  std::string sample;
  bool has_header;
  std::string separator;  // As gawk's regular expression.
  Strings options;
};

void race_gawk(const Race& race, const std::string& root) {
  const std::string path = root + "/rows";
  os::Command ours{{sim::product_path("gcm"), "--root", root, race.collector, "--cluster=bench", "--log-folder", root}};
  ours.argv.insert(ours.argv.end(), race.options.begin(), race.options.end());
  // Into a file, each record would be timed with the kernel's copy of it, which gawk's one number is spared.
  os::Command discarding = ours;
  discarding.argv.insert(discarding.argv.begin(), {"/bin/sh", "-c", "exec \"$@\" >/dev/null", "sh"});
  const os::Command gawk{{os::find_program("gawk").value(), "-F", race.separator, "{ n += NF } END { print n }", path},
                         {"LC_ALL=C"}};
  write_listing(path, race.sample, race.has_header, kListedRows / 10);
  const double small = peak_mib(ours);
  write_listing(path, race.sample, race.has_header, kListedRows);
  std::vector<double> own, theirs;
  for (int round = 0; round < kCollectorRounds; ++round) {
    own.push_back(measure(discarding).wall_s);
    theirs.push_back(measure(gawk).wall_s);
  }
  const Cost kept = measure(ours);
  size_t records = 0;
  for (size_t at = 0; (at = kept.output.find("\"derived_cluster\"", at + 1)) != std::string::npos;) ++records;
  if (kept.exit_code != 0 || records < kListedRows)
    throw std::runtime_error(race.collector + " lost rows: " + kept.output.substr(0, 400));
  report(fmt::format("{} on 100,000 rows, against gawk splitting them", race.collector),
         fmt::format("{:.2f} s and {:.2f} s; {:.2f} s with its {} MB of JSON kept in a file", median(own),
                     median(theirs), kept.wall_s, kept.output.size() / 1'000'000),
         median(own) / median(theirs), 2, "x");
  const double large = peak_mib(ours);
  report("its peak memory, against that for 10,000", fmt::format("{:.1f} MiB and {:.1f} MiB", large, small),
         large / small, 1.1, "x");
}

}  // namespace

void bench_collectors(const Options& options) {
  const sim::TemporaryDirectory directory;
  const std::string& root = directory.path();
  const std::string samples = options.data + "/gcm/slurm/sample-";
  const auto put = [&](const std::string& path, const std::string& text) {
    sim::must(os::replace_file(root + path, text, 0755, os::Durability::Volatile));
  };
  put("/etc/gpuward/gpuward.toml", fmt::format("slurm.bin_dir = '{}'\n", root));
  put("/sinfo", fmt::format("#!/bin/sh\nexec cat '{}sinfo-output.txt'\n", samples));
  put("/squeue", fmt::format("#!/bin/sh\nexec cat '{}/rows'\n", root));
  race_gawk({"sacct_publish", samples + "sacct-one-multiline-expected.txt", true, "[|]#", {root + "/rows"}}, root);
  race_gawk({"slurm_job_monitor", samples + "squeue-output.txt", false, "[|]#", {"--once"}}, root);
}

}  // namespace gpuward::bench
