#pragma once

#include <functional>

#include "link/settings.hpp"
#include "os/files.hpp"
#include "os/http_client.hpp"

namespace gpuward::link {

// Calls the hub's API. Not thread-safe.
class Client {
 public:
  // With the node's token, if there is one. An empty `token_file` is the usual one under the root.
  static Client of_node(const Settings& settings, const os::Root& root, const std::string& token_file);
  // With the token in GPUWARD_TOKEN, or else through MUNGE. With no URL configured, it is the hub on this machine.
  static Client of_person(const Settings& settings);

  // The body of a 2xx answer, or the hub's own words for why not. `path` comes after /api/v1/.
  Result<std::string> get(const std::string& path, os::Deadline deadline) { return call(path, std::nullopt, deadline); }
  Result<std::string> post(const std::string& path, std::string_view body, os::Deadline deadline) {
    return call(path, body, deadline);
  }

  const std::string& url() const { return url_; }

 private:
  // Gives the header, or nothing if there is no credential to show.
  using Credential = std::function<Result<std::string>()>;

  Client(std::string url, const std::string& ca_file, Credential credential);
  Result<std::string> call(const std::string& path, std::optional<std::string_view> body, os::Deadline deadline);

  std::string url_;
  os::HttpClient http_;
  Credential credential_;
};

}  // namespace gpuward::link
