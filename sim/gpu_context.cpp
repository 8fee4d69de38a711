#include "sim/gpu_context.hpp"

#include <filesystem>

#include "sim/gpu_clients.hpp"

namespace gpuward::sim {

GpuContext::GpuContext(const std::string& root, int slot, const std::string& job)
    : node_(root),
      gpu_(node_.gpu(slot)),
      slot_(static_cast<size_t>(slot)),
      hardware_file_(open((node_.root() / kHardwareFile).c_str(), O_RDONLY | O_CLOEXEC)),
      proc_(fmt::format("/proc/{}", getpid())) {
  std::filesystem::remove_all(node_.root() / proc_);
  must(os::make_directories(node_.root() / proc_));
  for (const auto file : words("stat schedstat status environ maps comm cgroup task root")) {
    const std::string path = fmt::format("{}/{}", proc_, file);
    if (file == "cgroup" && !job.empty()) {
      node_.write(path, fmt::format("0::{}/step_0/user/task_0\n", job_cgroup_of(job)));
    } else {
      std::filesystem::create_symlink(path, node_.root() / path);
    }
  }
  mark_use(hardware_file_.get(), Use::Context, slot_, getpid(), true);
}

GpuContext::~GpuContext() {
  hardware_file_.close();
  std::error_code ignored;
  std::filesystem::remove_all(node_.root() / proc_, ignored);
}

void GpuContext::set_busy(bool is_busy) { mark_use(hardware_file_.get(), Use::Kernel, slot_, getpid(), is_busy); }

void GpuContext::compute(double seconds) {
  const double taken = seconds * 100 / clock_percent(gpu_);
  os::sleep_for(taken);
  const Model& model = node_.hardware().model;
  if (gpu_.load == 0) gpu_.energy_j += (watts(model, {.load = kClientLoad}) - watts(model, gpu_)) * taken;
}

}  // namespace gpuward::sim
