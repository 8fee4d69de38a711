#include "remediation/action_log.hpp"

#include "core/json.hpp"
#include "os/paths.hpp"

namespace gpuward::remediation {
namespace {
constexpr int kLogVersion = 1;
}

Result<> append_to_action_log(const os::Root& root, const std::string& node, std::string_view actor,
                              const Entry& entry) {
  const Json line{{"version", kLogVersion},
                  {"time", iso_time(os::now().wall)},
                  {"node", node},
                  {"actor", actor},
                  {"action", entry.action},
                  {"summary", entry.summary},
                  {"findings", entry.findings}};
  return os::append_line(root / os::paths::kActionLog, dump(line), 0644);
}

}  // namespace gpuward::remediation
