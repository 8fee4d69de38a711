#include "sources/gpu/nvidia/nvml/device.hpp"

#include <bit>
#include <cstring>

namespace gpuward::nvml {
namespace {

using enum Metric;

constexpr unsigned kMaxLinks = 64;

std::optional<double> field_number(const FieldValue& field) {
  if (field.status != kSuccess) return std::nullopt;
  switch (field.type) {
    case kDouble:
      return std::bit_cast<double>(field.bits);
    case kUnsigned:
      return static_cast<uint32_t>(field.bits);
    case kUnsignedLong:
    case kUnsignedLongLong:
      return static_cast<double>(field.bits);
    case kLongLong:
      return static_cast<double>(static_cast<int64_t>(field.bits));
    case kInt:
      return static_cast<int32_t>(field.bits);
    case kUnsignedShort:
      return static_cast<uint16_t>(field.bits);
    default:
      return std::nullopt;
  }
}

std::optional<int> to_int(std::optional<double> number) {
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

struct FieldSource {
  Metric metric;
  unsigned field;
  double scale = 1;
  unsigned scope = 0;
};

void read_listed_fields(DeviceQuery& device, std::span<const FieldSource> sources, GpuValues& values) {
  std::vector<FieldValue> requests;
  for (const auto& source : sources) requests.push_back({.field = source.field, .scope = source.scope});
  const auto answers = device.fields(requests);
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i]) values.set(sources[i].metric, *answers[i] * sources[i].scale);
  }
}

void read_fields(DeviceQuery& device, GpuValues& values) {
  constexpr FieldSource kSources[] = {{MemoryTemperature, kFieldMemoryTemperature},
                                      {PowerCappedTime, kFieldPowerCappedTime, 1e-9},
                                      {SoftwareThermalTime, kFieldSoftwareThermalTime, 1e-9},
                                      {HardwareThermalTime, kFieldHardwareThermalTime, 1e-9},
                                      {PowerBrakeTime, kFieldPowerBrakeTime, 1e-9},
                                      {NvlinkLinks, kFieldNvlinkCount},
                                      {NvlinkTransmitted, kFieldNvlinkTransmitted, 1024, kAllLinks},
                                      {NvlinkReceived, kFieldNvlinkReceived, 1024, kAllLinks},
                                      {RecoveryAction, kFieldRecoveryAction}};
  read_listed_fields(device, kSources, values);
  if (values[MemoryTemperature] == 0) values.set(MemoryTemperature, std::nullopt);  // A board without the sensor.
}

void read_memory(DeviceQuery& device, GpuValues& values) {
  MemoryV2 memory{.version = versioned<MemoryV2>(2)};
  if (device.call("nvmlDeviceGetMemoryInfo_v2", &memory) != kSuccess) return;
  values.set(MemoryTotal, static_cast<double>(memory.total));
  values.set(MemoryReserved, static_cast<double>(memory.reserved));
  values.set(MemoryUsed, static_cast<double>(memory.used));
}

void read_load(DeviceQuery& device, GpuValues& values) {
  if (nvml::Utilization rates{}; device.call("nvmlDeviceGetUtilizationRates", &rates) == kSuccess) {
    values.set(Metric::Utilization, rates.gpu / 100.0);
    values.set(MemoryUtilization, rates.memory / 100.0);
  }
  values.set(Power, device.number(1e-3, "nvmlDeviceGetPowerUsage"));
  values.set(PowerLimit, device.number(1e-3, "nvmlDeviceGetEnforcedPowerLimit"));
  values.set(PowerLimitDefault, device.number(1e-3, "nvmlDeviceGetPowerManagementDefaultLimit"));
  values.set(Energy, device.number<uint64_t>(1e-3, "nvmlDeviceGetTotalEnergyConsumption"));
  values.set(SmClock, device.number(1e6, "nvmlDeviceGetClockInfo", kClockSm));
  values.set(MemoryClock, device.number(1e6, "nvmlDeviceGetClockInfo", kClockMemory));
  if (const auto state = device.number(1, "nvmlDeviceGetPerformanceState"); state <= 15)
    values.set(PerformanceState, state);
  const auto events = device.number<uint64_t>(1, "nvmlDeviceGetCurrentClocksEventReasons");
  values.set(ClockEvents, events ? events : device.number<uint64_t>(1, "nvmlDeviceGetCurrentClocksThrottleReasons"));
}

