// Compares every NVML reading with nvidia-smi on a machine with a real GPU, and records both.

#include <pugixml.hpp>

#include "analysis/health/gpu/rules.hpp"
#include "model/json.hpp"
#include "sources/gpu/nvidia/reader.hpp"

namespace gpuward {
namespace {

using enum Metric;

struct Counterpart {
  Metric metric;
  const char* xpath;  // Alternatives cover the names that drivers have used. Several matches are added up.
  double scale = 1;   // From nvidia-smi's unit to ours.
  double tolerance = 0;
};

constexpr Counterpart kCounterparts[] = {
    {Utilization, "utilization/gpu_util", 0.01, 0.2},
    {MemoryUtilization, "utilization/memory_util", 0.01, 0.2},
    {MemoryTotal, "fb_memory_usage/total", kMiB, kMiB},
    {MemoryUsed, "fb_memory_usage/used", kMiB, 16 * kMiB},
    {MemoryReserved, "fb_memory_usage/reserved", kMiB, kMiB},
    {Power, "(gpu_power_readings/*|power_readings/*)[contains(name(),'power_draw') and .!='N/A'][1]", 1, 15},
    {PowerLimit, "gpu_power_readings/current_power_limit|power_readings/enforced_power_limit", 1, 0.01},
    {PowerLimitDefault, "gpu_power_readings/default_power_limit|power_readings/default_power_limit", 1, 0.01},
    {Temperature, "temperature/gpu_temp", 1, 2},
    {MemoryTemperature, "temperature/memory_temp", 1, 2},
    {SlowdownTemperature, "temperature/gpu_temp_slow_threshold"},
    {ShutdownTemperature, "temperature/gpu_temp_max_threshold"},
    {TemperatureMargin, "temperature/gpu_temp_tlimit", 1, 2},
    {SlowdownMargin, "temperature/gpu_temp_slow_tlimit_threshold"},
    {ShutdownMargin, "temperature/gpu_temp_max_tlimit_threshold"},
    {SmClock, "clocks/sm_clock", 1e6, 30e6},
    {SmClockMax, "max_clocks/sm_clock", 1e6},
    {MemoryClock, "clocks/mem_clock", 1e6, 2e6},
    {PerformanceState, "performance_state"},
    {PowerCappedTime, "*/clocks_event_reasons_counters_sw_power_cap", 1e-6, 0.01},
    {SoftwareThermalTime, "*/clocks_event_reasons_counters_sw_therm_slowdown", 1e-6, 0.01},
    {HardwareThermalTime, "*/clocks_event_reasons_counters_hw_therm_slowdown", 1e-6, 0.01},
    {PowerBrakeTime, "*/clocks_event_reasons_counters_hw_power_brake", 1e-6, 0.01},
    {EccEnabled, "ecc_mode/current_ecc"},
    {EccCorrected, "ecc_errors/volatile/*[contains(name(),'_correctable')]"},
    {EccUncorrected, "ecc_errors/volatile/*[contains(name(),'_uncorrectable')]"},
    {EccCorrectedLifetime, "ecc_errors/aggregate/*[contains(name(),'_correctable')]"},
    {EccUncorrectedLifetime, "ecc_errors/aggregate/*[contains(name(),'_uncorrectable')]"},
    {SramThresholdExceeded, "ecc_errors/aggregate/sram_threshold_exceeded"},
    {RemappedCorrected, "remapped_rows/remapped_row_corr"},
    {RemappedUncorrected, "remapped_rows/remapped_row_unc"},
    {RemapPending, "remapped_rows/remapped_row_pending"},
    {RemapFailed, "remapped_rows/remapped_row_failure"},
    {RepairPending, "ecc_errors/channel_repair_pending|ecc_errors/tpc_repair_pending"},
    {RetiredPages, "retired_pages/*/retired_count"},
    {RetirementPending, "retired_pages/pending_retirement"},
    {PcieGeneration, "pci/*/pcie_gen/current_link_gen"},
    {PcieGenerationMax, "pci/*/pcie_gen/max_link_gen"},
    {PcieWidth, "pci/*/link_widths/current_link_width"},
    {PcieWidthMax, "pci/*/link_widths/max_link_width"},
    {PcieReplays, "pci/replay_counter"},
    {FabricState, "fabric/state"},
    {FabricStatus, "fabric/status"},
    {FabricHealth, "fabric/health/summary"},
    {RecoveryAction, "gpu_recovery_action"},
    {PersistenceMode, "persistence_mode"},
    {MigEnabled, "mig_mode/current_mig"},
};

std::optional<double> smi_number(std::string_view text) {
  constexpr std::pair<std::string_view, double> kWords[] = {
      {"No", 0},        {"Yes", 1},     {"Disabled", 0}, {"Enabled", 1},     {"None", 0},
      {"Reset", 1},     {"Reboot", 2},  {"Success", 0},  {"Not Started", 1}, {"In Progress", 2},
      {"Completed", 3}, {"Healthy", 1}, {"Unhealthy", 2}};
  for (const auto& [word, value] : kWords) {
    if (text == word) return value;
  }
  take(text, "P");
  return take_number<double>(text);
}

std::optional<double> smi_value(const pugi::xml_node& gpu, const Counterpart& counterpart) {
  std::optional<double> sum;
  for (const auto& match : gpu.select_nodes(counterpart.xpath)) {
    if (const auto value = smi_number(match.node().child_value())) sum = sum.value_or(0) + *value * counterpart.scale;
  }
  return sum;
}

std::optional<double> smi_clock_events(const pugi::xml_node& gpu) {
  constexpr std::pair<std::string_view, int> kBits[] = {{"gpu_idle", 0x1},
                                                        {"applications_clocks_setting", 0x2},
                                                        {"sw_power_cap", 0x4},
                                                        {"hw_slowdown", 0x8},
                                                        {"sync_boost", 0x10},
                                                        {"sw_thermal_slowdown", 0x20},
                                                        {"hw_thermal_slowdown", 0x40},
                                                        {"hw_power_brake_slowdown", 0x80}};
  std::optional<double> mask;
  for (const auto& match : gpu.select_nodes("clocks_event_reasons/*|clocks_throttle_reasons/*")) {
    for (const auto& [ending, bit] : kBits) {
      if (!std::string_view(match.node().name()).ends_with(ending)) continue;
      mask = mask.value_or(0) + (std::string_view(match.node().child_value()) == "Active" ? bit : 0);
    }
  }
  return mask;
}

// `nvidia-smi nvlink -s` has a line such as "Link 0: 26.562 GB/s" for each link that is up.
std::optional<double> smi_active_links(std::string_view status, size_t index) {
  const auto rest = after(status, fmt::format("GPU {}: ", index)).value_or("");
  std::optional<double> active;
  for (const auto line : lines(rest.substr(0, rest.find("\nGPU ")))) {
    if (trim(line).starts_with("Link ")) active = active.value_or(0) + contains(line, "GB/s");
  }
  return active;
}

std::string shown(std::optional<double> value) { return value ? fmt::format("{:.12g}", *value) : "absent"; }

struct Comparison {
  int agreed = 0;
  int differed = 0;

