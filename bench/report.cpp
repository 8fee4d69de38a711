#include <fcntl.h>

#include <random>

#include "analysis/report_card/card.hpp"
#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

constexpr size_t kReportBytes = 1'000'000'000;
constexpr int kReportRounds = 3;
constexpr int kReportNodes = 8;
constexpr int kGpusPerNode = 8;

constexpr const char* kPandas = R"(
import sys, pandas
means = pandas.read_csv(sys.argv[1]).groupby(["hostname", "gpu_id"]).mean(numeric_only=True).mean()
print(means["gpu_utilization"] / 100, means["sm_active"], means["power_usage"])
)";

// Made-up DCGM readings of busy GPUs, once a second. Every column is one that the card uses, and none is constant.
size_t write_csv(const std::string& path, int gpus, size_t bytes) {
  const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  std::mt19937_64 random(1);
  const auto between = [&](double min, double max) { return std::uniform_real_distribution(min, max)(random); };
  std::string block =
      "timestamp,hostname,gpu_id,gpu_utilization,sm_active,tensor_active,dram_active,fp32_active,fp16_active,fb_used,"
      "power_usage,gpu_temp,nvlink_tx_bytes,nvlink_rx_bytes\n";
  size_t rows = 0;
  for (size_t written = 0, second = 0; written < bytes; ++second) {
    for (int gpu = 0; gpu < gpus; ++gpu, ++rows) {
      block += fmt::format(
          "{},nid{:06},{},{:.0f},{:.3f},{:.3f},{:.3f},{:.3f},{:.3f},{:.0f},{:.2f},{:.0f},{:.0f},{:.0f}\n",
          1'767'600'000 + second, 1000 + gpu / kGpusPerNode, gpu % kGpusPerNode, std::min(100.0, between(80, 110)),
          between(0.5, 0.95), between(0.1, 0.7), between(0.2, 0.6), between(0, 0.2), between(0, 0.05),
          between(60'000, 72'000), between(400, 700), between(55, 80), between(0, 4e10), between(0, 4e10));
    }
    sim::must(os::write_all(file.get(), block));
    written += std::exchange(block, {}).size();
  }
  return rows;
}

struct Runner {
  os::Command command;
  std::vector<double> wall_s{};
  std::vector<double> cpu_s{};
  std::string output{};

  void run() {
    const Cost cost = measure_success(command);
    wall_s.push_back(cost.wall_s);
    cpu_s.push_back(cost.cpu_s);
    output = cost.output;
  }
};

void check_same_means(const std::string& card_json, const std::string& peer_output) {
  const report::Summary summary = sim::must(report::decode_card(card_json)).summary;
  std::string_view theirs = peer_output;
  for (const report::Figure ours : {summary.utilization, summary.sm_active, summary.power_w}) {
    const auto mean = to_number<double>(take_word(theirs));
    if (!ours || !mean || std::abs(*ours / *mean - 1) > 1e-6)
      throw std::runtime_error(
          fmt::format("the card has a mean of {}, and the peer printed {}", ours.value_or(0), peer_output));
  }
}

void race_duckdb(const std::string& duckdb, const std::string& path, Runner ours) {
  std::string means;
  for (const char* column : {"gpu_utilization", "sm_active", "power_usage", "tensor_active", "dram_active",
                             "fp32_active", "fp16_active", "fb_used", "gpu_temp", "nvlink_tx_bytes", "nvlink_rx_bytes"})
    means += fmt::format("avg({0}) AS {0}, ", column);
  // It selects every mean, or DuckDB would not read their columns.
  const std::string query = fmt::format(
      "SELECT avg(gpu_utilization) / 100, avg(COLUMNS(* EXCLUDE gpu_utilization)) FROM (SELECT {} FROM read_csv('{}') "
      "GROUP BY hostname, gpu_id)",
      means, path);
  Runner theirs{{{duckdb, "-noheader", "-list", "-separator", " ", "-c", query}}};
  for (int round = 0; round < kReportRounds; ++round) {
    ours.run();
    theirs.run();
  }
  check_same_means(ours.output, theirs.output);
  report("CPU of report --from on a 1 GB CSV, against DuckDB averaging by GPU",
         fmt::format("{:.2f} s and {:.2f} s; the means agree", median(ours.cpu_s), median(theirs.cpu_s)),
         median(ours.cpu_s) / median(theirs.cpu_s), 0.5, "x");
}

void measure_many_gpus(const std::string& path, const os::Command& command) {
  constexpr int kGpus = 16'000;
  const size_t rows = write_csv(path, kGpus, size_t{kGpus} * 450);
  report("peak memory of report --from for each GPU, with few rows",
         fmt::format("{} rows of {} GPUs, in {:.2f} s", rows, kGpus, measure_success(command).wall_s),
         peak_mib(command) * 1024 / kGpus, 10, " KiB");
}

}  // namespace

void bench_report(const Options& options) {
  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/job.csv";
  const size_t rows = write_csv(path, kReportNodes * kGpusPerNode, kReportBytes);
  Runner ours{{{sim::product_path("gpuward"), "report", "--json", "--from", path}}};
  Runner pandas{{{"/usr/bin/python3", "-c", kPandas, path}}};
  for (int round = 0; round < kReportRounds; ++round) {
    ours.run();
    pandas.run();
  }
  check_same_means(ours.output, pandas.output);
  report("report --from on a 1 GB CSV, against pandas reading and averaging it",
         fmt::format("{:.2f} s and {:.2f} s, with {:.2f} s and {:.2f} s of CPU; {} rows of {} GPUs; the means agree",
                     median(ours.wall_s), median(pandas.wall_s), median(ours.cpu_s), median(pandas.cpu_s), rows,
                     kReportNodes * kGpusPerNode),
         median(ours.wall_s) / median(pandas.wall_s), 1.0 / 3, "x");
  const double our_peak = peak_mib(ours.command);
  const double their_peak = peak_mib(pandas.command);
  report("its peak memory, against that of pandas", fmt::format("{:.1f} MiB and {:.1f} MiB", our_peak, their_peak),
         our_peak / their_peak, 0.1, "x");
  if (!options.duckdb.empty()) race_duckdb(options.duckdb, path, {ours.command});
  measure_many_gpus(path, ours.command);
}

}  // namespace gpuward::bench
