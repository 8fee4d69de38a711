// Is the driver working, are all the GPUs there, and does each answer?

#include <fmt/core.h>

#include <algorithm>

#include "gpu/rules/rules.hpp"

namespace gpuward::gpu {
namespace {

std::optional<Finding> judge_driver(const Context& context) {
  const Reading& reading = context.reading;
  const bool expected = context.settings.count ? context.settings.count > 0 : !reading.on_bus.empty();
  switch (reading.driver) {
    case Driver::NoLibrary:
      if (!expected) return std::nullopt;
      return unknown("gpu", "the node should have GPUs, but NVML cannot be loaded: " + reading.problem);
    case Driver::NotLoaded:
    case Driver::Mismatched:
      return expected ? std::optional(finding(Rule::GpuDriver, "", reading.problem)) : std::nullopt;
    case Driver::Unresponsive:
      if (reading.silent_for < context.settings.hang_critical_s) break;
      return finding(Rule::GpuUnresponsive, "", reading.problem).with("silent_s", reading.silent_for);
    case Driver::Ready:
    case Driver::Failed:
      break;
  }
  return unknown("gpu", reading.problem);
}

// GPUs that were seen before, or are on the bus now, and that the driver does not list.
std::vector<GpuId> missing_gpus(const Context& context) {
  std::vector<GpuId> missing(context.known.begin(), context.known.end());
  for (const auto& address : context.reading.on_bus) {
    if (std::ranges::count(missing, address, &GpuId::pci) == 0) missing.push_back({.pci = address});
  }
  std::erase_if(missing, [&](const GpuId& id) { return context.reading.find({.pci = id.pci}); });
  for (auto& id : missing) id.index.reset();  // The others have moved up to fill its place.
  return missing;
}

std::optional<Finding> judge_count(const Context& context) {
  const size_t found = context.reading.gpus.size();
  const auto& configured = context.settings.count;
  const size_t expected =
      configured ? static_cast<size_t>(*configured) : std::max(found, context.reading.on_bus.size());
  if (found == expected) return std::nullopt;
  if (context.reading.confined) return unknown("gpu", "this runs inside a job, so only the job's own GPUs can be seen");
  Finding result = finding(Rule::GpuCount, "",
                           fmt::format("the driver lists {}, but {} {}", counted(found, "GPU"),
                                       configured ? "gpu.count is" : "the PCI bus has", expected));
  result.with("found", found).with("expected", expected);
  if (found > expected) return result.as(Verdict::Warn);
  result.recurrences = static_cast<int64_t>(expected - found) - 1;
  const auto missing = missing_gpus(context);
  if (missing.size() != expected - found) return result;
  Strings addresses;
  for (const auto& gpu : missing) addresses.push_back(gpu.pci ? to_string(*gpu.pci) : gpu.uuid);
  if (missing.size() == 1) {
    result.gpu = missing[0];
    result.summary = "missing; " + result.summary;
  } else {
    result.summary += "; missing " + join(addresses, ", ");
  }
  return result.with("missing", addresses);
}

}  // namespace

void judge_presence(const Context& context, Findings& findings) {
  const auto result = context.reading.driver == Driver::Ready ? judge_count(context) : judge_driver(context);
  if (result) findings.push_back(*result);
}

void judge_recovery(const GpuState& gpu, const Context&, Findings& findings) {
  if (gpu.reach == Reach::Lost) findings.push_back(finding(Rule::GpuLost, gpu.id, "the driver has lost it"));
  if (gpu.reach == Reach::Denied) {
    findings.push_back(
        finding(Rule::Unknown, gpu.id, "no access to its /dev/nvidia* file; run as root, outside a job"));
  }
  if (gpu.reach == Reach::Unreadable)
    findings.push_back(finding(Rule::Unknown, gpu.id, "NVML gives no readings for it"));

  const int recovery = static_cast<int>(gpu.values[Metric::RecoveryAction].value_or(0));
  if (recovery == 0 && gpu.reach != Reach::NeedsReset) return;
  const char* request = recovery == 2   ? "a reboot"
                        : recovery == 3 ? "its peer traffic to be drained"
                        : recovery == 5 ? "its IMEX domain to be recovered"
                        : recovery > 5  ? "a recovery"
                                        : "a reset";
  findings.push_back(finding(Rule::RecoveryAction, gpu.id, fmt::format("the driver asks for {}", request))
                         .needing(recovery == 2 ? Action::Reboot : Action::ResetGpu)
                         .with("recovery_action", std::max(recovery, 1)));
}

}  // namespace gpuward::gpu
