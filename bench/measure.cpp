#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/http/server.hpp"
#include "base/os/paths.hpp"
#include "bench/bench.hpp"

namespace gpuward::bench {
namespace {

bool missed = false;

std::vector<pid_t> family_of(pid_t pid) {
  std::vector<pid_t> family{pid};
  for (const auto& thread : os::list_directory(fmt::format("/proc/{}/task", pid)).value_or(Strings{})) {
    const std::string children = os::read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
    for (const auto child : words(children)) family.push_back(to_number<pid_t>(child).value());
  }
  return family;
}

std::vector<char*> pointers(const Strings& strings) {
  std::vector<char*> result(strings.size() + 1);
  std::ranges::transform(strings, result.begin(),
                         [](const std::string& each) { return const_cast<char*>(each.c_str()); });
  return result;
}

}  // namespace

Strings prolog_environment(int job, std::string_view gpus) {
  return {"SLURMD_NODENAME=gpu1",
          "SLURM_CLUSTER_NAME=bench",
          fmt::format("SLURM_JOB_ID={}", job),
          "SLURM_JOB_USER=alice",
          "SLURM_JOB_ACCOUNT=research",
          "SLURM_JOB_PARTITION=train",
          fmt::format("SLURM_JOB_GPUS={}", gpus)};
}

BenchNode::BenchNode(const Options& options) : node(sim::Node::create(directory.path(), {.nics = 0})) {
  const auto run = [](os::Command command) { return sim::must(os::output_of(command, os::Deadline::in(60))); };
  run({{"/bin/tar", "-xzf", options.data + "/fabric/sysfs/h100-mlx5.tar.gz", "-C", node.root() / "/sys"}});
  // A real node's kernel log holds its boot, and a hook with no agent reads all of it.
  std::string records;
  const std::string boot = sim::must(os::read_file(options.data + "/gpu/kernel/boot-8gpu-nvswitch-clean.log"));
  for (int sequence = 0; const auto line : lines(boot)) {
    records += fmt::format("6,{0},{0},-;{1}\n", sequence++, after(line, "+00:00 ").value_or(line));
  }
  node.write("/dev/kmsg", records);
  run({{sim::product_path("gpuward"), "init", "--root", directory.path()}});
  const std::string config = sim::must(os::read_file(node.root() / os::paths::kConfig));
  node.write(std::string(os::paths::kConfig), config + "[agent]\nlisten = \"127.0.0.1:0\"\n");
  run({{sim::product_path("gpuward-prolog"), "--root", directory.path()}, prolog_environment(1, "0,1,2,3")});
  for (int gpu = 0; gpu < 4; ++gpu) {
    node.start_process(gpu, 41000 + gpu, "python", "/system.slice/slurmstepd.scope/job_1/step_0/user/task_0", 31508);
    node.set_load(gpu, 0.97);
  }
}

Cost measure(const os::Command& command) {
  const os::Fd output(memfd_create("output", MFD_CLOEXEC));  // Not /dev/null, for which grep stops at the first match.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, output.get(), stream);
  const auto argv = pointers(command.argv);
  const auto environment = pointers(command.environment);
  pid_t pid = 0;
  int status = 0;
  rusage usage{};
  const double started = os::uptime();
  const bool ran = posix_spawn(&pid, argv[0], &actions, nullptr, argv.data(), environment.data()) == 0 &&
                   wait4(pid, &status, 0, &usage) == pid;
  const double wall = os::uptime() - started;
  posix_spawn_file_actions_destroy(&actions);
  if (!ran || !WIFEXITED(status)) throw std::runtime_error("could not run " + command.argv[0]);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) * 1e-6;
  };
  return {.wall_s = wall,
          .exit_code = WEXITSTATUS(status),
          .output = sim::must(os::read_file(fmt::format("/proc/self/fd/{}", output.get()), size_t{1} << 30)),
          .cpu_s = seconds(usage.ru_utime) + seconds(usage.ru_stime)};
}

Cost measure_success(const os::Command& command, int max_exit_code) {
  Cost cost = measure(command);
  if (cost.exit_code > max_exit_code)
    throw std::runtime_error(fmt::format("{} failed: {}", printable(join(command.argv, " "), 200), cost.output));
  return cost;
}

std::string find_ripgrep(const Options& options) {
  const std::string path = options.ripgrep.empty() ? os::find_program("rg").value_or("") : options.ripgrep;
  if (path.empty()) throw std::runtime_error("this needs ripgrep; install it, or give --ripgrep");
  return path;
}

// A child's rusage includes its parent's peak, so the peak is read from /proc while the child runs.
double peak_mib(const os::Command& command) {
  auto child = sim::must(os::Child::start(command, {}));
  double kib = 0;
  while (!child.wait(os::Deadline::in(0))) {
    const std::string status = os::read_file(fmt::format("/proc/{}/status", child.pid())).value_or("");
    auto rest = after(status, "VmHWM:").value_or("");
    kib = to_number<double>(take_word(rest)).value_or(kib);
  }
  return kib / 1024;
}

double memory_mb(pid_t pid, const std::string& field) {
  const std::string status = sim::must(os::read_file(fmt::format("/proc/{}/status", pid)));
  auto rest = after(status, field + ":").value();
  return to_number<double>(take_word(rest)).value() * 1024 / 1e6;
}

double seconds_until(const std::function<bool()>& condition, double timeout_s) {
  const double started = os::uptime();
  for (; !condition(); os::sleep_for(0.02)) {
    if (os::uptime() - started > timeout_s)
      throw std::runtime_error(fmt::format("timeout after waiting {} s", timeout_s));
  }
  return os::uptime() - started;
}

std::string unused_address() { return sim::must(os::HttpServer::start("127.0.0.1:0", nullptr)).address(); }

std::string agent_settings(const std::string& hub_url, const std::string& node) {
  return fmt::format("hub.url = '{}'\nslurm.node_name = '{}'\nagent.listen = '127.0.0.1:0'\nstorage.disks = []\n",
                     hub_url, node);
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

double cpu_seconds(pid_t pid) {
  double seconds = 0;
  for (const pid_t member : family_of(pid)) {
    clockid_t clock{};
    if (clock_getcpuclockid(member, &clock) == 0) seconds += os::read_clock(clock);
  }
  return seconds;
}

double pss_mb(pid_t pid) {
  const auto family = family_of(pid);
  if (family.size() < 2) throw std::runtime_error("cannot find the agent's child");
  double kib = 0;
  for (const pid_t member : family) {
    const std::string rollup = sim::must(os::read_file(fmt::format("/proc/{}/smaps_rollup", member)));
    auto rest = after(rollup, "\nPss:").value();
    kib += to_number<double>(take_word(rest)).value();
  }
  return kib * 1024 / 1e6;
}

void report(const std::string& what, const std::string& figures, double value, double limit, std::string_view unit) {
  missed = missed || value > limit;
  fmt::print("{:6} {}: {:.3g}{} (target {:.3g}{})\n       {}\n", value > limit ? "MISSED" : "met", what, value, unit,
             limit, unit, figures);
  fflush(stdout);
}

bool all_met() { return !missed; }

}  // namespace gpuward::bench
