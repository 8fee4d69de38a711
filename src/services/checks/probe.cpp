#include <future>

#include "model/json.hpp"
#include "services/checks/gpus.hpp"

namespace gpuward::checks {
namespace {

struct Speed {
  const char *key, *what, *unit;
};

constexpr Speed kSpeeds[] = {{"fp32_tflops", "FP32 compute", "TFLOP/s"},
                             {"tensor_tflops", "tensor compute", "TFLOP/s"},
                             {"memory_gb_per_s", "memory", "GB/s"},
                             {"to_device_gb_per_s", "copying from the host", "GB/s"},
                             {"to_host_gb_per_s", "copying to the host", "GB/s"}};

}  // namespace

std::optional<std::string> find_probe(const Context& context, const ProbeSettings& settings) {
  if (!settings.program.empty()) return settings.program;
  const auto beside =
      context.root.is_real() ? os::find_program(os::install_prefix() + "/bin/gpuward-probe") : std::nullopt;
  return beside ? beside : context.find("gpuward-probe");
}

Probed run_probe(const Context& context, const std::string& program, const gpu::GpuState& gpu, Strings options) {
  options.insert(options.begin(), program);
  const auto output = context.attempt({std::move(options), {"CUDA_VISIBLE_DEVICES=" + gpu.id.uuid}});
  if (!output) return {gpu, failure(output)};
  if (!output->exit_code) return {gpu, failure("the probe did not finish in time")};
  if (!trim(output->out).starts_with('{'))
    return {gpu, failure(ErrorCode::NotRun, "the probe did not run: {}", printable(first_line(trim(output->err))))};
  return {gpu, output->out};
}

Findings judge_probes(const std::vector<Probed>& probed, const ProbeSettings& settings) {
  std::vector<Json> results;
  for (const auto& each : probed) results.push_back(each.json.and_then(parse_shallow).value_or(Json()));
  Findings findings;
  for (size_t i = 0; i < probed.size(); ++i) {
    const auto& [gpu, json] = probed[i];
    if (!number_in(results[i], "wrong_words")) {
      findings.push_back(
          finding(Rule::Unknown, gpu.id, json ? "the probe's answer cannot be read" : json.error()).qualified("probe"));
      continue;
    }
    for (const auto& [key, what] : {std::pair("wrong_words", "words of memory read back wrong"),
                                    {"wrong_fp32_rows", "rows of FP32 matrix products were wrong"},
                                    {"wrong_tensor_rows", "rows of tensor-core matrix products were wrong"},
                                    {"wrong_copied_words", "words came back wrong from a copy to it"}}) {
      if (const auto wrong = number_in(results[i], key); wrong > 0)
        findings.push_back(finding(Rule::WrongResult, gpu.id, fmt::format("{} {}", *wrong, what))
                               .qualified(key)
                               .with(evidence::kCount, *wrong));
    }
    for (const auto& speed : kSpeeds) {
      std::vector<double> peers;
      for (size_t other = 0; other < probed.size(); ++other) {
        const auto theirs = number_in(results[other], speed.key);
        if (other != i && theirs && probed[other].gpu.versions.model == gpu.versions.model) peers.push_back(*theirs);
      }
      std::ranges::sort(peers);
      const auto own = number_in(results[i], speed.key);
      // With the lower median, one unusually fast peer makes no GPU look slow.
      const double usual = peers.empty() ? 0 : peers[(peers.size() - 1) / 2];
      if (own && *own < settings.slow_ratio * usual) {
        findings.push_back(finding(Rule::SlowGpu, gpu.id,
                                   fmt::format("{} runs at {:.1f} {}, where its peers reach {:.1f}", speed.what, *own,
                                               speed.unit, usual))
                               .qualified(speed.key)
                               .with("ratio", *own / usual));
      }
    }
  }
  return findings;
}

std::string hardware_of(const gpu::GpuState& gpu) {
  const auto watts = gpu.values[Metric::PowerLimit];
  const bool is_changed = watts && watts != gpu.values[Metric::PowerLimitDefault];
  return is_changed ? fmt::format("{} at {:.0f} W", gpu.versions.model, *watts) : gpu.versions.model;
}

Outcome check_with_probe(const Context& context, const ProbeSettings& settings, const gpu::Reading& idle) {
  const std::string program = find_probe(context, settings).value_or("gpuward-probe");
  const Strings options{"--memory-ratio", fmt::format("{}", settings.memory_ratio)};
  Outcome outcome{counted(idle.gpus.size(), "idle GPU")};
  std::vector<std::future<Probed>> heating;
  for (const auto& gpu : context.load.heat_s > 0 ? std::span(idle.gpus) : std::span<const gpu::GpuState>()) {
    heating.push_back(std::async(std::launch::async, [&] {
      return run_probe(context, program, gpu,
                       {options[0], options[1], "--burn-s", fmt::format("{}", context.load.heat_s)});
    }));
  }
  // GPUs share PCIe switches and power, so speeds count only from runs that are alone.
  for (auto& heated : heating) outcome.add(judge_probes({heated.get()}, settings));
  if (!outcome.findings.empty()) return outcome;
  std::vector<Probed> probed;
  for (const auto& gpu : idle.gpus) {
    const Json result =
        probed.emplace_back(run_probe(context, program, gpu, options)).json.and_then(parse_shallow).value_or(Json());
    for (const auto& speed : kSpeeds) {
      if (const auto value = number_in(result, speed.key))
        outcome.measurements.push_back({speed.key, hardware_of(gpu), label(gpu.id), *value});
    }
  }
  outcome.add(judge_probes(probed, settings));
  return outcome;
}

}  // namespace gpuward::checks
