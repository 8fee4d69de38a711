#include "analysis/infiniband/rules.hpp"

#include "base/natural_order.hpp"
#include "base/time.hpp"

namespace gpuward::infiniband {
namespace {

constexpr size_t kMaxFaults = 1000;
constexpr size_t kMaxMasterChanges = 2;  // In a day: a failover, and the way back.

std::string manager_place(const Fabric& fabric, End at) {
  const Port* port = fabric.scan().find(at);
  if (!port || port->peer.device == 0) return fabric.place(at);
  return fmt::format("{} ({})", fabric.place(at), fabric.place(port->peer));
}

}  // namespace

void judge_managers(const Fabric& fabric, Faults& faults) {
  for (const Subnet& subnet : fabric.scan().subnets) {
    const auto places = [&](Role role) {
      Strings found;
      for (const Manager& each : subnet.managers) {
        if (each.role == role) found.push_back(manager_place(fabric, each.at));
      }
      std::ranges::sort(found, NaturalOrder());
      return found;
    };
    const auto raise = [&](Verdict severity, std::string_view kind, std::string summary) {
      faults.push_back({finding(Rule::SubnetManager, "", std::move(summary))
                            .as(severity)
                            .qualified(guid_text(subnet.entry))
                            .qualified(kind)});
    };
    const Strings masters = places(Role::Master), silent = places(Role::Silent);
    if (masters.empty() && !silent.empty()) {
      raise(Verdict::Warn, "silent", fmt::format("the subnet manager on {} does not answer", join(silent, " and on ")));
    } else if (masters.empty()) {
      raise(Verdict::Critical, "absent",
            fmt::format(
                "the subnet of {} has no subnet manager{}", fabric.place({subnet.entry}),
                subnet.last_master.device == 0 ? "" : "; it was on " + manager_place(fabric, subnet.last_master)));
    } else if (masters.size() > 1) {
      raise(Verdict::Critical, "doubled",
            fmt::format("{} subnet managers are masters at once, on {}", masters.size(), join(masters, " and on ")));
    }
    if (subnet.master_changes.size() > kMaxMasterChanges) {
      raise(Verdict::Warn, "changing",
            fmt::format("the subnet manager has changed {} times in a day, most recently to {}",
                        subnet.master_changes.size(), manager_place(fabric, subnet.last_master)));
    }
  }
}

Faults judge(const Fabric& fabric, const fabric::Settings& settings, Strings& notes) {
  Faults faults;
  judge_managers(fabric, faults);
  judge_links(fabric, faults);
  judge_counters(fabric, settings, faults, notes);
  judge_peers(fabric, faults);
  std::ranges::stable_sort(faults, [](const Fault& first, const Fault& second) {
    const Finding &a = first.finding, &b = second.finding;
    if (a.severity != b.severity) return a.severity > b.severity;
    if (a.rule != b.rule) return a.rule < b.rule;
    return a.node != b.node ? NaturalOrder()(a.node, b.node) : NaturalOrder()(a.subject, b.subject);
  });
  if (faults.size() > kMaxFaults) {
    notes.push_back(fmt::format("{} more findings are left out", faults.size() - kMaxFaults));
    faults.resize(kMaxFaults);
  }
  return faults;
}

}  // namespace gpuward::infiniband
