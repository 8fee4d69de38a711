#include "kube/pods.hpp"

#include "core/json.hpp"

namespace gpuward::kube {
namespace {

// These group the pods of several owners into one job.
constexpr const char* kWorkloadLabels[] = {"jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name",
                                           "leaderworkerset.sigs.k8s.io/name"};

Pod pod_in(const Json& object) {
  const Json& metadata = object.at("metadata");
  const Json labels = metadata.value("labels", Json::object());
  Pod pod{metadata.at("uid"), metadata.at("namespace"), metadata.at("name"), metadata.at("name")};
  pod.stays = metadata.value("annotations", Json::object()).contains("kubernetes.io/config.mirror");
  pod.is_leaving = metadata.contains("deletionTimestamp");
  for (const auto& owner : metadata.value("ownerReferences", Json::array())) {
    const std::string kind = owner.value("kind", "");
    if (!owner.value("controller", false) || kind == "Node") continue;
    pod.workload = owner.value("name", pod.name);
    pod.stays = pod.stays || kind == "DaemonSet";
    pod.is_service = kind == "ReplicaSet" || kind == "StatefulSet" || kind == "ReplicationController";
    const std::string revision = "-" + labels.value("pod-template-hash", "");
    if (kind == "ReplicaSet" && pod.workload.ends_with(revision))
      pod.workload.resize(pod.workload.size() - revision.size());
  }
  for (const char* label : kWorkloadLabels) pod.workload = labels.value(label, pod.workload);
  // A label's value may have characters that a name may not, and "_" would make it an array's task.
  pod.workload = lower(pod.workload);
  std::ranges::replace(pod.workload, '_', '-');
  pod.is_agent = pod.stays && labels.value("app.kubernetes.io/name", "") == "gpuward-agent";

  const Json& spec = object.at("spec");
  pod.wants_gpus = spec.contains("resourceClaims");
  for (const auto& container : spec.at("containers")) {
    pod.runs_slurm = pod.runs_slurm || container.value("name", "") == "slurmd";
    const Json limits = container.value("/resources/limits"_json_pointer, Json::object());
    for (const auto& [resource, amount] : limits.items())
      pod.wants_gpus = pod.wants_gpus || (resource.starts_with("nvidia.com/") && amount != "0");
  }
  pod.is_service = pod.is_service && !pod.runs_slurm;
  return pod;
}

}  // namespace

Result<std::vector<Pod>> read_pods(const Api& api, const std::string& node, Freshness freshness,
                                   os::Deadline deadline) {
  const std::string selector = fmt::format("spec.nodeName={},status.phase!=Succeeded,status.phase!=Failed", node);
  std::vector<Pod> pods;
  const auto add = [&](const Json& object) { pods.push_back(pod_in(object)); };
  const std::string path = "/api/v1/pods?fieldSelector=" + os::url_encoded(selector);
  // The server's cache does not page.
  const auto read = freshness == Freshness::Exact
                        ? api.list(path, deadline, add)
                        : api.get(path + "&resourceVersion=0", deadline,
                                  [&](const Json& list) { std::ranges::for_each(list.at("items"), add); });
  return read.map([&] { return std::move(pods); });
}

Result<std::string> evict(const Api& api, const Pod& pod, os::Deadline deadline) {
  const Json eviction{{"apiVersion", "policy/v1"},
                      {"kind", "Eviction"},
                      {"metadata", {{"name", pod.name}, {"namespace", pod.space}}},
                      {"deleteOptions", {{"preconditions", {{"uid", pod.uid}}}}}};
  const auto reply = api.send(
      "POST",
      fmt::format("/api/v1/namespaces/{}/pods/{}/eviction", os::url_encoded(pod.space), os::url_encoded(pod.name)),
      dump(eviction), deadline);
  if (!reply) return failure(reply);
  // 409 is another pod under the same name.
  if (reply->is_success() || reply->status == 404 || reply->status == 409) return "";
  if (reply->status == 429)
    return contains(reply->body, "DisruptionBudget") ? "its disruption budget" : "a busy server";
  return tl::unexpected(refusal_of(*reply));
}

}  // namespace gpuward::kube
