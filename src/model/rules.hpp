#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "base/text.hpp"
#include "model/verdict.hpp"

namespace gpuward {

// Every kind of finding. To add one, add its row at the same position in rules.cpp. `Unknown` stays last.
enum class Rule : uint8_t {
  Xid,
  Sxid,
  GpuLost,
  GpuCount,
  GpuDriver,
  GpuUnresponsive,
  RecoveryAction,
  EccUncorrected,
  EccCorrectedRate,
  SramThreshold,
  RowRemapFailed,
  RowRemapPending,
  RetiredPages,
  Inforom,
  Thermal,
  PowerBrake,
  PcieLink,
  PcieReplays,
  NvlinkDown,
  NvlinkErrors,
  GpuFabric,
  FabricManager,
  Leftover,
  Diagnostic,
  GpuInit,
  ResetRequired,
  NvlinkDiscovery,
  VersionMismatch,
  AmdGpu,
  PcieError,
  MachineCheck,
  NvmeError,
  OomKill,
  HungTask,
  Lockup,
  NetworkFileSystem,
  LocalFileSystem,
  KernelCrash,
  PreviousPanic,
  CpuCount,
  HostMemory,
  DiskSpace,
  Mount,
  PortDown,
  PortRate,
  LinkErrors,
  NicFault,
  PacketErrors,
  CounterSaturated,
  Paused,
  PauseStorm,
  PauseDeadlock,
  QosMismatch,
  SwitchDrops,
  RdmaError,
  CommonPeer,
  NicPcieLink,
  Acs,
  NoNearNic,
  PeerMemory,
  Optics,
  SubnetManager,
  SwitchLost,
  LinkDown,
  LinkDegraded,
  LinkFlapping,
  CableErrors,
  Congestion,
  WrongRail,
  PartitionKeys,
  PciDevice,
  InfinibandCard,
  EthernetLink,
  Disk,
  BmcEvent,
  BmcSensor,
  HostProcess,
  HostFile,
  CpuSetting,
  MemoryLayout,
  Software,
  Scheduler,
  HostAccess,
  GpuLimit,
  WrongResult,
  SlowGpu,
  NcclBandwidth,
  SiteCheck,
  RackCooling,
  NodeDown,
  NodeSilent,
  ClockSkew,
  RolloutStopped,
  HubProblem,
  JobIdleGpu,
  JobMemoryLeak,
  JobHang,
  JobThrottled,
  JobImbalance,
  JobStall,
  JobStraggler,
  JobSlowTransfer,
  JobFailed,
  RecordsLost,
  Unknown,
};

enum class Certainty : uint8_t {
  Definite,  // The hardware or the driver reported it, so it needs no time to settle.
  Judged,    // Measured against a threshold or the config, so it can be wrong on every node at once.
};

enum class Lifetime : uint8_t {
  Condition,     // Can be measured again at any time, so its absence proves a repair.
  Intermittent,  // Goes away on an idle node, so its absence proves nothing.
  Event,         // Happens once, and is remembered until there is proof of a repair.
  Job,           // Is raised by the hub, as for a job or a rack, and never drains a node.
};

// What a finding of a rule can do to a job. `gpuward why` blames only a finding whose rule has the matching effect.
struct Effects {
  bool slows_work = false;       // The GPU computes more slowly.
  bool slows_transfers = false;  // Its collectives take longer.
  bool stops_work = false;       // A critical finding stops or kills the rank.
  bool blocks_io = false;        // Even as a warning, it can block or fail the I/O of any job on the node.
};

struct RuleInfo {
  Rule rule;
  std::string_view id;
  Verdict severity;  // The default; a finding may carry another.
  Action action;     // The default repair.
  Certainty certainty;
  Lifetime lifetime;
  Effects effects{};
  std::string_view title;
  std::string_view meaning;
  std::array<std::string_view, 4> steps;  // The runbook. Unused entries are empty.
};

// The step that several runbooks share.
inline constexpr std::string_view kResetStep =
    "Reset the GPU once no process uses it: `systemctl stop gpuward-agent` (and nvidia-dcgm and nvidia-persistenced, "
    "if they run), `nvidia-smi -r -i INDEX`, then start them again. Reset NVLink peers together, or reboot.";

std::span<const RuleInfo> all_rules();
Strings all_rule_ids();
const RuleInfo& info(Rule rule);
Strings steps_of(const RuleInfo& rule);
std::optional<Rule> find_rule(std::string_view id);

}  // namespace gpuward
