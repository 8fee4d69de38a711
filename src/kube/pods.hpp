#pragma once

#include "kube/api.hpp"

namespace gpuward::kube {

struct Pod {
  std::string uid;
  std::string space;  // Its namespace.
  std::string name;
  std::string workload;     // The name of the Deployment, Job, JobSet or the like; or its own.
  bool stays = false;       // A DaemonSet's or a mirror pod, which belongs to the node.
  bool is_service = false;  // Its controller starts it elsewhere, and no work is lost.
  bool is_leaving = false;
  bool wants_gpus = false;
  bool runs_slurm = false;
  bool is_agent = false;

  // As gpuward names a job.
  std::string job_id() const { return space + "." + workload; }
};

enum class Freshness : uint8_t { Cached, Exact };

// Those that have not ended.
Result<std::vector<Pod>> read_pods(const Api& api, const std::string& node, Freshness freshness, os::Deadline deadline);

// Gives what keeps it there, such as its disruption budget, or nothing once it has been told to go.
Result<std::string> evict(const Api& api, const Pod& pod, os::Deadline deadline);

}  // namespace gpuward::kube
