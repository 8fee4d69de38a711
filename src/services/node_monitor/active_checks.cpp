#include "services/node_monitor/active_checks.hpp"

#include <thread>

#include "services/checks/gpus.hpp"
#include "services/config/scheduler.hpp"
#include "services/node_monitor/catalogue.hpp"
#include "services/node_monitor/dcgm_location.hpp"
#include "services/node_monitor/sources.hpp"
#include "sources/gpu/nvidia/dcgm/diag.hpp"
#include "sources/scheduler/slurm/client.hpp"

namespace gpuward::node {
namespace {

// A job could be given an idle GPU at any moment, unless Slurm holds it for a hook's job or the node is drained.
std::optional<std::string> why_not_stress(const NodeConfig& config, const checks::Context& context,
                                          const std::string& what) {
  const auto scheduler = open_scheduler(config, context.root);
  if (!scheduler || !scheduler->is_installed()) return std::nullopt;
  const auto node = scheduler->node(context.node, context.deadline);
  if (!node) return fmt::format("{} needs a drained node, but {}", what, node.error());
  if (node->is_drained()) return std::nullopt;
  return what + " loads the GPUs, so drain the node first";
}

// A check that has nothing to run with or on yields no finding, but one that should have run yields an unknown.
ActiveResult not_run(std::string_view name, std::string why) { return {std::string(name), std::move(why), {}, false}; }
ActiveResult could_not_run(const std::string& name, const std::string& why) {
  return {name, why, {unknown(name, why)}, false};
}

ActiveResult run_guarded(const checks::Check& check, const checks::Settings& settings, const checks::Context& context,
                         const gpu::Reading& gpus) {
  const std::string name(check.name);
  try {
    if (!check.is_wanted(settings))
      return could_not_run(name, fmt::format("it is off; see {} in the config", check.keys));
    auto [summary, findings, measurements, ran] =
        std::get<checks::Check::Active>(check.function)(context, settings, gpus);
    return {name, std::move(summary), std::move(findings), ran, std::move(measurements)};
  } catch (const std::exception& error) {
    return could_not_run(name, fmt::format("internal error: {}", error.what()));
  }
}

ActiveResult check_gpus(const checks::Check& check, const NodeConfig& config, const checks::Context& context,
                        const GpuAccess& gpus) {
  const std::string name(check.name);
  const std::vector<GpuId> idle_ids = gpus.idle();
  if (name == "probe" && !checks::find_probe(context, config.checks.probe))
    return not_run(name, "gpuward-probe is not installed");
  if (name == "probe" && idle_ids.empty()) return not_run(name, "no idle GPU");
  if (!gpus.reading) return could_not_run(name, "the GPUs could not be read");
  if (check.cost != checks::Check::Cost::Stress || !check.is_wanted(config.checks))
    return run_guarded(check, config.checks, context, *gpus.reading);
  gpu::Reading idle = *gpus.reading;
  std::erase_if(idle.gpus, [&](const gpu::GpuState& gpu) { return std::ranges::count(idle_ids, gpu.id) == 0; });
  if (name != "probe" && (idle.gpus.empty() || idle.gpus.size() < gpus.reading->gpus.size()))
    return could_not_run(name, "not all the GPUs are idle");
  const auto why = gpus.is_reserved ? std::nullopt : why_not_stress(config, context, "it");
  return why ? could_not_run(name, *why) : run_guarded(check, config.checks, context, idle);
}

std::future<ActiveResult> start_host_check(const checks::Check& check, const checks::Settings& settings,
                                           const checks::Context& context) {
  // Its commands time out early, so that it can still say which one was late.
  checks::Context sooner = context;
  sooner.deadline = context.deadline.earlier_by(0.15);
  std::packaged_task<ActiveResult()> task(
      [&check, settings, sooner] { return run_guarded(check, settings, sooner, {}); });
  auto wait = [result = task.get_future(), name = std::string(check.name), deadline = context.deadline]() mutable {
    if (result.wait_until(deadline.time_point()) == std::future_status::ready) return result.get();
    return could_not_run(name, "no answer before the deadline");
  };
  std::thread(std::move(task)).detach();
  return std::async(std::launch::deferred, std::move(wait));
}

}  // namespace

std::vector<std::future<ActiveResult>> start_host_checks(const NodeConfig& config, const checks::Context& context,
                                                         const Request& request) {
  std::vector<std::future<ActiveResult>> runs;
  for (const auto& site : config.site_checks) {
    if (!has(request.checks, site.name)) continue;
    runs.push_back(std::async(std::launch::async, [site, context, environment = request.environment] {
      const auto stuck = stuck_child(context.root, "site-" + site.name, context.may_write);
      const auto [status, finding] = host::run_site_check(site, environment, stuck, context.deadline);
      if (finding) return ActiveResult{site.name, "site check", {*finding}};
      return ActiveResult{site.name, status.empty() ? "site check" : status};
    }));
  }
  const auto site_runs = std::ssize(runs);  // They start first, but are reported last.
  for (const auto& check : checks::all_checks()) {
    if (!check.is_passive() && !check.needs_gpus() && has(request.checks, check.name))
      runs.insert(runs.end() - site_runs, start_host_check(check, config.checks, context));
  }
  return runs;
}

ActiveResults run_gpu_checks(const NodeConfig& config, const checks::Context& context, const Strings& names,
                             const GpuAccess& gpus) {
  ActiveResults results;
  for (const auto& check : checks::all_checks()) {
    const auto* diagnostic = std::get_if<checks::Check::Diagnostic>(&check.function);
    if (check.is_passive() || !check.needs_gpus() || !has(names, check.name)) continue;
    if (diagnostic && gpus.dcgm_level <= 0) continue;
    if (gpus.drain_is_due && check.cost == checks::Check::Cost::Stress) {
      results.push_back(not_run(check.name, "the node has a critical fault already"));
    } else {
      results.push_back(diagnostic ? (*diagnostic)(config, context, gpus) : check_gpus(check, config, context, gpus));
    }
  }
  return results;
}

ActiveResult check_dcgm(const NodeConfig& config, const checks::Context& context, const GpuAccess& gpus) {
  const std::vector<GpuId> idle = gpus.idle();
  const auto dcgmi = dcgmi_command(config, context.root, context.node, context.deadline);
  if (!dcgmi) return not_run("dcgm", "DCGM is not installed");
  if (idle.empty()) return not_run("dcgm", "no idle GPU");
  const std::string level = fmt::format("level {}", gpus.dcgm_level);
  const bool is_safe = gpus.dcgm_level < 2 || gpus.is_reserved;
  if (const auto why = is_safe ? std::nullopt : why_not_stress(config, context, level))
    return could_not_run("dcgm", *why);
  return {"dcgm", fmt::format("{} on {}", level, counted(idle.size(), "idle GPU")),
          gpu::run_diag(*dcgmi, gpus.dcgm_level, idle, stuck_child(context.root, "dcgmi", context.may_write),
                        context.deadline)};
}

}  // namespace gpuward::node
