#include "sources/scheduler/kubernetes/identity.hpp"

#include "model/json.hpp"

namespace gpuward::kube {
namespace {

constexpr const char* kHubAudience = "gpuward-hub";

std::string namespace_of_account(const std::string& account) { return account.substr(0, account.find('/')); }

std::string hub_key_path(const std::string& account) {
  return fmt::format("/api/v1/namespaces/{}/configmaps/gpuward-hub-key",
                     os::url_encoded(namespace_of_account(account)));
}

Result<Json> successful_answer(const Result<Api::Reply>& reply) {
  return require_success(reply).and_then([&] { return parse_shallow(reply->body); });
}

}  // namespace

Result<std::string> node_of_token(const Api& api, const std::string& account, const std::string& token,
                                  os::Deadline deadline) {
  const Json review{{"apiVersion", "authentication.k8s.io/v1"},
                    {"kind", "TokenReview"},
                    {"spec", {{"token", token}, {"audiences", Json::array({kHubAudience})}}}};
  const auto answer =
      successful_answer(api.send("POST", "/apis/authentication.k8s.io/v1/tokenreviews", dump(review), deadline));
  if (!answer) return failure(answer);
  const auto at = [&](const char* pointer) {
    const Json::json_pointer place(pointer);
    return answer->contains(place) ? answer->at(place) : Json();
  };
  // An authenticator that knows nothing of audiences accepts the token, and names none.
  if (at("/status/authenticated") != true || at("/status/audiences") != Json::array({kHubAudience}))
    return failure("Kubernetes does not accept the token for the audience {}", kHubAudience);
  const std::string wanted =
      fmt::format("system:serviceaccount:{}:{}", namespace_of_account(account), after(account, "/").value_or(""));
  if (at("/status/user/username") != wanted) return failure("the token is not that of the service account {}", account);
  const Json node = at("/status/user/extra/authentication.kubernetes.io~1node-name/0");
  if (!node.is_string()) return failure("the token is not bound to a pod on a node, which needs Kubernetes 1.30");
  return node.get<std::string>();
}

Result<> publish_hub_key(const Api& api, const std::string& account, const std::string& key, os::Deadline deadline) {
  return successful_answer(api.send("PATCH", hub_key_path(account), dump({{"data", {{"key", key}}}}), deadline))
      .map([](const Json&) {});
}

Result<std::string> published_hub_key(const Api& api, const std::string& account, os::Deadline deadline) {
  std::optional<std::string> key;
  const auto read = api.get(hub_key_path(account), deadline, [&](const Json& map) {
    if (map.contains("data") && map["data"].contains("key")) key = map["data"]["key"].get<std::string>();
  });
  if (!read) return failure(read);
  // libcurl would take a key in another form for the name of a file.
  if (!key || !(key->empty() || key->starts_with("sha256//")))
    return failure("the hub has not yet published its key in the ConfigMap gpuward-hub-key");
  return *key;
}

}  // namespace gpuward::kube
