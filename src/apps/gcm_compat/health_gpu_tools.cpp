// The checks that run dcgmi, a memory test or nccl-tests.

#include <future>

#include "apps/gcm_compat/health.hpp"
#include "services/checks/gpus.hpp"
#include "sources/gpu/nvidia/dcgm/diag.hpp"
#include "sources/scheduler/slurm/hostlist.hpp"

namespace gpuward::compat {
namespace {

std::string dcgmi_of(const HealthCall& call) {
  return gpu::find_dcgmi(call.place.root, call.config.dcgm).value_or("dcgmi");
}

Answer dcgm_diag(HealthCall& call) {
  const auto output = call.place.run(
      {dcgmi_of(call), "diag", "--host", call.args.text("host"), "-j", "-r", call.args.text("diag_level")});
  if (!output) return answer_of({unknown("", output.error())}, "");
  Findings findings = gpu::judge_diag(trim(output->out).empty() ? output->err : output->out, {});
  constexpr int kFoundSomething = 205;
  if (findings.empty() && output->exit_code != 0 && output->exit_code != kFoundSomething)
    findings.push_back(unknown("", fmt::format("dcgmi diag exited {} but names no failure", *output->exit_code)));
  std::erase_if(findings, [&](const Finding& each) {
    return std::ranges::any_of(call.args.list("exclude_category"), [&](const std::string& name) {
      return lower(name) == lower(each.get(evidence::kDiagTest).value_or(""));
    });
  });
  // To GCM any failure is critical, even one of configuration.
  for (auto& each : findings) {
    if (each.has(evidence::kDiagHasFailed)) each.as(Verdict::Critical);
  }
  return answer_of(findings, "All tests passed.");
}

// DCGM reports each link and sees NVSwitches. Without dcgmi, NVML is enough for the local node.
std::optional<Answer> links_by_nvml(HealthCall& call, const checks::NvlinkLimits& limits, const char* ok_message) {
  if (call.place.find(dcgmi_of(call)) || call.args.text("host") != "localhost") return std::nullopt;
  const auto& gpus = call.gpus();
  return answer_of(
      gpus.driver == gpu::Driver::Ready ? checks::judge_nvlinks(gpus, limits) : Findings{unknown("NVML", gpus.problem)},
      ok_message);
}

Answer nvlink_errors(HealthCall& call) {
  constexpr const char* kOkMessage = "NVLink errors are within their limits.";
  const auto limit = [&](const char* kind) { return call.args.number(fmt::format("{}_error_threshold", kind)); };
  if (auto answer =
          links_by_nvml(call, {false, limit("data") + limit("flit"), limit("replay"), limit("recovery")}, kOkMessage))
    return *answer;
  checks::Outcome all;
  for (int gpu = 0; gpu < call.args.whole("gpu_num"); ++gpu) {
    const auto output = call.place.output_of(
        {dcgmi_of(call), "nvlink", "--host", call.args.text("host"), "-j", "-e", "-g", std::to_string(gpu)});
    all.add(!output ? Findings{unknown(fmt::format("GPU {}", gpu), output.error())}
                    : checks::judge_dcgm_link_errors(*output, gpu,
                                                     {{"CRC Data Error", limit("data")},
                                                      {"CRC FLIT Error", limit("flit")},
                                                      {"Recovery Error", limit("recovery")},
                                                      {"Replay Error", limit("replay")}}));
  }
  return answer_of(all.findings, kOkMessage);
}

Answer nvlink_status(HealthCall& call) {
  constexpr const char* kOkMessage = "Every NVLink is up.";
  if (auto answer = links_by_nvml(call, {.all_up = true}, kOkMessage)) return *answer;
  const auto output = call.place.output_of({dcgmi_of(call), "nvlink", "--host", call.args.text("host"), "-s"});
  return answer_of(output ? checks::judge_dcgm_link_states(*output) : Findings{unknown("", output.error())},
                   kOkMessage);
}

Findings test_memory(const HealthCall& call, const std::optional<std::string>& probe, const gpu::GpuState& gpu) {
  const auto failed = [&](const std::string& why) { return Findings{finding(Rule::WrongResult, gpu.id, why)}; };
  if (probe) {
    const auto probed =
        checks::run_probe(call.place, *probe, gpu, {"--only-memory", "--most-gb", call.args.text("size")});
    return failed_with(probed.json, ErrorCode::NotRun) ? failed(probed.json.error())
                                                       : checks::judge_probes({probed}, {});
  }
  const auto output = call.place.run(
      {call.args.has_value("memtest_bin") ? call.args.text("memtest_bin") : "cudaMemTest",
       fmt::format("--device={}", gpu.id.index.value_or(0)), "--alloc_mem_gb=" + call.args.text("size")});
  if (!output) return {finding(Rule::Unknown, gpu.id, output.error())};
  return output->exit_code == 0 ? Findings{}
                                : failed(fmt::format("the test exited {}: {}", *output->exit_code,
                                                     printable(trim(output->out + output->err), 200)));
}

Answer memory_test(HealthCall& call) {
  const Strings named = call.args.list("gpu_devices");
  if (named.empty() && !call.is_in_hook()) return {Verdict::Unknown, "No GPU is selected; give --gpu-devices."};
  if (named.empty() &&
      (os::environment_variable("SLURM_JOB_GPUS") + os::environment_variable("CUDA_VISIBLE_DEVICES")).empty())
    return {Verdict::Ok, "The job has no GPU."};
  if (call.gpus().driver != gpu::Driver::Ready) return answer_of({unknown("NVML", call.gpus().problem)}, "");
  auto gpus = named.empty() ? job_gpus(call) : std::vector<gpu::GpuState>{};
  checks::Outcome all;
  for (const auto& index : named) {
    const auto found = std::ranges::find(call.gpus().gpus, to_number<int>(index),
                                         [](const gpu::GpuState& each) { return each.id.index; });
    found == call.gpus().gpus.end() ? all.add({finding(Rule::GpuCount, "GPU " + index, "there is no such GPU")})
                                    : gpus.push_back(*found);
  }
  // Testing a split GPU would disturb other jobs.
  std::erase_if(gpus, [](const gpu::GpuState& gpu) { return gpu.values.is_set(Metric::MigEnabled); });
  unsetenv("CUDA_VISIBLE_DEVICES");
  setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
  const auto probe =
      call.args.has_value("memtest_bin") ? std::nullopt : checks::find_probe(call.place, call.config.checks.probe);
  std::vector<std::future<Findings>> tests;
  for (const auto& gpu : gpus)
    tests.push_back(std::async(std::launch::async, test_memory, std::cref(call), probe, gpu));
  for (auto& test : tests) all.add(test.get());
  return answer_of(all.findings, fmt::format("The memory of {} passed.", counted(gpus.size(), "GPU")));
}

std::vector<Strings> host_sets(const Strings& hosts, const std::string& flavor) {
  std::vector<Strings> sets;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (flavor == "single") sets.push_back({hosts[i]});
    if (flavor == "pairwise-quick" && i % 2 == 0) sets.push_back({hosts[i], hosts[(i + 1) % hosts.size()]});
    for (size_t other = i + 1; flavor != "single" && flavor != "pairwise-quick" && other < hosts.size(); ++other)
      sets.push_back({hosts[i], hosts[other]});
  }
  return sets;
}

Strings mpirun_command(const Arguments& args, const Strings& hosts, const std::string& operation) {
  const std::string slots = args.text("gpus_per_node");
  std::string mpirun = args.has_value("mpi_binpath") ? args.text("mpi_binpath") : "mpirun";
  if (contains(mpirun, "/") && os::is_directory(mpirun)) mpirun += "/mpirun";
  Strings argv{
      mpirun, "--host", join(hosts, ":" + slots + ",") + ":" + slots, "--np",
      args.has_value("copies") ? args.text("copies") : std::to_string(args.whole("gpus_per_node") * std::ssize(hosts))};
  std::ranges::move(shell_words(args.text("mpi_opts")), std::back_inserter(argv));
  Strings exports = args.list("exports");
  if (!args.is_on("nvlink")) exports.insert(exports.end(), {"NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1"});
  for (const auto& variable : exports) argv.insert(argv.end(), {"-x", variable});
  argv.push_back(fmt::format("{}/{}_perf", args.text("nccl_tdir"), operation));
  std::ranges::move(shell_words(args.text("nccl_topts")), std::back_inserter(argv));
  return argv;
}

Answer nccl_tests(HealthCall& call) {
  const Arguments& args = call.args;
  const auto hosts = slurm::expand_hostlist(args.has_value("hostlist") ? args.text("hostlist") : full_hostname());
  if (!hosts) return {Verdict::Unknown, hosts.error()};
  if (args.text("flavor") != "single" && hosts->size() < 2)
    return {Verdict::Unknown, "Testing pairs takes two hosts or more."};
  const checks::BandwidthSettings limits{.critical_gb_per_s = args.number("critical_threshold"),
                                         .warn_gb_per_s = args.number("warn_threshold")};
  Answer all;
  for (const auto& set : host_sets(*hosts, args.text("flavor"))) {
    for (const auto& operation : args.list("operations")) {
      const auto output = call.place.attempt({mpirun_command(args, set, operation)});
      if (output) print_out(output->out + output->err);
      const auto judged = checks::judge_bandwidth(output, fmt::format("{} on {}", operation, join(set, ",")), limits);
      all = combined(all, answer_of(judged.findings, judged.summary));
    }
  }
  return all;
}

}  // namespace

