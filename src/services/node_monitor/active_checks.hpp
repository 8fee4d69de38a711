#pragma once

#include <future>
#include <vector>

#include "services/checks/context.hpp"
#include "services/node_monitor/passive_checks.hpp"

namespace gpuward::node {

// Says which checks to run, and for which job.
struct Request {
  Strings checks;
  Depth depth = Depth::Full;
  os::Deadline deadline;
  int dcgm_level = 0;
  std::optional<JobId> starting{};  // A prolog's job.
  std::optional<JobId> ending{};    // An epilog's job.
  Strings environment{};            // For the site's checks.
  bool is_out_of_service = false;   // The caller has made sure that no job can start.
  checks::Load load{};
};

// The result of an active check, which is one that does its own reading or runs other programs.
struct ActiveResult {
  std::string name;
  std::string summary;
  Findings findings{};
  bool ran = true;
  Measurements measurements{};
};
using ActiveResults = std::vector<ActiveResult>;

// Starts the site's commands and the checks that need no GPU, each on its own thread. Every future is ready by the
// deadline; a check that hangs is abandoned and reported as unknown.
std::vector<std::future<ActiveResult>> start_host_checks(const NodeConfig& config, const checks::Context& context,
                                                         const Request& request);

struct GpuAccess {
  const gpu::Reading* reading;  // Null if the GPUs could not be read.
  std::function<std::vector<GpuId>()> idle;
  bool is_reserved;   // No other job can be given these GPUs.
  bool drain_is_due;  // A hook must not delay the drain with a stress test.
  int dcgm_level;
};

// Runs the GPUs' active checks among `names` one after another, since a stress test needs the GPUs to itself.
ActiveResults run_gpu_checks(const NodeConfig& config, const checks::Context& context, const Strings& names,
                             const GpuAccess& gpus);
ActiveResult check_dcgm(const NodeConfig& config, const checks::Context& context, const GpuAccess& gpus);

}  // namespace gpuward::node
