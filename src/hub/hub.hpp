#pragma once

#include "config/config.hpp"
#include "os/daemon.hpp"

namespace gpuward::hub {

// What would keep a hub from starting, as far as can be told while one runs.
Result<> check_settings(const Config& config);
Result<os::Fd> lock_database(const Config& config, const os::Root& root);

// Serves until SIGTERM or SIGINT.
Result<> run(Config config, const os::Root& root, os::DaemonSignals::CheckConfig check_config);

}  // namespace gpuward::hub
