#include "link/client.hpp"

#include "core/json.hpp"
#include "link/munge.hpp"
#include "os/paths.hpp"
#include "os/process.hpp"

namespace gpuward::link {

Client::Client(std::string url, const std::string& ca_file, Credential credential)
    : url_(std::move(url)), http_(ca_file), credential_(std::move(credential)) {
  if (!contains(url_, "://")) url_ = "http://" + url_;
  while (url_.ends_with('/')) url_.pop_back();
}

Client Client::of_node(const Settings& settings, const os::Root& root, const std::string& token_file) {
  return {settings.url, settings.ca_file, [usual = root / os::paths::kAgentToken, token_file]() -> Result<std::string> {
            if (token_file.empty() && !os::exists(usual)) return "";
            return os::bearer_header_from(token_file.empty() ? usual : token_file);
          }};
}

Client Client::of_person(const Settings& settings) {
  const bool on_all = settings.listen.starts_with(':') || settings.listen.starts_with("0.0.0.0:") ||
                      settings.listen.starts_with("[::]:");
  const std::string here =
      fmt::format("{}://{}", settings.tls_certificate.empty() ? "http" : "https",
                  on_all ? "localhost" + settings.listen.substr(settings.listen.rfind(':')) : settings.listen);
  return {settings.url.empty() ? here : settings.url, settings.ca_file,
          [socket = settings.munge_socket]() -> Result<std::string> {
            if (const auto token = os::environment_variable("GPUWARD_TOKEN"); !token.empty())
              return os::bearer_header(token, "GPUWARD_TOKEN");
            const auto credential = munge_credential(socket);
            return credential ? "Authorization: Munge " + *credential : "";
          }};
}

Result<std::string> Client::call(const std::string& path, std::optional<std::string_view> body, os::Deadline deadline) {
  const auto credential = credential_();
  if (!credential) return failure(credential);
  Strings headers;
  if (!credential->empty()) headers.push_back(*credential);
  if (body) headers.emplace_back("Content-Type: application/octet-stream");
  auto reply = http_.send({url_ + "/api/v1/" + path, headers, body}, deadline);
  if (!reply) return failure(reply);
  if (reply->is_success()) return std::move(reply->body);
  const Json problem = parse_shallow(reply->body).value_or(Json());
  if (problem.contains("error") && problem["error"].is_string())
    return tl::unexpected(problem["error"].get<std::string>());
  return failure("{} answered {}, and may not be a gpuward hub", os::url_to_show(url_), reply->status);
}

}  // namespace gpuward::link
