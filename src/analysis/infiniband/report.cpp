#include "analysis/infiniband/report.hpp"

#include "analysis/infiniband/rules.hpp"
#include "base/natural_order.hpp"

namespace gpuward::infiniband {
namespace {

std::vector<ScanReport::NicView> list_nics(const Fabric& fabric) {
  std::vector<ScanReport::NicView> views;
  for (const Device& device : fabric.scan().devices) {
    if (device.is_switch || device.ports.empty() || device.ports[0].peer.device == 0) continue;
    const Port& port = device.ports[0];
    const HostPort host = fabric.host_of(device) ? *fabric.host_of(device) : HostPort{};
    views.push_back({host.node, host.nic, guid_text(device.guid), fabric.place({port.peer.device}), port.peer.port,
                     port.is_linked() && port.rate.lanes > 0 ? to_string(port.rate) : ""});
  }
  std::ranges::stable_sort(views, [](const auto& a, const auto& b) {
    return a.node != b.node ? NaturalOrder()(a.node, b.node) : NaturalOrder()(a.nic, b.nic);
  });
  return views;
}

}  // namespace

JudgedScan::JudgedScan(Scan scan, const KnownNics& known, const fabric::Settings& settings,
                       const Strings& ignored_rules)
    : fabric(std::move(scan), known), notes(fabric.scan().notes), faults(judge(fabric, settings, notes)) {
  std::erase_if(faults, [&](const Fault& fault) { return has(ignored_rules, info(fault.finding.rule).id); });
}

ScanReport report_of(const JudgedScan& judged, bool lists_ports) {
  constexpr std::array kRoleNames{"silent", "standby", "master"};
  const Scan& scan = judged.fabric.scan();
  ScanReport report{.notes = judged.notes};
  if (scan.time > 0) report.time = Instant{scan.time};
  for (const Device& device : scan.devices) {
    if (device.last_seen) continue;
    ++(device.is_switch ? report.switches : report.nics);
    report.links += static_cast<size_t>(std::ranges::count_if(device.ports, &Port::is_linked));
  }
  report.links /= 2;
  for (const Subnet& subnet : scan.subnets) {
    for (const Manager& manager : subnet.managers)
      report.managers.push_back({judged.fabric.place(manager.at), kRoleNames[static_cast<size_t>(manager.role)]});
  }
  for (const Fault& fault : judged.faults) report.findings.push_back(fault.finding);
  // A subnet or a file that could not be read may hide a fault.
  report.verdict = name(std::max(worst(report.findings), scan.notes.empty() ? Verdict::Ok : Verdict::Unknown));
  if (lists_ports) report.ports = list_nics(judged.fabric);
  return report;
}

}  // namespace gpuward::infiniband
