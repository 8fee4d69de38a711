#pragma once

#include "model/gpu/state.hpp"
#include "services/checks/context.hpp"

// Checks of GPUs against a site's own limits, and under load. What cannot be read or run yields an unknown finding.
namespace gpuward::checks {

// These skip a GPU that does not answer, and a reading that a model lacks.
Findings judge_limits(const gpu::Reading& reading, const GpuLimits& limits);
Findings judge_nvlinks(const gpu::Reading& reading, const NvlinkLimits& limits);

// These judge the output of `dcgmi nvlink -j -e`, with a limit for each counter by name, and of `dcgmi nvlink -s`.
Findings judge_dcgm_link_errors(const std::string& output, int gpu, const std::map<std::string, double>& limits);
Findings judge_dcgm_link_states(std::string_view output);

// Judges one run of a program of nccl-tests. `subject` names the run.
Outcome judge_bandwidth(const Result<os::Output>& output, const std::string& subject,
                        const BandwidthSettings& settings);
// Runs nccl-tests on all of this node's GPUs, which must be idle.
Outcome check_bandwidth(const Context& context, const BandwidthSettings& settings, const gpu::Reading& idle);
// Returns the bus bandwidth of an all-reduce on two nodes, or 0 if it failed. It is an error if the test never ran.
Result<double> measure_pair(const Context& context, const BandwidthSettings& settings, size_t gpus,
                            const std::string& nodes);

std::optional<std::string> find_probe(const Context& context, const ProbeSettings& settings);
struct Probed {
  gpu::GpuState gpu;
  Result<std::string> json;
};
// Runs gpuward-probe on one idle GPU, with `options` as its arguments.
Probed run_probe(const Context& context, const std::string& program, const gpu::GpuState& gpu, Strings options);
Findings judge_probes(const std::vector<Probed>& probed, const ProbeSettings& settings);
// Probes the idle GPUs one at a time, after heating them all at once if the context says so.
Outcome check_with_probe(const Context& context, const ProbeSettings& settings, const gpu::Reading& idle);

// Returns the model, and its power limit if that has been changed.
std::string hardware_of(const gpu::GpuState& gpu);

}  // namespace gpuward::checks
