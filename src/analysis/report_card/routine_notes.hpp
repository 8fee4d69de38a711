#pragma once

#include <algorithm>
#include <string_view>

// Notes that describe the method, or a counter that was not collected. They warn of nothing in one job's data, so the
// text card shows them only with --verbose. A stored card holds its notes as plain strings, so `is_routine` compares
// them with these constants. Any other note is always shown.
namespace gpuward::report::routine {

constexpr const char* kRooflineMethod =
    "The roofline is an upper bound: it counts every busy cycle as a full-width FMA, at the measured clock "
    "or else at boost clock. It sees only DRAM traffic, and no integer work. The best matrix products reach 80 to 87% "
    "of the roof.";
constexpr const char* kTensorType =
    "Tensor work is taken as FP16 or BF16: TF32 would halve its figure, and FP8 double it.";
constexpr const char* kNcclOverlap =
    "Time inside NCCL counts as mixed only where SM activity proves that other kernels ran, so \"communication only\" "
    "is an upper bound.";
constexpr const char* kCoActivity =
    "Co-activity is not overlap: a job that alternates faster than it is sampled looks like one that overlaps "
    "perfectly. A low figure shows serial phases, and a high one shows nothing.";
constexpr const char* kNcclLatency =
    "An NCCL operation's time includes waiting for the last rank to arrive, so a low bandwidth need not be the "
    "network's fault.";
constexpr const char* kSlingshotBytes =
    "Slingshot counts bytes only for a whole NIC, so those of MPI and I/O are estimated from their shares of the "
    "packets.";
constexpr const char* kMigPower =
    "A MIG instance's power and energy are estimates: the board's, shared out by memory size.";
constexpr const char* kComparison = "Durations compare only if the runs did the same work.";

constexpr const char* kNoSmActivity =
    "SM activity: utilisation only says that some kernel ran, not how much of the GPU it used.";
constexpr const char* kNoRoofline =
    "The roofline: it needs the activity of the memory and of a pipe (DCGM fields 1004 to 1008).";
constexpr const char* kNoProfiling =
    "Profiling counters: a GPU older than Hopper, such as the A100, has them only through DCGM, which locks Nsight "
    "out, so gpuward does not start it by default. An operator can set dcgm.exporter_url, or dcgm.dmon = true.";
constexpr const char* kNoPeaks =
    "TFLOP/s: the roofline is in fractions of peak, because no one set of roofs is known for these GPUs.";
constexpr const char* kNoMemory = "Memory, and so leaks.";
constexpr const char* kNoLeakTest = "Memory leaks: too short to tell. It takes 25 min of samples.";
constexpr const char* kNoPower = "Power and energy.";
constexpr const char* kNoHangTest = "Hangs: the test needs the power and its limit, or the GPU's model.";
constexpr const char* kNoThrottling = "Throttling.";
constexpr const char* kNoTraffic = "Communication: there are no NVLink or network counters.";
constexpr const char* kNoNvlink = "Communication over NVLink.";
constexpr const char* kNoNetwork = "Communication between nodes.";
constexpr const char* kNoNccl = "NCCL operations:";
constexpr const char* kNoIo = "File-system I/O.";
constexpr const char* kNoCpu = "CPU activity.";
constexpr const char* kNoJobCpu =
    "The job's own CPU use: no agent found it in a cgroup. With cgroup v1, Slurm needs jobacct_gather/cgroup.";
constexpr const char* kNoJobMemory =
    "The job's host memory: no agent found it in a cgroup. With cgroup v1, Slurm needs ConstrainRAMSpace or "
    "jobacct_gather/cgroup.";
constexpr const char* kNoEvents = "Hardware events, such as Xids: telemetry files do not hold them.";

inline bool is_routine(std::string_view note) {
  constexpr const char* kAll[] = {
      kRooflineMethod, kTensorType,   kNcclOverlap,  kCoActivity,  kNcclLatency, kSlingshotBytes, kMigPower,
      kComparison,     kNoSmActivity, kNoRoofline,   kNoProfiling, kNoPeaks,     kNoMemory,       kNoLeakTest,
      kNoPower,        kNoHangTest,   kNoThrottling, kNoTraffic,   kNoNvlink,    kNoNetwork,      kNoNccl,
      kNoIo,           kNoCpu,        kNoEvents,     kNoJobCpu,    kNoJobMemory};
  return std::ranges::any_of(kAll, [&](const char* start) { return note.starts_with(start); });
}

}  // namespace gpuward::report::routine
