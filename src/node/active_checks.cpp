#include "node/active_checks.hpp"

#include "gpu/dcgm/diag.hpp"
#include "node/sources.hpp"
#include "slurm/client.hpp"

namespace gpuward::node {
namespace {

// Levels above 1 load the GPU for minutes, and a job could be given an idle one at any moment.
std::optional<std::string> why_not_disruptive(const Config& config, const os::Root& root, const DcgmRequest& request) {
  const auto slurm = slurm::Client::open(root, config.slurm);
  if (request.level < 2 || request.reserved || !slurm || !slurm->is_installed()) return std::nullopt;
  const auto node = slurm->node(request.node, request.deadline);
  if (!node) return fmt::format("level {} needs a drained node, but {}", request.level, node.error());
  if (node->is_drained()) return std::nullopt;
  return fmt::format("level {} loads the GPUs, so drain the node first", request.level);
}

}  // namespace

std::vector<std::future<ActiveResult>> start_site_checks(const Config& config, const os::Root& root, bool writable,
                                                         const Strings& checks, const Strings& environment,
                                                         os::Deadline deadline) {
  std::vector<std::future<ActiveResult>> runs;
  for (const auto& site : config.site_checks) {
    if (!has(checks, site.name)) continue;
    runs.push_back(std::async(std::launch::async, [=] {
      const auto [status, finding] =
          host::run_site_check(site, environment, stuck_child(root, "site-" + site.name, writable), deadline);
      if (finding) return ActiveResult{site.name, "site check", {*finding}};
      return ActiveResult{site.name, status.empty() ? "site check" : status};
    }));
  }
  return runs;
}

ActiveResult check_dcgm(const Config& config, const os::Root& root, bool writable, const DcgmRequest& request) {
  const auto dcgmi = gpu::find_dcgmi(root, config.dcgm);
  if (!dcgmi) return {"dcgm", "not run: DCGM is not installed"};
  if (request.idle.empty()) return {"dcgm", "not run: no idle GPU"};
  if (const auto why = why_not_disruptive(config, root, request)) return {"dcgm", "not run", {unknown("dcgm", *why)}};
  return {"dcgm", fmt::format("level {} on {}", request.level, counted(request.idle.size(), "idle GPU")),
          gpu::run_diag(*dcgmi, request.level, request.idle, stuck_child(root, "dcgmi", writable), request.deadline)};
}

}  // namespace gpuward::node