void read_temperatures(DeviceQuery& device, GpuValues& values) {
  TemperatureV1 core{.version = versioned<TemperatureV1>(1)};
  const bool is_recent = device.call("nvmlDeviceGetTemperatureV", &core) == kSuccess;
  values.set(Temperature, is_recent ? core.celsius : device.number(1, "nvmlDeviceGetTemperature", 0U));
  MarginV1 margin{.version = versioned<MarginV1>(1)};
  if (device.call("nvmlDeviceGetMarginTemperature", &margin) == kSuccess) values.set(TemperatureMargin, margin.celsius);
}

void read_ecc(DeviceQuery& device, GpuValues& values) {
  const auto errors = [&](unsigned kind, unsigned span) {
    return device.number<uint64_t>(1, "nvmlDeviceGetTotalEccErrors", kind, span);
  };
  values.set(EccCorrected, errors(kCorrected, kVolatile));
  values.set(EccUncorrected, errors(kUncorrected, kVolatile));
  values.set(EccCorrectedLifetime, errors(kCorrected, kAggregate));
  values.set(EccUncorrectedLifetime, errors(kUncorrected, kAggregate));
  SramErrorsV1 sram{.version = versioned<SramErrorsV1>(1)};
  if (device.call("nvmlDeviceGetSramEccErrorStatus", &sram) == kSuccess) {
    values.set(SramThresholdExceeded, sram.threshold_exceeded != 0);
  }
}

void read_memory_repairs(DeviceQuery& device, GpuValues& values) {
  unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
  if (device.call("nvmlDeviceGetRemappedRows", &corrected, &uncorrected, &pending, &failed) == kSuccess) {
    values.set(RemappedCorrected, corrected);
    values.set(RemappedUncorrected, uncorrected);
    values.set(RemapPending, pending != 0);
    values.set(RemapFailed, failed != 0);
  }
  RepairStatusV1 repair{.version = versioned<RepairStatusV1>(1)};
  if (device.call("nvmlDeviceGetRepairStatus", &repair) == kSuccess) {
    values.set(RepairPending, repair.channel_pending != 0 || repair.tpc_pending != 0);
  }
  values.set(RetirementPending, device.number(1, "nvmlDeviceGetRetiredPagesPendingStatus"));
}

void read_retired_pages(DeviceQuery& device, gpu::GpuState& gpu) {
  for (const unsigned cause : {0U, 1U}) {
    uint64_t addresses[128], times[128];
    unsigned count = std::size(addresses);
    const Status status = device.call("nvmlDeviceGetRetiredPages_v2", cause, &count, addresses, times);
    if (status != kSuccess && status != kInsufficientSize) continue;
    gpu.details.retired_pages[cause] = count;
    gpu.values.set(RetiredPages, gpu.values[RetiredPages].value_or(0) + count);
  }
}

void read_links(DeviceQuery& device, GpuValues& values) {
  values.set(PcieGeneration, device.number(1, "nvmlDeviceGetCurrPcieLinkGeneration"));
  values.set(PcieGenerationMax, device.number(1, "nvmlDeviceGetMaxPcieLinkGeneration"));
  values.set(PcieWidth, device.number(1, "nvmlDeviceGetCurrPcieLinkWidth"));
  values.set(PcieWidthMax, device.number(1, "nvmlDeviceGetMaxPcieLinkWidth"));
  values.set(PcieReplays, device.number(1, "nvmlDeviceGetPcieReplayCounter"));

  unsigned links = 0, active = 0;
  for (; links < kMaxLinks; ++links) {
    unsigned up = 0;
    const Status status = device.call("nvmlDeviceGetNvLinkState", links, &up);
    const bool absent = status == kNotSupported || status == kInvalidArgument;
    if (absent && !values.above(NvlinkLinks, links)) break;
    if (status != kSuccess && !absent) return;  // A partial count would look like links that are down.
    active += status == kSuccess && up != 0;
  }
  if (links == 0) return;
  values.set(NvlinkLinks, links);
  values.set(NvlinkActive, active);
}

