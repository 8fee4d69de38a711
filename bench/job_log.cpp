#include <fcntl.h>

#include <random>

#include "bench/bench.hpp"
#include "sources/job_log/markers.hpp"

namespace gpuward::bench {
namespace {

constexpr size_t kJobLogBytes = 1'000'000'000;
constexpr int kJobLogRanks = 1024;
constexpr int kJobLogRounds = 3;

using LineOfRank = std::string (*)(int rank, uint32_t noise);

std::string step_line(int rank, uint32_t noise) {
  return fmt::format(
      "{:4}: 2026-01-05 10:00:00,{:03} INFO train: [rank {}] step {}/90000 loss {}.{:04} lr 3.0e-04 tokens/s {}\n",
      rank, noise % 1000, rank, noise % 90000, noise % 7, noise % 9973, noise % 40000);
}

std::string nccl_info_line(int rank, uint32_t noise) {
  return fmt::format(
      "gpu{0}:{1}:{1} [{2}] NCCL INFO AllReduce: opCount {3:x} sendbuff 0x7f{4:08x}00 recvbuff 0x7f{4:08x}00 count {5} "
      "datatype 9 op 0 root 0 comm 0x55{4:08x} [nranks=1024] stream 0x55{4:08x}\n",
      rank / 8, 4000 + rank, rank % 8, noise % 65536, noise, noise % 1000000);
}

// Two of these three hold a marker.
std::string warning_line(int rank, uint32_t noise) {
  if (noise % 3 == 0)
    return fmt::format(
        "[rank{}]:[W105 10:00:00.{:09} reducer.cpp:1400] Warning: find_unused_parameters=True was specified, but "
        "no unused parameters were found\n",
        rank, noise % 1000000000);
  if (noise % 3 == 1)
    return fmt::format("{:4}: WARNING data: sample {} has {} tokens, and was truncated to 4096\n", rank, noise,
                       noise % 9000);
  return fmt::format("{:4}: WARNING storage: reading shard-{:05}.tar timed out after {} ms; retrying\n", rank,
                     noise % 99999, noise % 900);
}

// Rank 37 raises an exception, and all the others lose their connections.
std::string failure_of_job() {
  std::string text;
  for (int rank = 0; rank < kJobLogRanks; ++rank) {
    const std::string prefix = fmt::format("{0:4}: [rank{0}]: ", rank);
    text += prefix + "Traceback (most recent call last):\n" + prefix +
            "  File \"/home/a/train.py\", line 90, in <module>\n";
    for (int frame = 0; frame < 12; ++frame)
      text +=
          fmt::format("{0}  File \"/opt/site-packages/torch/nn/module.py\", line {1}, in call\n{0}    return f(x)\n",
                      prefix, frame);
    text += prefix + (rank == 37 ? "KeyError: 'labels'\n"
                                 : "RuntimeError: [gloo/pair.cc:534] Connection closed by peer [10.0.0.5]:7397\n");
    text += fmt::format("srun: error: gpu{}: task {}: Exited with exit code 1\n", rank / 8, rank);
  }
  return text;
}

void write_job_log(const std::string& path, LineOfRank line, size_t size) {
  std::minstd_rand random(1);
  std::string start, block;
  for (int rank = 0; rank < kJobLogRanks; ++rank)
    start += fmt::format("{0:4}: rank {0} of {1} on gpu{2}, pid {3}\n", rank, kJobLogRanks, rank / 8, 4000 + rank);
  for (int number = 0; number < 64 * kJobLogRanks; ++number)
    block += (number % 16 == 0 ? step_line : line)(number % kJobLogRanks, static_cast<uint32_t>(random()));
  const os::Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  sim::must(os::write_all(file.get(), start));
  for (size_t written = 0; written < size; written += block.size()) sim::must(os::write_all(file.get(), block));
  sim::must(os::write_all(file.get(), failure_of_job()));
}

void race_ripgrep(const std::string& what, LineOfRank line, const std::string& path, const std::string& ripgrep) {
  const os::Command why{{sim::product_path("gpuward"), "why", "--from", path}};
  write_job_log(path, line, kJobLogBytes / 20);
  const double small_peak = peak_mib(why);
  write_job_log(path, line, kJobLogBytes);
  Strings count{ripgrep, "--no-config", "-acF", path};
  for (const auto& marker : job_log::markers(job_log::kFailureMarkers))
    count.push_back(fmt::format("--regexp={}", marker.text));
  std::vector<double> ours, theirs;
  std::string matches;
  for (int round = 0; round < kJobLogRounds; ++round) {
    const Cost explained = measure(why);
    if (!contains(explained.output, "rank 37 (gpu4) raised KeyError"))
      throw std::runtime_error("why missed the failure: " + explained.output);
    ours.push_back(explained.cpu_s);
    const Cost counted = measure({count});
    theirs.push_back(counted.cpu_s);
    matches = trim(counted.output);
  }
  report(fmt::format("why --from on 1 GB of {}, against rg -cF", what),
         fmt::format("{:.2f} s and {:.2f} s of CPU; {} lines hold a marker", median(ours), median(theirs), matches),
         median(ours) / median(theirs), 3, "x");
  const double peak = peak_mib(why);
  report("its peak memory, against that for 50 MB", fmt::format("{:.1f} MiB and {:.1f} MiB", peak, small_peak),
         peak / small_peak, 1.1, "x");
}

}  // namespace

void bench_job_log(const Options& options) {
  const std::string ripgrep = find_ripgrep(options);
  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/slurm-71.out";
  race_ripgrep("1,024 ranks' steps", step_line, path, ripgrep);
  race_ripgrep("NCCL INFO lines", nccl_info_line, path, ripgrep);
  race_ripgrep("harmless warnings", warning_line, path, ripgrep);
}

}  // namespace gpuward::bench
