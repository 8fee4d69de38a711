#include "sources/gpu/nvidia/smi_text.hpp"

#include <ctime>

#include "model/gpu/nvidia/clock_events.hpp"

namespace gpuward::gpu {
namespace {

constexpr std::string_view kSmiBanner = "==NVSMI LOG==";
constexpr size_t kMaxSmiGpus = 256;
constexpr size_t kMaxSmiDepth = 8;

// Several lines of one metric are added up.
struct SmiField {
  std::string_view path;  // In lower case. A star at the end matches anything.
  Metric metric;
  double scale = 1;
};

constexpr SmiField kSmiFields[] = {
    {"mig mode/current", Metric::MigEnabled},
    {"gpu recovery action", Metric::RecoveryAction},
    {"gpu reset status/reset required", Metric::RecoveryAction},
    {"pci/gpu link info/pcie generation/max", Metric::PcieGenerationMax},
    {"pci/gpu link info/pcie generation/current", Metric::PcieGeneration},
    {"pci/gpu link info/link width/max", Metric::PcieWidthMax},
    {"pci/gpu link info/link width/current", Metric::PcieWidth},
    {"pci/replays since reset", Metric::PcieReplays},
    {"clocks event reasons counters/sw thermal slowdown", Metric::SoftwareThermalTime, 1e-6},
    {"clocks event reasons counters/hw thermal slowdown", Metric::HardwareThermalTime, 1e-6},
    {"clocks event reasons counters/hw power braking", Metric::PowerBrakeTime, 1e-6},
    {"utilization/gpu", Metric::Utilization, 0.01},
    {"ecc errors/volatile/sram correctable", Metric::EccCorrected},
    {"ecc errors/volatile/dram correctable", Metric::EccCorrected},
    {"ecc errors/volatile/single bit/total", Metric::EccCorrected},
    {"ecc errors/volatile/sram uncorrectable*", Metric::EccUncorrected},
    {"ecc errors/volatile/dram uncorrectable", Metric::EccUncorrected},
    {"ecc errors/volatile/double bit/total", Metric::EccUncorrected},
    {"ecc errors/aggregate/sram threshold exceeded", Metric::SramThresholdExceeded},
    {"ecc errors/channel repair pending", Metric::RepairPending},
    {"ecc errors/tpc repair pending", Metric::RepairPending},
    {"retired pages/single bit ecc", Metric::RetiredPages},
    {"retired pages/double bit ecc", Metric::RetiredPages},
    {"retired pages/pending*", Metric::RetirementPending},
    {"remapped rows/pending", Metric::RemapPending},
    {"remapped rows/remapping failure occurred", Metric::RemapFailed},
    {"temperature/gpu current temp", Metric::Temperature},
    {"temperature/gpu t.limit temp", Metric::TemperatureMargin},
    {"temperature/gpu slowdown temp", Metric::SlowdownTemperature},
    {"clocks/sm", Metric::SmClock, 1e6},
    {"max clocks/sm", Metric::SmClockMax, 1e6},
    {"fabric/state", Metric::FabricState},
    {"fabric/status", Metric::FabricStatus},
    {"fabric/health/summary", Metric::FabricHealth}};

constexpr std::pair<std::string_view, uint64_t> kSmiClockEvents[] = {{"/idle", 0x1},
                                                                     {"/applications clocks setting", 0x2},
                                                                     {"/sw power cap", kPowerCap},
                                                                     {"/hw slowdown", kHardwareSlowdown},
                                                                     {"/sw thermal slowdown", kSoftwareThermal},
                                                                     {"/hw thermal slowdown", kHardwareThermal},
                                                                     {"/hw power brake slowdown", kPowerBrake}};

// The words stand for NVML's numbers.
std::optional<double> smi_number(std::string_view text) {
  constexpr std::pair<std::string_view, double> kWords[] = {{"no", 0},
                                                            {"yes", 1},
                                                            {"disabled", 0},
                                                            {"enabled", 1},
                                                            {"none", 0},
                                                            {"reset", 1},
                                                            {"gpu reset", 1},
                                                            {"reboot", 2},
                                                            {"node reboot", 2},
                                                            {"drain p2p", 3},
                                                            {"drain and reset", 4},
                                                            {"success", 0},
                                                            {"not started", 1},
                                                            {"in progress", 2},
                                                            {"completed", 3},
                                                            {"healthy", 1},
                                                            {"unhealthy", 2},
                                                            {"limited capacity", 3}};
  const auto* known = std::ranges::find(kWords, lower(text), &std::pair<std::string_view, double>::first);
  return known != std::end(kWords) ? known->second : take_number<double>(text);
}

// "Wed Jul 31 11:22:39 2024"
std::optional<double> smi_time(std::string_view text) {
  std::tm parts{};
  return strptime(std::string(text).c_str(), "%a %b %d %T %Y", &parts) ? std::optional<double>(timegm(&parts))
                                                                       : std::nullopt;
}

}  // namespace

void SmiText::feed(std::string_view text) {
  while (!text.empty()) {
    if (!is_inside_) {
      const size_t banner = text.find(kSmiBanner);
      if (banner == text.npos) return;
      text.remove_prefix(banner);
    }
    const size_t end = std::min(text.find('\n'), text.size());
    read_line(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

void SmiText::finish() {
  for (GpuState& gpu : reading_.gpus) {
    const auto has_value = [&](const SmiField& field) { return gpu.values[field.metric].has_value(); };
    if (gpu.reach == Reachability::Ok && !gpu.values[Metric::ClockEvents] &&
        std::ranges::none_of(kSmiFields, has_value))
      gpu.reach = Reachability::Unreadable;
  }
  if (!reading_.gpus.empty()) take_(reading_, time_);
  reading_ = {.driver = Driver::Ready};
  is_inside_ = false;
  time_.reset();
  sections_.clear();
}

void SmiText::read_line(std::string_view line) {
  if (contains(line, kSmiBanner)) {
    finish();
    is_inside_ = true;
    return;
  }
  const size_t indent = line.find_first_not_of(" \t\r");
  if (indent == line.npos) return;
  line = trim(line);
  // "GPU 00000000:19:00.0", or "Unable to determine the device handle for GPU3: 0000:4C:00.0: Unknown Error".
  const bool is_lost = line.starts_with("Unable to determine the device handle");
  auto rest = trim(after(line, is_lost && contains(line, ": 0") ? ": " : "GPU").value_or(""));
  if (const auto address = is_lost || line.starts_with("GPU ") ? take_pci_address(rest) : std::nullopt) {
    if (reading_.gpus.size() == kMaxSmiGpus) return finish();
    reading_.gpus.push_back({.id = {.pci = address}, .reach = is_lost ? Reachability::Lost : Reachability::Ok});
    sections_ = {{indent, ""}};
    return;
  }
  const size_t colon = line.find(" : ");
  const std::string key = lower(trim(line.substr(0, colon)));
  const auto value = colon == line.npos ? "" : trim(line.substr(colon + 3));
  if (reading_.gpus.empty()) {
    if (key == "timestamp") time_ = smi_time(value);
    return;
  }
  while (!sections_.empty() && sections_.back().first >= indent) sections_.pop_back();
  if (sections_.empty()) return finish();
  const std::string path = sections_.back().second + key;
  if (sections_.size() < kMaxSmiDepth) sections_.emplace_back(indent, path + "/");
  if (!value.empty()) read_value(path, value);
}

void SmiText::read_value(const std::string& path, std::string_view value) {
  GpuState& gpu = reading_.gpus.back();
  if (contains(value, "GPU is lost")) gpu.reach = Reachability::Lost;
  if (contains(value, "GPU requires reset")) gpu.reach = Reachability::NeedsReset;
  if (path == "product name") gpu.versions.model = printable(value, 100);
  if (path == "gpu uuid") gpu.id.uuid = printable(value, 100);
  if (path == "temperature/gpu max operating temp") gpu.details.max_operating_c = smi_number(value);
  if (path.starts_with("clocks event reasons/") || path.starts_with("clocks throttle reasons/")) {
    auto events = static_cast<uint64_t>(gpu.values[Metric::ClockEvents].value_or(0));
    for (const auto& [name, bit] : kSmiClockEvents) events |= path.ends_with(name) && value == "Active" ? bit : 0;
    if (value.ends_with("Active")) gpu.values.set(Metric::ClockEvents, static_cast<double>(events));
  }
  for (const auto& [own, metric, scale] : kSmiFields) {
    if (own.ends_with('*') ? !path.starts_with(own.substr(0, own.size() - 1)) : path != own) continue;
    const auto number = smi_number(value);
    if (number && !(metric == Metric::RecoveryAction && gpu.values.is_set(metric)))
      gpu.values.set(metric, gpu.values[metric].value_or(0) + *number * scale);
  }
}

}  // namespace gpuward::gpu
