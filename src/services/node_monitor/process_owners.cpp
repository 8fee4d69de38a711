#include "services/node_monitor/process_owners.hpp"

namespace gpuward::node {

void ProcessOwners::observe(std::span<const gpu::GpuState> gpus, double uptime) {
  std::erase_if(owners_, [&](const auto& entry) { return uptime - entry.second.seen_at > kMinute; });
  for (const auto& gpu : gpus) {
    if (!gpu.processes) continue;
    for (const auto& process : *gpu.processes) {
      const auto [entry, is_new] = owners_.try_emplace(process.pid);
      if (is_new) entry->second.key = read_process(root_, process.pid).owner();
      entry->second.seen_at = uptime;
    }
  }
}

void ProcessOwners::narrow_jobs(Finding& event, const Holdings& holdings) const {
  const bool is_programs_fault =
      event.severity != Verdict::Critical && event.get(evidence::kXidClass) == evidence::kApplication;
  const auto pids = event.get(evidence::kPids);
  if (!is_programs_fault || !pids || event.jobs.size() < 2) return;
  std::vector<JobId> owners;
  for (const int64_t pid : *pids) {
    const auto known = owners_.find(pid);
    const auto key = known != owners_.end() ? known->second.key : read_process(root_, static_cast<int>(pid)).owner();
    const auto holding =
        std::ranges::find_if(holdings, [&](const auto& each) { return key && each.job.has_key(*key); });
    if (holding == holdings.end()) return;
    owners.push_back(holding->job.id);
  }
  std::erase_if(event.jobs, [&](const JobId& job) { return std::ranges::count(owners, job) == 0; });
}

}  // namespace gpuward::node
