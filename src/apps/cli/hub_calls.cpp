#include "apps/cli/hub_calls.hpp"

#include "apps/cli/commands.hpp"
#include "base/os/process.hpp"

namespace gpuward::cli {
namespace {

// The card of a long job on thousands of GPUs takes a while.
constexpr double kTimeout = 10 * kMinute;

}  // namespace

Result<> check_job_id(std::string_view id) {
  const bool is_workload = contains(id, ".") &&
                           id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == id.npos &&
                           !is_digit(id[0]) && !os::exists(std::string(id));
  if (is_workload) return {};
  if (id.empty() || !is_digit(id[0]) || id.find_first_not_of("0123456789_") != id.npos) {
    return failure("\"{}\" is not a job's id, such as 4812, 4812_3 or NAMESPACE.WORKLOAD{}", id,
                   os::exists(std::string(id)) ? "; read a file with --from"
                   : contains(id, "+")         ? "; a part of a heterogeneous job has the sum as its id"
                                               : "");
  }
  return {};
}

Result<std::string> ask_hub(protocol::Client& hub, const std::string& path) {
  auto body = hub.get(path, os::Deadline::in(kTimeout));
  if (failed_with(body, ErrorCode::Unreachable))
    return failure("{}; is `gpuward hub` running? Name it with --hub or hub.url", body.error());
  if (body && !(body->starts_with('{') && trim(*body).ends_with('}')))
    return failure("{} is not a gpuward hub", os::redacted_url(hub.url()));
  return body;
}

Result<int> print_link(protocol::Client& hub, const std::string& route, bool as_json, const std::string& jobs) {
  const auto body =
      hub.post(jobs.empty() ? "links" : "links?jobs=" + os::url_encoded(jobs), "", os::Deadline::in(kTimeout));
  if (!body) return failure(body);
  const Json made = parse_json(*body);
  // In the fragment, the token reaches no proxy's log.
  const std::string url =
      fmt::format("{}/#{}{}token={}", hub.url(), route, contains(route, "?") ? "&" : "?", made.value("token", ""));
  print(as_json ? dump({{"url", url}, {"expires", made.at("expires")}}, 2) + "\n" : printable(url, 20000) + "\n");
  if (!as_json)
    fmt::print(stderr, "Anyone with this link can see {}, until {}.\n",
               jobs.empty() ? "everything that you can" : "this page's jobs and nothing else",
               printable(made.value("expires", "")));
  return 0;
}

}  // namespace gpuward::cli
