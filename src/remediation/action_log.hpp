#pragma once

#include <string>

#include "core/finding.hpp"
#include "os/files.hpp"

namespace gpuward::remediation {

// Something gpuward did, would have done, or declined to do.
struct Entry {
  std::string action;
  std::string summary;
  Findings findings;
};

// One JSON object a line, on disk before it returns.
Result<> append_to_action_log(const os::Root& root, const std::string& node, std::string_view actor,
                              const Entry& entry);

}  // namespace gpuward::remediation
