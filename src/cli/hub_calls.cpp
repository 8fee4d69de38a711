#include "cli/hub_calls.hpp"

#include "cli/commands.hpp"
#include "core/json.hpp"

namespace gpuward::cli {
namespace {

// The card of a long job on thousands of GPUs takes a while.
constexpr double kPatience = 10 * kMinute;

}  // namespace

Result<std::string> ask_hub(link::Client& hub, const std::string& path) {
  auto body = hub.get(path, os::Deadline::in(kPatience));
  if (!body && body.error().starts_with("cannot reach"))
    return failure("{}; is `gpuward hub` running? Name it with --hub or hub.url", body.error());
  if (body && !Json::accept(*body)) return failure("{} is not a gpuward hub", os::url_to_show(hub.url()));
  return body;
}

Result<int> print_link(link::Client& hub, const std::string& route, bool as_json) {
  const auto body = hub.post("links", "", os::Deadline::in(kPatience));
  if (!body) return failure(body);
  const Json made = Json::parse(*body);
  // In the fragment, the token reaches no proxy's log.
  const std::string url =
      fmt::format("{}/#{}{}token={}", hub.url(), route, contains(route, "?") ? "&" : "?", made.value("token", ""));
  print(as_json ? dump({{"url", url}, {"expires", made.at("expires")}}, 2) + "\n" : printable(url, 20000) + "\n");
  if (!as_json)
    fmt::print(stderr, "Whoever has this link sees what you may see, until {}.\n",
               printable(made.value("expires", "")));
  return 0;
}

}  // namespace gpuward::cli
