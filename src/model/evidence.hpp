#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.hpp"

// The fields of a finding's evidence that code reads back. Writers and readers share these constants, so that the
// compiler checks the name and the type. Evidence that is only shown to people needs no entry.
namespace gpuward::evidence {

template <class T>
struct Field {
  std::string_view key;  // In JSON.
};

// Events of the kernel log.
inline constexpr Field<int64_t> kXidCode{"code"};        // Of an Xid or an SXid.
inline constexpr Field<std::string> kXidClass{"class"};  // Whose fault an Xid is, such as `kApplication`.
inline constexpr Field<int64_t> kCount{"count"};
inline constexpr Field<int64_t> kBursts{"bursts"};
inline constexpr Field<bool> kIsImplied{"implied"};       // Inferred from other lines; it has no line of its own.
inline constexpr Field<std::string> kFollows{"follows"};  // The id of the finding that caused it.
inline constexpr Field<double> kFirstUptime{"first_uptime_s"};
inline constexpr Field<std::vector<int64_t>> kPids{"pids"};
inline constexpr Field<int64_t> kPid{"pid"};
inline constexpr Field<Strings> kProcesses{"processes"};
inline constexpr Field<std::vector<int64_t>> kGpuInstances{"gpu_instances"};
inline constexpr Field<bool> kHasRecovered{"recovered"};  // A later line says that the part works again.
// "NFS", "Lustre" or "GPFS"; for a hung task also "Ceph", "BeeGFS", "WEKA" or "FUSE", and absent if it waits in none.
inline constexpr Field<std::string> kFileSystem{"file_system"};
inline constexpr Field<std::string> kFileServer{"server"};  // An NFS server, a Lustre target or a GPFS file system.

// GPUs.
inline constexpr Field<double> kSlowedSeconds{"slowed_s"};
inline constexpr Field<double> kNvlinkErrors{"errors"};
inline constexpr Field<double> kNvlinkRecoveries{"recoveries"};
inline constexpr Field<double> kFabricState{"state"};  // Set while the GPU is still registering with the NVLink fabric.
inline constexpr Field<bool> kServesSingleGpuJobs{"single_gpu"};  // The node can still run jobs without NVLink.
inline constexpr Field<int64_t> kClockDelta{"delta_mhz"};
inline constexpr Field<std::string> kDiagTest{"test"};
inline constexpr Field<bool> kDiagHasFailed{"failed"};        // DCGM says so, even where gpuward only warns.
inline constexpr Field<std::string> kDiagFailure{"failure"};  // One of `kDiagFailureNames`.

// The network.
inline constexpr Field<std::vector<int64_t>> kServedGpus{"gpus"};  // The GPUs that use the port.
inline constexpr Field<std::string> kPort{"port"};
inline constexpr Field<std::string> kSwitchPort{"switch_port"};
inline constexpr Field<std::string> kFarPort{"far_port"};      // The other end of a link between switches.
inline constexpr Field<double> kRoutes{"routes"};              // How many of a job's routes cross the link.
inline constexpr Field<std::string> kInputPort{"input_port"};  // Where most of the dropped packets came in.
inline constexpr Field<std::string> kCounter{"counter"};
inline constexpr Field<double> kRise{"rise"};  // Of that counter.
inline constexpr Field<bool> kIsIsolatedFlap{"isolated_flap"};
inline constexpr Field<bool> kIsStopped{"stopped"};                // The port is paused nearly all the time.
inline constexpr Field<std::string> kPauseDirection{"direction"};  // "sent" or "received".
inline constexpr Field<double> kPausedRatio{"ratio"};
inline constexpr Field<double> kDroppedPackets{"packets"};
inline constexpr Field<std::string> kDroppedText{"dropped"};
inline constexpr Field<std::string> kDropReason{"reason"};  // Absent if only a counter shows the drops.
inline constexpr Field<std::string> kRoceRule{"check"};     // "R1" to "R12".
inline constexpr Field<std::string> kRoceResult{"result"};  // `kFail` or `kWarn`.
inline constexpr Field<std::string> kProblem{"problem"};
inline constexpr Field<std::string> kFix{"fix"};
inline constexpr Field<std::string> kSetByJob{"set_by_job"};  // The job whose own setting is at fault.
inline constexpr Field<int64_t> kFlushes{"flushes"};
inline constexpr Field<std::string> kPeerAddress{"peer"};
inline constexpr Field<std::string> kRemoteGid{"remote_gid"};
inline constexpr Field<std::string> kPeerNode{"peer_node"};
inline constexpr Field<std::string> kLookAt{"look_at"};

// Jobs.
inline constexpr Field<std::string> kBlame{"blame"};  // Set only from the ranks' NCCL reports, or a job's output.
inline constexpr Field<int64_t> kRank{"rank"};
inline constexpr Field<std::string> kRankState{"state"};
inline constexpr Field<std::string> kCause{"cause"};
inline constexpr Field<double> kSlowdown{"slowdown"};
inline constexpr Field<double> kLostGpuHours{"lost_gpu_hours"};
inline constexpr Field<std::string> kIdlePattern{"pattern"};  // `kNeverUsed`, among others.
inline constexpr Field<double> kDuration{"duration_s"};
inline constexpr Field<Strings> kStoppedGpus{"look_at"};

// Values of those fields.
inline constexpr std::string_view kApplication = "application";
inline constexpr std::string_view kFail = "fail";
inline constexpr std::string_view kWarn = "warn";
inline constexpr std::string_view kNeverUsed = "never-used";

}  // namespace gpuward::evidence