void read_fabric(DeviceQuery& device, GpuValues& values) {
  FabricV3 fabric{.v2 = {.version = versioned<FabricV3>(3)}};
  if (device.call("nvmlDeviceGetGpuFabricInfoV", &fabric) != kSuccess) {
    fabric = {.v2 = {.version = versioned<FabricV2>(2)}};
    if (device.call("nvmlDeviceGetGpuFabricInfoV", &fabric) != kSuccess) return;
  }
  if (fabric.v2.state != 0) values.set(FabricState, fabric.v2.state);
  if (fabric.v2.state == 3) values.set(FabricStatus, fabric.v2.status);
  if (fabric.health_summary != 0) values.set(FabricHealth, fabric.health_summary);
}

// Returns false if NVML could not list the processes.
bool append_processes(DeviceQuery& device, std::string_view name, std::vector<gpu::Process>& processes) {
  std::vector<ProcessInfo> found(64);
  for (int attempt = 0; attempt < 4; ++attempt) {
    auto count = static_cast<unsigned>(found.size());
    const Status status = device.call(name, &count, found.data());
    if (status == kInsufficientSize) {
      found.resize(std::min<size_t>(count, 1 << 16) + 16);  // The list can grow between two calls.
      continue;
    }
    if (status != kSuccess) return false;
    for (const auto& each : std::span(found).first(std::min<size_t>(count, found.size()))) {
      gpu::Process process{static_cast<int>(each.pid)};
      if (each.memory != UINT64_MAX) process.memory = static_cast<double>(each.memory);
      if (each.gpu_instance != kNoInstance) process.gpu_instance = static_cast<int>(each.gpu_instance);
      if (std::ranges::count(processes, process.pid, &gpu::Process::pid) == 0) processes.push_back(process);
    }
    return true;
  }
  return false;
}

void read_processes(DeviceQuery& device, gpu::GpuState& gpu) {
  std::vector<gpu::Process> processes;
  if (!append_processes(device, "nvmlDeviceGetComputeRunningProcesses_v3", processes)) return;
  append_processes(device, "nvmlDeviceGetGraphicsRunningProcesses_v3", processes);
  gpu.values.set(Processes, static_cast<double>(processes.size()));
  gpu.processes = std::move(processes);
}

void read_mig(DeviceQuery& device, gpu::GpuState& gpu) {
  unsigned enabled = 0, pending = 0;
  if (device.call("nvmlDeviceGetMigMode", &enabled, &pending) != kSuccess) return;
  gpu.values.set(MigEnabled, enabled != 0);
  const double slots = enabled ? device.number(1, "nvmlDeviceGetMaxMigDeviceCount").value_or(0) : 0;
  for (unsigned slot = 0; slot < std::min(slots, 64.0); ++slot) {
    Device handle = nullptr;
    if (device.call("nvmlDeviceGetMigDeviceHandleByIndex", slot, &handle) != kSuccess) continue;
    DeviceQuery instance(device.library(), handle);
    const auto gpu_instance = to_int(instance.number(1, "nvmlDeviceGetGpuInstanceId"));
    if (!gpu_instance) continue;
    gpu.mig.push_back({instance.text("nvmlDeviceGetUUID"), *gpu_instance,
                       to_int(instance.number(1, "nvmlDeviceGetComputeInstanceId")).value_or(0)});
    read_memory(instance, gpu.mig.back().values);
  }
}

}  // namespace

Status DeviceQuery::update_reach(Status status) {
  if (status == kGpuIsLost) reach_ = gpu::Reachability::Lost;
  if (status == kResetRequired) reach_ = gpu::Reachability::NeedsReset;
  return status;
}

std::string DeviceQuery::text(std::string_view name) {
  char buffer[96] = {};
  if (call(name, +buffer, static_cast<unsigned>(sizeof buffer)) != kSuccess) return "";
  return {buffer, strnlen(buffer, sizeof buffer)};
}

std::vector<std::optional<double>> DeviceQuery::fields(std::span<FieldValue> requests) {
  for (auto& request : requests) request.status = kNotSupported;
  std::vector<std::optional<double>> values(requests.size());
  if (call("nvmlDeviceGetFieldValues", static_cast<int>(requests.size()), requests.data()) != kSuccess) return values;
  for (size_t i = 0; i < requests.size(); ++i) {
    update_reach(requests[i].status);
    values[i] = field_number(requests[i]);
  }
  return values;
}

