#include "analysis/infiniband/history.hpp"
#include "apps/cli/fabric.hpp"
#include "apps/cli/hub_calls.hpp"
#include "base/os/paths.hpp"
#include "base/os/text_source.hpp"
#include "base/table.hpp"
#include "protocol/batch.hpp"
#include "protocol/scan_codec.hpp"
#include "services/node_monitor/render.hpp"
#include "sources/network/infiniband/live_scan.hpp"
#include "sources/network/infiniband/saved_scans.hpp"

namespace gpuward::cli {
namespace {

using infiniband::Scan;
using infiniband::ScanReport;

ScanReport judge_here(const Config& config, Scan scan, bool lists_ports) {
  return report_of(infiniband::JudgedScan(std::move(scan), {}, config.fabric, config.rules.ignore), lists_ports);
}

Result<Scan> read_saved_scans(const os::Root& root, const Config& config, const Strings& files) {
  infiniband::SavedScans saved;
  for (const auto& path : files) {
    const auto text = os::read_text(path, infiniband::SavedScans::kMaxFileBytes);
    if (!text) return failure(text);
    if (const auto added = saved.add(*text); !added) return failure("{}: {}", printable(path), added.error());
  }
  std::vector<Scan> scans = std::move(saved).finish();
  for (size_t i = 1; i < scans.size(); ++i) infiniband::add_history(scans[i - 1], scans[i]);
  infiniband::apply_name_map(root, config.fabric, scans.back());
  return std::move(scans.back());
}

// An earlier scan that cannot be used is left in place, since it may be from a newer gpuward.
Result<Scan> scan_here(const os::Root& root, const Config& config, bool accepts) {
  const auto before = load_last_scan(root);
  if (!before) return failure(before);
  auto scan = infiniband::scan_fabric(root, config.fabric, false);
  if (!scan) return scan;
  if (*before) infiniband::add_history(**before, *scan);
  if (accepts) infiniband::accept_cabling(*scan);
  const auto saved =
      os::replace_file(root / os::paths::kLastScan, infiniband::encode_scan(*scan), 0644, os::Durability::Volatile);
  if (!saved) scan->notes.push_back("the next scan cannot be compared with this one: " + saved.error());
  return scan;
}

Result<ScanReport> report_of_hub(const os::Root& root, const Config& config, const ScanOptions& options) {
  auto hub = protocol::Client::for_user(config.hub);
  if (options.send) {
    const auto sent =
        infiniband::scan_fabric(root, config.fabric, !config.fabric.adaptive_routing).and_then([&](const Scan& scan) {
          std::string body = infiniband::encode_scan(scan);
          if (body.size() > protocol::kMaxBatchBytes) body = infiniband::encode_scan(scan, infiniband::Routes::Omitted);
          return hub.post("fabric/scan", body, os::Deadline::in(kMinute));
        });
    if (!sent) return failure(sent);
  }
  if (const auto accepted = options.accept ? hub.post("fabric/scan/accept", "{}", os::Deadline::in(kMinute)) : "";
      !accepted)
    return failure(accepted);
  return ask_hub(hub, options.ports ? "fabric/scan?ports=true" : "fabric/scan").and_then(decode_as<ScanReport>);
}

std::string text_of(const ScanReport& report, bool is_from_hub, Style style) {
  const Findings& findings = report.findings;
  const bool is_unsure = findings.empty() && report.verdict != name(Verdict::Ok);
  std::string text = is_unsure
                         ? style.paint(Verdict::Unknown, "UNKNOWN") + ": the fabric was not seen in full.\n"
                         : node::verdict_line("the fabric", findings, style) + node::finding_lines(findings, style);
  if (!report.ports.empty()) {
    Table table{{"NODE", "NIC", "GUID", "SWITCH", "PORT", "LINK"}};
    for (const auto& [node, nic, guid, switch_name, port, rate] : report.ports)
      table.push_back({node.empty() ? "-" : node, nic.empty() ? "-" : nic, guid, switch_name, std::to_string(port),
                       rate.empty() ? "down" : rate});
    text += gpuward::to_text(table);
  }
  Strings managers;
  for (const auto& [place, role] : report.managers) managers.push_back(fmt::format("{} ({})", place, role));
  text += wrapped(
      "", fmt::format("{} {} switch{}, {} and {}{}.{}", report.time ? "Scanned" : "The files show", report.switches,
                      report.switches == 1 ? "" : "es", counted(report.nics, "NIC port"), counted(report.links, "link"),
                      is_from_hub && report.time ? " at " + iso_time(report.time->seconds) : "",
                      managers.empty() ? "" : " Subnet managers: " + join(managers, ", ") + "."));
  for (const auto& note : report.notes) text += wrapped("Note: ", note + ".");
  return text + node::next_step_line(findings);
}

}  // namespace

Result<std::optional<Scan>> load_last_scan(const os::Root& root) {
  const std::string path = root / os::paths::kLastScan;
  if (!os::exists(path)) return std::nullopt;
  auto scan = os::read_file(path, infiniband::kMaxScanBytes).and_then(infiniband::decode_scan);
  if (!scan) return failure("cannot use {}: {}; move it away to start afresh", path, scan.error());
  return std::move(*scan);
}

Result<int> fabric_scan(const Globals& globals, const Config& config, const ScanOptions& options) {
  const os::Root root(globals.root);
  const bool uses_hub = options.fleet || options.send;
  const auto report = uses_hub
                          ? report_of_hub(root, config, options)
                          : (options.files.empty() ? scan_here(root, config, options.accept)
                                                   : read_saved_scans(root, config, options.files))
                                .map([&](Scan scan) { return judge_here(config, std::move(scan), options.ports); });
  if (!report) return failure(report);
  print(globals.json ? dump(*report, 2) + "\n" : text_of(*report, uses_hub, globals.style()));
  return nagios_exit_code(from_name<Verdict>(kVerdictNames, report->verdict).value_or(Verdict::Unknown));
}

std::vector<ScanReport::NicView> known_switch_ports(const os::Root& root, const Config& config) {
  auto hub = protocol::Client::for_user(config.hub);
  if (root.is_real() || !config.hub.url.empty()) {
    const auto report = hub.get("fabric/scan?ports=true", os::Deadline::in(10)).and_then(decode_as<ScanReport>);
    if (report && !report->ports.empty()) return report->ports;
  }
  auto scan = load_last_scan(root).value_or(std::nullopt);
  return scan ? judge_here(config, std::move(*scan), true).ports : std::vector<ScanReport::NicView>{};
}

}  // namespace gpuward::cli
