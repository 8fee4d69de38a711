#include "services/checks/gpus.hpp"

namespace gpuward::checks {
namespace {

constexpr double kLongestRun = 300;

Result<os::Output> run_nccl_test(const Context& context, const BandwidthSettings& settings,
                                 const std::string& operation, size_t gpus, os::Command command) {
  command.argv.insert(command.argv.end(),
                      {fmt::format("{}/{}_perf", settings.directory, operation), "-g", std::to_string(gpus)});
  command.argv.insert(command.argv.end(), settings.options.begin(), settings.options.end());
  command.environment.emplace_back("NCCL_DEBUG=WARN");
  Context limited = context;
  limited.command_s = kLongestRun;
  // A test that our own deadline cuts short has not hung.
  const bool has_time = context.deadline.remaining() > kLongestRun;
  auto output = limited.attempt(std::move(command));
  if (output && !output->exit_code && !has_time) return failure("the profile's deadline ended the test");
  return output;
}

}  // namespace

Outcome judge_bandwidth(const Result<os::Output>& output, const std::string& subject,
                        const BandwidthSettings& settings) {
  if (!output) return {"not run", {unknown(subject, output.error())}};
  const std::string all = output->out + output->err;
  const auto value_after = [&](std::string_view label) {
    auto text = after(first_line(after(output->out, label).value_or("")), ":").value_or("");
    return to_number<double>(take_word(text));
  };
  const auto failed = [&](const std::string& why) {
    return Outcome{subject + ": failed", {finding(Rule::NcclBandwidth, subject, why)}};
  };
  if (value_after("Out of bounds values") > 0) return failed("the test computed wrong values");
  const auto bandwidth = value_after("Avg bus bandwidth");
  if (!bandwidth || output->exit_code != 0) {
    // A failure of the launcher says nothing about the node.
    if (!contains(all, "# nThread") && !contains(all, "# Using devices") && !contains(all, "NCCL WARN"))
      return {subject + ": not run",
              {unknown(subject, output->exit_code ? "the test never ran: " + printable(trim(all), 300)
                                                  : "the test did not start in time")}};
    return failed(output->exit_code ? fmt::format("the test failed: {}", printable(lines(all).back(), 200))
                                    : "the test hung");
  }
  Outcome outcome{fmt::format("{}: {} GB/s", subject, *bandwidth)};
  outcome.measurements = {{.test = subject, .value = *bandwidth}};
  const bool is_critical = *bandwidth < settings.critical_gb_per_s;
  if (is_critical || *bandwidth < settings.warn_gb_per_s) {
    outcome.findings.push_back(finding(Rule::NcclBandwidth, subject,
                                       fmt::format("{} GB/s of bus bandwidth, under {}", *bandwidth,
                                                   is_critical ? settings.critical_gb_per_s : settings.warn_gb_per_s))
                                   .as(is_critical ? Verdict::Critical : Verdict::Warn)
                                   .with("gb_per_s", *bandwidth));
  }
  return outcome;
}

Outcome check_bandwidth(const Context& context, const BandwidthSettings& settings, const gpu::Reading& idle) {
  const size_t gpus = idle.gpus.size();
  std::vector<Outcome> runs;
  for (const auto& operation : settings.operations)
    runs.push_back(judge_bandwidth(run_nccl_test(context, settings, operation, gpus, {}), operation, settings));
  if (context.load.through_nics && gpus > 1 && !context.list("/sys/class/infiniband").empty()) {
    const os::Command forced{.environment = {"NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1", "NCCL_NVLS_ENABLE=0"}};
    runs.push_back(
        judge_bandwidth(run_nccl_test(context, settings, "all_reduce", gpus, forced), "network_all_reduce", {}));
  }
  Outcome all;
  Strings summaries;
  for (Outcome& run : runs) {
    summaries.push_back(run.summary);
    all.add(run.findings);
    for (Measurement& measured : run.measurements) {
      measured.hardware = fmt::format("{} x {}, {}", gpus, hardware_of(idle.gpus[0]), join(settings.options, " "));
      all.measurements.push_back(std::move(measured));
    }
  }
  all.summary = join(summaries, ", ");
  return all;
}

Result<double> measure_pair(const Context& context, const BandwidthSettings& settings, size_t gpus,
                            const std::string& nodes) {
  os::Command launcher{settings.launcher};
  for (auto& word : launcher.argv) {
    if (const size_t at = word.find("{nodes}"); at != word.npos)
      word.replace(at, std::string_view("{nodes}").size(), nodes);
  }
  const auto output = run_nccl_test(context, settings, "all_reduce", gpus, launcher);
  const Outcome outcome = judge_bandwidth(output, "all_reduce", {});
  if (outcome.measurements.empty())
    return worst(outcome.findings) == Verdict::Unknown ? failure("{}", outcome.findings[0].summary) : Result<double>(0);
  // Without MPI, each process runs a test of its own node.
  const auto is_last_rank = [&](std::string_view line) {
    const auto cells = words(line);
    return cells.size() > 2 && cells[1] == "Rank" && to_number<size_t>(cells[2]) == 2 * gpus - 1;
  };
  if (std::ranges::none_of(lines(output->out), is_last_rank))
    return failure("nccl-tests did not span both nodes; build it with MPI");
  return outcome.measurements[0].value;
}

}  // namespace gpuward::checks
