#pragma once

#include "config/config.hpp"

namespace gpuward::hub {

// Serves until SIGTERM or SIGINT.
Result<> run(Config config, const os::Root& root);

}  // namespace gpuward::hub