HealthCommands gpu_tool_commands() {
  const Option host = text_option("--host", "localhost");
  Option exports = text_option("-x --export").repeated().keyed("exports");
  exports.defaults = {"NCCL_IB_PCI_RELAXED_ORDERING=1", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "NCCL_SOCKET_IFNAME=eth0",
                      "NCCL_DEBUG=WARN"};
  return {{"check-dcgmi diag", "check dcgmi diag", "dcgmi_diag",
           timed({integer_option("--diag_level", "1").among({"1", "2", "3", "4"}), host,
                  text_option("-x --exclude_category").repeated()}),
           dcgm_diag},
          {"check-dcgmi nvlink",
           "check dcgmi nvlink",
           "dcgmi_nvlink",
           timed({integer_option("-g --gpu_num", "8"), host, integer_option("--data_error_threshold", "0"),
                  integer_option("--flit_error_threshold", "0"), integer_option("--recovery_error_threshold", "0"),
                  integer_option("--replay_error_threshold", "0")}),
           nullptr,
           {{"nvlink_errors", "check dcgmi nvlink error", "dcgmi_nvlink_error", nvlink_errors},
            {"nvlink_status", "check dcgmi nvlink status", "dcgmi_nvlink_status", nvlink_status}}},
          {"cuda memtest", "cuda memtest", "cuda_memtest",
           timed({integer_option("--size", "4"), text_option("--memtest-bin"),
                  integer_option("-gpu --gpu-devices").repeated()}),
           memory_test},
          {"check-nccl", "nccl-tests", "nccl_tests",
           timed({text_option("--nccl-tdir").required(),
                  text_option("-p --op")
                      .repeated()
                      .required()
                      .keyed("operations")
                      .among({"all_gather", "all_reduce", "alltoall"}),
                  number_option("--critical-threshold").required(), number_option("--warn-threshold"),
                  text_option("--hostlist"), flag_option("--single", "flavor", "single", "single"),
                  flag_option("--pairwise --pairwise-exhaustive", "flavor", "pairwise"),
                  flag_option("--pairwise-quick", "flavor", "pairwise-quick"), integer_option("--gpus-per-node", "8"),
                  integer_option("-n --np").keyed("copies"), flag_option("--nvlink"),
                  flag_option("--no-nvlink", "nvlink", "false", "false"), text_option("--mpi-binpath"),
                  text_option("--mpi-opts", "-mca coll_hcoll_enable 0 --bind-to numa"), exports,
                  text_option("--nccl-topts", "-g 1 -b 32M -e 1G -f 2")}),
           nccl_tests}};
}

}  // namespace gpuward::compat
