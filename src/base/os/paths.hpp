#pragma once

#include <string_view>

// Where gpuward keeps things on a node, under its root. They are fixed because the hook reads no config.
namespace gpuward::os::paths {

constexpr std::string_view kConfig = "/etc/gpuward/gpuward.toml";

constexpr std::string_view kAgentToken = "/etc/gpuward/agent.token";
constexpr std::string_view kMailProgram = "/etc/gpuward/mail-program";
constexpr std::string_view kSpool = "/var/lib/gpuward/spool.db";
constexpr std::string_view kSinkSpools = "/var/lib/gpuward/sinks";
constexpr std::string_view kHubDatabase = "/var/lib/gpuward-hub/hub.db";
constexpr std::string_view kState = "/var/lib/gpuward/state.json";
constexpr std::string_view kHookFailure = "/var/lib/gpuward/hook-failure";
constexpr std::string_view kActionLog = "/var/lib/gpuward/actions.jsonl";

constexpr std::string_view kBundles = "/var/lib/gpuward/bundles";
constexpr std::string_view kLastScan = "/var/lib/gpuward/fabric-scan.bin";
constexpr std::string_view kPowerCaps = "/var/lib/gpuward/power.json";
constexpr std::string_view kUpdateRecord = "/var/lib/gpuward/update.json";
constexpr std::string_view kUpdateLog = "/var/lib/gpuward/update.log";
constexpr std::string_view kFleetRecords = "/var/lib/gpuward/fleet";
constexpr std::string_view kWorkLock = "/run/gpuward/work.lock";
constexpr std::string_view kPowerLock = "/run/gpuward/power.lock";
constexpr std::string_view kDriverWanted = "/run/gpuward/driver-wanted.lock";
constexpr std::string_view kDriverUsers = "/run/gpuward/driver-users.lock";
constexpr std::string_view kAgentSocket = "/run/gpuward/agent.sock";
constexpr std::string_view kAgentLock = "/run/gpuward/agent.lock";
constexpr std::string_view kActorLock = "/run/gpuward/actor.lock";
constexpr std::string_view kStateLock = "/run/gpuward/state.lock";
constexpr std::string_view kJobs = "/run/gpuward/jobs.json";
constexpr std::string_view kJobsLock = "/run/gpuward/jobs.lock";
constexpr std::string_view kTrends = "/run/gpuward/trends.json";
constexpr std::string_view kStuckChildren = "/run/gpuward/stuck/";

// Jobs write here, so it is a tmpfs of its own, apart from the agent's socket. A dash in the name would put a backslash
// in that of its mount unit.
constexpr std::string_view kNcclJobs = "/run/gpuward_nccl";

}  // namespace gpuward::os::paths
