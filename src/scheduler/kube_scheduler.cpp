#include "kube/nodes.hpp"
#include "kube/pods.hpp"
#include "scheduler/scheduler.hpp"

namespace gpuward::scheduler {
namespace {

NodeStatus status_of(const kube::Node& node) {
  NodeStatus status{node.name, {node.is_ready ? "ready" : "down"}, node.reason, node.since};
  if (node.is_cordoned) status.states.emplace_back("drain");
  return status;
}

class KubeScheduler : public Scheduler {
 public:
  KubeScheduler(const os::Root& root, const kube::Settings& settings) : api_(root, settings) {}

  std::string_view name() const override { return "Kubernetes"; }
  bool is_there() const override { return true; }

  Result<NodeStatus> node(const std::string& name, os::Deadline deadline) const override {
    return kube::read_node(api_, name, deadline).map(status_of);
  }
  Result<std::vector<NodeStatus>> all_nodes(os::Deadline deadline) const override {
    return kube::read_nodes(api_, deadline).map([](const std::vector<kube::Node>& nodes) {
      std::vector<NodeStatus> all;
      std::ranges::transform(nodes, std::back_inserter(all), status_of);
      return all;
    });
  }
  Result<> drain(const std::string& node, const std::string& reason, os::Deadline deadline) const override {
    return kube::cordon(api_, node, reason, deadline);
  }
  Result<> resume(const std::string& node, os::Deadline deadline) const override {
    return kube::uncordon(api_, node, deadline);
  }

  Result<Occupants> occupants(const std::string& node, os::Deadline deadline) const override {
    return pods_on(node, "none", deadline);
  }
  Result<Occupants> vacate(const std::string& node, os::Deadline deadline) const override {
    return pods_on(node, api_.settings().evict, deadline);
  }

  Result<> mark_nvlink(const std::string& node, bool has_failed, os::Deadline deadline) const override {
    return kube::label_nvlink(api_, node, has_failed, deadline);
  }
  Result<Strings> nodes_without_nvlink(os::Deadline deadline) const override {
    return kube::read_nodes(api_, deadline).map([](const std::vector<kube::Node>& nodes) {
      Strings names;
      for (const auto& node : nodes) {
        if (node.lacks_nvlink) names.push_back(node.name);
      }
      return names;
    });
  }

 private:
  Result<Occupants> pods_on(const std::string& node, std::string_view evicts, os::Deadline deadline) const {
    const auto pods = kube::read_pods(api_, node, kube::Freshness::Exact, deadline);
    if (!pods) return failure(pods);
    Occupants found;
    for (const auto& pod : *pods) {
      if (pod.stays) continue;
      std::string why = pod.is_leaving ? "ending" : "";
      if (!pod.is_leaving && (evicts == "all" || (evicts == "services" && pod.is_service))) {
        const auto obstacle = kube::evict(api_, pod, deadline);
        why = !obstacle ? obstacle.error() : obstacle->empty() ? "ending" : *obstacle;
      }
      found.push_back(
          {fmt::format("pod {}/{}{}", pod.space, pod.name, why.empty() ? "" : " (" + why + ")"), pod.wants_gpus});
    }
    return found;
  }

  const kube::Api api_;
};

}  // namespace

Handle of_kubernetes(const os::Root& root, const kube::Settings& settings) {
  return std::make_shared<KubeScheduler>(root, settings);
}

}  // namespace gpuward::scheduler
