#pragma once

namespace gpuward::plugin {

// From now on SIGUSR1 switches the ring on and SIGUSR2 off. The job's own handlers still run. Only the first call acts.
void install_toggle();

}  // namespace gpuward::plugin