  void report(std::string_view what, bool agrees, const std::string& ours, const std::string& theirs) {
    ++(agrees ? agreed : differed);
    fmt::print("{:8} {:64} {:>24} {:>24}\n", agrees ? "agrees" : "DIFFERS", what, ours, theirs);
  }

  // nvidia-smi ran between our two readings, so its value may lie anywhere between them.
  void number(const gpu::GpuState& before, const gpu::GpuState& later, Metric metric, std::optional<double> smi,
              double tolerance) {
    const auto first = before.values[metric];
    const auto last = later.values[metric];
    const std::string what = fmt::format("{} {}", label(later.id), info(metric).name);
    if (!smi && last) return fmt::print("{:8} {:64} {:>24}\n", "only us", what, shown(last));
    if (!smi) return;
    const double slack = tolerance + 1e-9 * std::abs(*smi);
    const bool agrees =
        first && last && *smi >= std::min(*first, *last) - slack && *smi <= std::max(*first, *last) + slack;
    report(what, agrees, shown(last), shown(smi));
  }

  void text(const gpu::GpuState& gpu, std::string_view what, const std::string& ours, const std::string& smi) {
    if (!smi.empty() && smi != "N/A") report(fmt::format("{} {}", label(gpu.id), what), ours == smi, ours, smi);
  }
};

void compare_gpu(const gpu::GpuState& before, const gpu::GpuState& gpu, const pugi::xml_node& smi,
                 std::optional<double> active_links, Comparison& comparison) {
  const auto text = [&](const char* path) { return std::string(smi.select_node(path).node().child_value()); };
  comparison.text(gpu, "uuid", gpu.id.uuid, text("uuid"));
  comparison.text(gpu, "serial", gpu.id.serial, text("serial"));
  comparison.text(gpu, "minor", std::to_string(gpu.id.minor.value_or(-1)), text("minor_number"));
  comparison.text(gpu, "pci", to_string(gpu.id.pci.value_or(PciAddress{})),
                  to_string(parse_pci_address(text("pci/pci_bus_id")).value_or(PciAddress{})));
  comparison.text(gpu, "model", gpu.versions.model, text("product_name"));
  comparison.text(gpu, "part number", gpu.versions.part_number, text("board_part_number"));
  comparison.text(gpu, "vbios", gpu.versions.vbios, text("vbios_version"));
  comparison.text(gpu, "gsp", gpu.versions.gsp, text("gsp_firmware_version"));
  comparison.text(gpu, "inforom", gpu.versions.inforom, text("inforom_version/img_version"));
  comparison.text(gpu, "MIG devices", std::to_string(gpu.mig.size()),
                  std::to_string(smi.select_nodes("mig_devices/mig_device").size()));
  for (const auto& metric : gpu_metrics()) {
    const auto* known = std::ranges::find(kCounterparts, metric.metric, &Counterpart::metric);
    std::optional<double> value = known == std::end(kCounterparts) ? std::nullopt : smi_value(smi, *known);
    if (metric.metric == ClockEvents) value = smi_clock_events(smi);
    if (metric.metric == NvlinkActive) value = active_links;
    if (metric.metric == Processes) value = static_cast<double>(smi.select_nodes("processes/process_info").size());
    comparison.number(before, gpu, metric.metric, value, known == std::end(kCounterparts) ? 0 : known->tolerance);
  }
}

// nvidia-smi -q has no energy or GPM readings, so those are checked for consistency with other readings.
void check_derived(const gpu::GpuState& before, const gpu::GpuState& gpu, double seconds, Comparison& comparison) {
  if (gpu.values[Energy] && before.values[Energy] && gpu.values[Power]) {
    const double watts = (*gpu.values[Energy] - *before.values[Energy]) / seconds;
    comparison.report(label(gpu.id) + " energy over time, against power",
                      std::abs(watts / *gpu.values[Power] - 1) < 0.5, shown(watts), shown(gpu.values[Power]));
  }
  if (gpu.has_own_profiling && gpu.values[Utilization]) {
    const auto engine = gpu.values[EngineActive];
    comparison.report(label(gpu.id) + " GPM engine activity, against utilisation",
                      engine && std::abs(*engine - *gpu.values[Utilization]) < 0.3, shown(engine),
                      shown(gpu.values[Utilization]));
  }
}

Json recording(const gpu::Reading& reading, double first_read_s, double later_read_s) {
  Json gpus = Json::array();
  for (const auto& gpu : reading.gpus) {
    Json values = Json::object();
    for (const auto& metric : gpu_metrics()) values[std::string(metric.name)] = gpu.values[metric.metric];
    gpus.push_back({{"gpu", gpu.id}, {"model", gpu.versions.model}, {"values", values}});
  }
  const Findings findings = gpu::judge({reading, {}, {}, 0});
  return {{"version", 1},
          {"driver", reading.driver_version},
          {"first_read_s", first_read_s},
          {"later_read_s", later_read_s},
          {"gpus", gpus},
          {"findings", findings}};
}

// A fixture must not identify the machine that it came from.
std::string anonymised(std::string text, const gpu::Reading& reading) {
  // nvidia-smi also prints each chip's own identifier.
  for (size_t at = text.find("<pdi>0x"); at != text.npos; at = text.find("<pdi>0x", at + 1))
    text.replace(at, text.find("</pdi>", at) - at, "<pdi>0x0");
  for (int number = 0; const auto& gpu : reading.gpus) {
    ++number;
    for (const auto& [real, placeholder] :
         {std::pair(gpu.id.uuid, fmt::format("GPU-aaaaaaaa-0000-4000-8000-{:012}", number)),
          std::pair(gpu.id.serial, fmt::format("165{:010}", number))}) {
      for (size_t at = real.empty() ? text.npos : text.find(real); at != text.npos;
           at = text.find(real, at + placeholder.size())) {
        text.replace(at, real.size(), placeholder);
      }
    }
  }
  return text;
}

Result<bool> run(const std::string& results, const os::Root& root) {
  const auto smi = os::find_program("nvidia-smi");
  if (!smi) return failure("there is no nvidia-smi on this machine");
  gpu::Reader reader(root, {.timeout_s = 60}, {"", false});
  const double started = os::uptime();
  const gpu::Reading before = reader.read(Depth::Full);
  if (before.driver != gpu::Driver::Ready) return failure("{}", before.problem);
  const double first_done = os::uptime();
  const auto xml = os::output_of({{*smi, "-q", "-x"}}, os::Deadline::in(120));
  if (!xml) return failure(xml);
  const std::string links = os::output_of({{*smi, "nvlink", "-s"}}, os::Deadline::in(60)).value_or("");
  os::sleep_for(first_done + 1 - os::uptime());
  const double second_started = os::uptime();
  const gpu::Reading later = reader.read(Depth::Full);
  const double second_done = os::uptime();

  pugi::xml_document document;
  if (!document.load_string(xml->c_str())) return failure("nvidia-smi -q -x did not print XML");
  const auto listed = document.select_nodes("/nvidia_smi_log/gpu");
  Comparison comparison;
  fmt::print("{:73} {:>24} {:>24}\n", "", "gpuward", "nvidia-smi");
  comparison.report("GPU count", listed.size() == later.gpus.size() && !listed.empty(),
                    std::to_string(later.gpus.size()), std::to_string(listed.size()));
  const std::string driver = document.child("nvidia_smi_log").child_value("driver_version");
  comparison.report("driver", driver == later.driver_version, later.driver_version, driver);
  for (size_t i = 0; i < std::min({listed.size(), before.gpus.size(), later.gpus.size()}); ++i) {
    compare_gpu(before.gpus[i], later.gpus[i], listed[i].node(), smi_active_links(links, i), comparison);
    check_derived(before.gpus[i], later.gpus[i], second_done - first_done, comparison);
  }

  const std::string ours = dump(recording(later, first_done - started, second_done - second_started), 1) + "\n";
  for (const auto& [file, text] :
       {std::pair("nvml.json", ours), std::pair("nvidia-smi.xml", *xml), std::pair("nvlink.txt", links)}) {
    const auto written =
        os::replace_file(results + "/" + file, anonymised(text, later), 0644, os::Durability::Volatile);
    if (!written) return failure(written);
  }
  fmt::print("\n{} readings agree and {} differ. The first read took {:.3f} s and the next {:.3f} s. Recorded in {}.\n",
             comparison.agreed, comparison.differed, first_done - started, second_done - second_started, results);
  return comparison.differed == 0;
}

}  // namespace
}  // namespace gpuward

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3 || argv[1][0] == '-') {
    fmt::print(
        "Usage: run RESULTS_DIR [ROOT]\nCompares NVML as gpuward reads it with nvidia-smi. Exits 1 if they differ.\n");
    return argc == 2 ? 0 : 3;
  }
  const auto agreed = gpuward::run(argv[1], gpuward::os::Root(argc == 3 ? argv[2] : ""));
  if (!agreed) fmt::print(stderr, "gpu-check: {}\n", agreed.error());
  return agreed ? !*agreed : 3;
}
