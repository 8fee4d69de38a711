// gpuward-nvml LIBRARY [LOCK]: the only process that calls NVML. It answers requests on standard input until that
// closes.

#include <fcntl.h>
#include <sys/file.h>

#include <cstring>
#include <map>

#include "base/os/channel.hpp"
#include "sources/gpu/nvidia/nvml/profiler.hpp"
#include "sources/gpu/nvidia/wire.hpp"

namespace gpuward::nvml {
namespace {

using gpu::Driver;
using gpu::Reachability;

constexpr double kNvlinkErrorInterval = 10;
constexpr double kLimitsInterval = 10;
// If a request hangs this long, the child exits (if the driver lets it), so that it stops blocking a GPU reset.
constexpr unsigned kRequestTimeout = 3600;

// Kept between readings, because a lost GPU cannot report its identity.
struct Known {
  Device handle = nullptr;
  gpu::GpuState identity;
  gpu::GpuState with_limits;
  os::Deadline limits_fresh_until = os::Deadline::in(0);
  GpuValues slow;
  std::optional<double> slow_read_at;
  std::map<std::optional<unsigned>, Profiler> profilers;
};

class Session {
 public:
  explicit Session(Library library) : library_(std::move(library)) {}

  gpu::Reading read(Depth depth) {
    if (!started_) {
      const Status status = library_.call("nvmlInit_v2");
      if (status != kSuccess) return not_ready(status, "start");
      started_ = true;
    }
    unsigned count = 0;
    if (const Status status = library_.call("nvmlDeviceGetCount_v2", &count); status != kSuccess) {
      return not_ready(status, "count the GPUs");
    }
    char version[96] = {};
    library_.call("nvmlSystemGetDriverVersion", +version, 80U);
    gpu::Reading reading{.driver = Driver::Ready, .driver_version = version};
    if (count != known_.size()) known_ = std::vector<Known>(std::min(count, 1024U));
    for (unsigned index = 0; index < known_.size(); ++index) reading.gpus.push_back(read_gpu(index, depth));
    return reading;
  }

 private:
  static gpu::Reading not_ready(Status status, std::string_view step) {
    if (status == kDriverNotLoaded) return {Driver::NotLoaded, "the NVIDIA driver is not loaded"};
    if (status == kLibraryMismatch)
      return {Driver::Mismatched, "the loaded driver and the NVML library differ in version"};
    if (status == kNoPermission) return {Driver::Failed, "NVML needs read and write access to /dev/nvidia*"};
    return {Driver::Failed, fmt::format("NVML failed to {} (error {})", step, status)};
  }

  static Reachability reach_without_handle(Status status) {
    if (status == kGpuIsLost || status == kUnknownError) return Reachability::Lost;
    if (status == kResetRequired) return Reachability::NeedsReset;
    return status == kNoPermission ? Reachability::Denied : Reachability::Unreadable;
  }

  gpu::GpuState read_gpu(unsigned index, Depth depth) {
    Known& known = known_[index];
    known.identity.id.index = static_cast<int>(index);
    Device handle = nullptr;
    const Status status = library_.call("nvmlDeviceGetHandleByIndex_v2", index, &handle);
    DeviceQuery device(library_, handle);
    if (status == kSuccess && (handle != known.handle || known.identity.id.uuid.empty())) {
      known = {.handle = handle, .identity = {.id = {.index = static_cast<int>(index)}}};
      read_identity(device, known.identity);
    }
    if (status == kSuccess && known.limits_fresh_until.passed()) {
      known.with_limits = known.identity;
      read_limits(device, known.with_limits);
      known.limits_fresh_until = os::Deadline::in(device.reach() == Reachability::Ok ? kLimitsInterval : 0);
    }
    gpu::GpuState gpu = status == kSuccess ? known.with_limits : known.identity;
    if (status == kSuccess) {
      read_state(device, gpu);
      add_slow_values(device, known, gpu, depth);
      if (gpu.has_own_profiling) add_profiling(device, known, gpu, depth);
    }
    gpu.reach = status == kSuccess ? device.reach() : reach_without_handle(status);
    const bool has_no_readings = !gpu.values[Metric::Temperature] && !gpu.values[Metric::MemoryTotal];
    if (gpu.reach == Reachability::Ok && has_no_readings) gpu.reach = Reachability::Unreadable;
    if (gpu.reach == Reachability::Ok || gpu.reach == Reachability::Lost)
      gpu.values.set(Metric::GpuUp, gpu.reach == Reachability::Ok);
    return gpu;
  }

  static void add_slow_values(DeviceQuery& device, Known& known, gpu::GpuState& gpu, Depth depth) {
    const double now = os::uptime();
    const bool due = !known.slow_read_at || (depth == Depth::Full && now - *known.slow_read_at > kNvlinkErrorInterval);
    if (due) {
      read_nvlink_errors(device, gpu);
      known.slow_read_at = now;
    }
    for (const Metric metric : {Metric::NvlinkReplays, Metric::NvlinkRecoveries, Metric::NvlinkDamaged}) {
      if (due) known.slow.set(metric, gpu.values[metric]);
      gpu.values.set(metric, known.slow[metric]);
    }
    if (due && depth == Depth::Full && !known.slow[Metric::InforomValid]) {  // Reads flash, so it is done once.
      const Status status = device.call("nvmlDeviceValidateInforom");
      if (status == kSuccess || status == kCorruptedInforom) known.slow.set(Metric::InforomValid, status == kSuccess);
    }
    gpu.values.set(Metric::InforomValid, known.slow[Metric::InforomValid]);
  }

  void add_profiling(DeviceQuery& device, Known& known, gpu::GpuState& gpu, Depth depth) {
    const auto profile = [&](std::optional<unsigned> instance, GpuValues& values) {
      Profiler& profiler = known.profilers.try_emplace(instance, library_).first->second;
      if (depth == Depth::Full) profiler.sample(device, instance, os::uptime());
      profiler.copy_to(values);
    };
    profile(std::nullopt, gpu.values);
    for (auto& instance : gpu.mig) profile(static_cast<unsigned>(instance.gpu_instance), instance.values);
  }

  Library library_;
  bool started_ = false;
  std::vector<Known> known_;
};

int serve(const std::string& path) {
  os::Channel parent{os::Fd(STDIN_FILENO)};
  std::optional<Result<Session>> session;
  while (!parent.closed()) {
    const auto request = parent.receive(os::Deadline::in(kDay));
    if (!request) continue;
    alarm(kRequestTimeout);
    if (!session) session = Library::open(path).map([](Library library) { return Session(std::move(library)); });
    const Depth depth = *request == gpu::kQuickRequest ? Depth::Quick : Depth::Full;
    const auto reading = *session ? (*session)->read(depth) : gpu::Reading{Driver::NoLibrary, session->error()};
    if (!parent.send(gpu::encode(reading), os::Deadline::in(kMinute))) break;
    alarm(0);
  }
  _exit(0);  // The kernel releases the devices; NVML's own shutdown is one more call that can hang.
}

}  // namespace
}  // namespace gpuward::nvml

int main(int argc, char** argv) {
  // Held until the process is gone, which is when the driver is free.
  const int lock = argc == 3 ? open(argv[2], O_RDONLY | O_CLOEXEC) : -1;
  if (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) return 0;
  if (argc == 2 || argc == 3) return gpuward::nvml::serve(argv[1]);
  fmt::print(stderr, "gpuward-nvml is started by gpuward; run `gpuward check` instead\n");
  return 3;
}
