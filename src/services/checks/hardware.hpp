#pragma once

#include "services/checks/manifest.hpp"

// Checks of the node's cards, links, disks and chassis. What cannot be read yields an unknown finding. A finding's
// `problem` evidence is a fixed word for what is wrong.
namespace gpuward::checks {

struct PciResult {
  int passed = 0, missing = 0, degraded = 0, unknown = 0;
  Findings findings;
};
PciResult check_pci(const Context& context, const Manifest& manifest);

struct LinkResult {
  int up = 0, down = 0;
  Findings findings;
};
LinkResult check_infiniband_cards(const Context& context, const Manifest& manifest);
Findings check_adapter_count(const Context& context, int expected);
Findings check_infiniband_interfaces(const Context& context, int expected);
struct PortDemand {
  bool only_physical_state = false;
  bool only_infiniband = true;
  Strings unused{};
};
Findings check_ports_up(const Context& context, const PortDemand& demand);
// Judges the totals since the counters were last cleared. The `fabric` check judges their rates.
Findings check_error_totals(const Context& context, const InfinibandSettings& settings);

Findings check_ethernet(const Context& context, const Manifest& manifest);
// Counts since boot. More than `allowed` is critical on InfiniBand, and a warning on Ethernet.
Findings check_carrier_losses(const Context& context, int allowed);
// Counts "NAME: Lost carrier" in the last hour of a system log.
Findings check_logged_carrier_losses(const Context& context, const std::string& path);

// Checks the manifest's disks or, with none, every NVMe controller.
Outcome check_disks(const Context& context, std::vector<Manifest::Disk> disks);
// Judges the output of `smartctl -xj`.
Findings judge_smart(const Manifest::Disk& disk, const std::string& output);

// These use `ipmitool sel list`, and never clear the log. Entries before `since`, by the BMC's clock, are skipped.
Findings judge_bmc_events(std::string_view output, double since);
Findings check_bmc_events(const Context& context, const std::string& program, double since);
// These use the CSV of ipmi-sensors.
Outcome judge_bmc_sensors(std::string_view output);
Outcome check_bmc_sensors(const Context& context);

inline Finding problem(Rule rule, std::string_view subject, std::string_view word, std::string summary,
                       Verdict verdict = Verdict::Critical) {
  return finding(rule, subject, std::move(summary)).qualified(lower(word)).with(evidence::kProblem, word).as(verdict);
}

// Reads the module of each active RDMA port, with mlxlink or else ethtool.
Outcome check_optics(const Context& context);

}  // namespace gpuward::checks
