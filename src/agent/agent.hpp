#pragma once

#include "config/config.hpp"
#include "os/daemon.hpp"

namespace gpuward::agent {

// What would keep an agent from starting, as far as can be told while one runs.
Result<> check_settings(const Config& config);

// Samples the node, serves /metrics and the hooks, and acts on faults. It returns only if it cannot start; on SIGTERM
// or SIGINT it ends the process.
Result<> run(Config config, const os::Root& root, const std::string& config_path,
             os::DaemonSignals::CheckConfig check_config);

}  // namespace gpuward::agent