void read_identity(DeviceQuery& device, gpu::GpuState& gpu) {
  if (PciInfo pci{}; device.call("nvmlDeviceGetPciInfo_v3", &pci) == kSuccess) {
    gpu.id.pci = PciAddress{pci.domain, static_cast<uint8_t>(pci.bus), static_cast<uint8_t>(pci.device), 0};
  }
  gpu.id.uuid = device.text("nvmlDeviceGetUUID");
  gpu.id.serial = device.text("nvmlDeviceGetSerial");
  gpu.id.minor = to_int(device.number(1, "nvmlDeviceGetMinorNumber"));
  gpu.versions = {.model = device.text("nvmlDeviceGetName"),
                  .part_number = device.text("nvmlDeviceGetBoardPartNumber"),
                  .vbios = device.text("nvmlDeviceGetVbiosVersion"),
                  .gsp = device.text("nvmlDeviceGetGspFirmwareVersion"),  // It ignores the length, and writes up to 64.
                  .inforom = device.text("nvmlDeviceGetInforomImageVersion")};
  gpu.details.max_operating_c = device.number(1, "nvmlDeviceGetTemperatureThreshold", kMaxOperatingThreshold);
  const auto mode = device.number(1, "nvmlDeviceGetVirtualizationMode");
  gpu.details.is_virtual = mode == kPassthroughGuest || mode == kVgpuGuest;
  GpmSupport support{.version = 1};
  gpu.has_own_profiling = device.call("nvmlGpmQueryDeviceSupport", &support) == kSuccess && support.supported != 0;
}

void read_state(DeviceQuery& device, gpu::GpuState& gpu) {
  for (const auto read : {read_memory, read_fields, read_load, read_temperatures, read_ecc, read_memory_repairs,
                          read_links, read_fabric}) {
    read(device, gpu.values);
  }
  gpu.values.set(PersistenceMode, device.number(1, "nvmlDeviceGetPersistenceMode"));
  read_retired_pages(device, gpu);
  read_processes(device, gpu);
  read_mig(device, gpu);
}

void read_limits(DeviceQuery& device, gpu::GpuState& gpu) {
  constexpr FieldSource kMargins[] = {{SlowdownMargin, kFieldSlowdownMargin}, {ShutdownMargin, kFieldShutdownMargin}};
  GpuValues& values = gpu.values;
  read_listed_fields(device, kMargins, values);
  values.set(SmClockMax, device.number(1e6, "nvmlDeviceGetMaxClockInfo", kClockSm));
  values.set(SlowdownTemperature, device.number(1, "nvmlDeviceGetTemperatureThreshold", kSlowdownThreshold));
  values.set(ShutdownTemperature, device.number(1, "nvmlDeviceGetTemperatureThreshold", kShutdownThreshold));
  if (unsigned now = 0, next = 0; device.call("nvmlDeviceGetEccMode", &now, &next) == kSuccess)
    values.set(EccEnabled, now);
  gpu.details.graphics_mhz = device.number(1, "nvmlDeviceGetApplicationsClock", kClockGraphics);
  gpu.details.memory_mhz = device.number(1, "nvmlDeviceGetApplicationsClock", kClockMemory);
}

void read_nvlink_errors(DeviceQuery& device, gpu::GpuState& gpu) {
  constexpr std::pair<unsigned, Metric> kCounters[] = {{kFieldNvlinkReplays, NvlinkReplays},
                                                       {kFieldNvlinkRecoveries, NvlinkRecoveries},
                                                       {kFieldNvlinkCrc, NvlinkDamaged},
                                                       {kFieldNvlink5Recoveries, NvlinkRecoveries},
                                                       {kFieldNvlink5EffectiveErrors, NvlinkDamaged}};
  std::vector<FieldValue> requests;
  for (unsigned link = 0; gpu.values.above(NvlinkLinks, link) && link < kMaxLinks; ++link) {
    for (const auto& [field, metric] : kCounters) requests.push_back({.field = field, .scope = link});
  }
  if (requests.empty()) return;
  const auto answers = device.fields(requests);
  for (size_t i = 0; i < answers.size(); ++i) {
    const Metric metric = kCounters[i % std::size(kCounters)].second;
    if (answers[i]) gpu.values.set(metric, gpu.values[metric].value_or(0) + *answers[i]);
  }
}

}  // namespace gpuward::nvml
