#pragma once

#include <string>
#include <vector>

#include "base/os/process.hpp"
#include "sim/node.hpp"
#include "sim/running_agent.hpp"

namespace gpuward::bench {

struct Options {
  std::string data;         // Holds fabric/sysfs and gpu/kernel.
  std::string gcm;          // GCM's health_checks executable, if there is one to measure.
  std::string inspector;    // NVIDIA's NCCL Inspector plugin, if there is one.
  std::string ripgrep;      // The default is `rg` on the PATH.
  std::string duckdb;       // DuckDB's command line, if there is one.
  std::string old_gpuward;  // The `gpuward` of an earlier release, if there is one.
  uint64_t seed = 2000000;  // The first modelled job's seed. The analysis is tuned on lower seeds.
  size_t jobs = 6000;
  size_t gpus = 0;      // If not 0, the hub is measured at this size only.
  double minutes = 60;  // The length of the soak test.
  std::string python = "python3";
  std::string py_spy = os::environment_variable("GPUWARD_PY_SPY");
};

// An 8-GPU H100 node with a job on half of it and the recorded nine-NIC sysfs tree, configured by `gpuward init`. It
// lives in memory, as /sys and /run do.
struct BenchNode {
  explicit BenchNode(const Options& options);

  sim::TemporaryDirectory directory{"/dev/shm"};
  sim::Node node;
};

Strings prolog_environment(int job, std::string_view gpus);

struct Cost {
  double wall_s = 0;
  int exit_code = 0;
  std::string output;
  double cpu_s = 0;
};

// Runs the command and times it from spawn to exit. Throws if it cannot start or a signal ends it.
Cost measure(const os::Command& command);
// Does the same, and throws if the command exits with a code above `max_exit_code`.
Cost measure_success(const os::Command& command, int max_exit_code = 0);
std::string find_ripgrep(const Options& options);
// Runs the command and returns its peak resident memory.
double peak_mib(const os::Command& command);
double median(std::vector<double> values);
// These two cover the process and its children.
double cpu_seconds(pid_t pid);
double pss_mb(pid_t pid);
// Reads a field of /proc/PID/status, such as "VmHWM".
double memory_mb(pid_t pid, const std::string& field);
// Polls until the condition holds, and returns the time taken. Throws after `timeout_s`.
double seconds_until(const std::function<bool()>& condition, double timeout_s = 120);
std::string unused_address();
std::string agent_settings(const std::string& hub_url, const std::string& node);

// Prints a result. A `value` above `limit` is a missed target, which makes `all_met` false.
void report(const std::string& what, const std::string& figures, double value, double limit, std::string_view unit);
bool all_met();

void bench_hooks(const Options& options);
void bench_agent(const Options& options);
void bench_logs(const Options& options);
void bench_job_log(const Options& options);
void bench_hub(const Options& options);
void bench_scale(const Options& options);
void bench_outage(const Options& options);
void bench_soak(const Options& options);
void bench_report(const Options& options);
void bench_requests(const Options& options);
void bench_dumps(const Options& options);
void bench_plugin(const Options& options);
void bench_accuracy(const Options& options);
void bench_fabric_accuracy(const Options& options);
void bench_analysis();
void bench_capture();
void bench_chargeback();
void bench_collectors(const Options& options);
void bench_stacks(const Options& options);
void bench_run_overhead(const Options& options);
void bench_restart();
void bench_scan(const Options& options);
void bench_isolation(const Options& options);

}  // namespace gpuward::bench
