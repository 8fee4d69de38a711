#pragma once

#include <string>

#include "core/result.hpp"
#include "os/clock.hpp"

namespace gpuward::os {

// The body of a 2xx answer, up to 64 MiB. Follows no redirect and uses no proxy.
Result<std::string> http_get(const std::string& url, Deadline deadline);

}  // namespace gpuward::os
