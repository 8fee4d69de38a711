#include "services/maintenance/proof.hpp"

#include "services/node_monitor/catalogue.hpp"
#include "services/node_monitor/check_selection.hpp"
#include "services/node_monitor/render.hpp"
#include "sources/gpu/nvidia/dcgm/diag.hpp"

namespace gpuward::maintenance {

Proof prove(const Assessment& assessment) {
  Proof proof{.summary = node::count_outcomes(assessment.checks), .measurements = assessment.measurements};
  for (const auto& found : assessment.findings) {
    const auto failure = found.acknowledged ? gpu::DiagFailure::None : gpu::diag_failure(found);
    if ((found.severity == Verdict::Critical && !found.acknowledged) || failure == gpu::DiagFailure::Hardware) {
      proof.faults.push_back(fmt::format("{} {}", info(found.rule).id, headline(found)));
    } else if (failure == gpu::DiagFailure::Setup) {
      proof.gaps.push_back("dcgm: " + headline(found));
    }
  }
  for (const auto& check : assessment.checks) {
    const auto* own = checks::find_check(check.name);
    const bool matters = own && own->needs_gpus() && check.name != "leftovers";
    if (!matters || check.conclusive) continue;
    const auto why = std::ranges::find_if(assessment.findings, [&](const Finding& found) {
      return found.check == check.name && found.severity == Verdict::Unknown;
    });
    // With no finding, the site lacks the tool or the GPUs are split by MIG. The summary counts that as not run.
    if (why != assessment.findings.end()) proof.gaps.push_back(fmt::format("{}: {}", check.name, why->summary));
  }
  return proof;
}

Proof run_deep_checks(node::Monitor& monitor) {
  const Profile& deep = monitor.config().deep;
  return prove(monitor.assess({.checks = checks_of(monitor.config(), deep),
                               .deadline = os::Deadline::in(deep.deadline_s),
                               .dcgm_level = deep.dcgm_level,
                               .is_out_of_service = true}));
}

Strings gpu_users(const node::Observation& observed, const NodeConfig& config, const os::Root& root) {
  Strings users;
  for (const auto& gpu : observed.gpus->gpus) {
    for (const auto& process : gpu.processes.value_or(std::vector<gpu::Process>{})) {
      const auto facts = node::read_process(root, process.pid);
      if (facts.job_key || !matches_any(config.gpu.allowed_processes, facts.name))
        users.push_back(fmt::format("{} ({}) on {}", printable(facts.name, 40), process.pid, label(gpu.id)));
    }
  }
  return users;
}

}  // namespace gpuward::maintenance
