#include "sources/network/infiniband/live_scan.hpp"

#include <map>

#include "base/os/process.hpp"
#include "base/os/text_source.hpp"
#include "protocol/scan_codec.hpp"
#include "sources/network/nic/ports.hpp"

namespace gpuward::infiniband {
namespace {

constexpr double kScanTimeoutS = 10 * kMinute;

// The reader leaves out virtual functions and the bridges that manage NVSwitches.
Strings local_ports(const os::Root& root) {
  Strings names;
  for (const auto& port : fabric::Reader(root, {"*"}).read(Depth::Quick).value_or(fabric::Ports{})) {
    if (port.link_layer == "InfiniBand" && port.physical_state == "LinkUp") names.push_back(port.name());
  }
  return names;
}

}  // namespace

void apply_name_map(const os::Root& root, const fabric::Settings& settings, Scan& scan) {
  const std::string path = root / settings.node_name_map;
  if (!os::is_regular_file(path)) return;
  const auto text = os::read_text(path, size_t{16} << 20);
  if (!text) return scan.notes.push_back(text.error());
  std::map<Guid, std::string_view> names;
  for (auto line : lines(*text)) {
    line = trim(line);
    const auto guid = take(line, "0x") ? take_number<Guid>(line, 16) : std::nullopt;
    const auto quoted = split(line, '"');
    if (guid && quoted.size() >= 3) names[*guid] = quoted[1];
  }
  for (auto& device : scan.devices) {
    if (const auto name = names.find(device.guid); name != names.end()) device.description = name->second;
  }
}

Result<Scan> scan_fabric(const os::Root& root, const fabric::Settings& settings, bool reads_routes) {
  if (!root.is_real() && settings.scan_ports.empty())
    return failure("under --root, a fabric is scanned only from the ports in fabric.scan_ports");
  os::Command command{settings.scan_ports.empty() ? local_ports(root) : settings.scan_ports};
  if (command.argv.empty())
    return failure("this machine has no InfiniBand port that is up; scan from one that has, or name saved files");
  if (reads_routes) command.argv.emplace_back("--routes");
  command.argv.insert(command.argv.begin(), os::helper_path("gpuward-ibscan"));
  auto scan = os::output_of(command, os::Deadline::in(kScanTimeoutS)).and_then(decode_scan);
  if (!scan) return failure("cannot scan the fabric: {}", scan.error());
  if (scan->devices.empty()) return failure("cannot scan the fabric: {}", join(scan->notes, "; "));
  scan->time = os::now().wall;
  apply_name_map(root, settings, *scan);
  return scan;
}

}  // namespace gpuward::infiniband
