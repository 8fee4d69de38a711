// The checks of cards, links, disks and the chassis.

#include "apps/gcm_compat/health.hpp"
#include "services/checks/hardware.hpp"

namespace gpuward::compat {
namespace {

// "check_pci - summary | perfdata", and then a line for each finding.
Answer as_plugin(std::string_view plugin, const std::string& summary, Findings findings,
                 const std::string& perfdata = "") {
  for (auto& each : findings) {
    if (const auto word = each.get(evidence::kProblem)) each.summary += fmt::format(" ({})", *word);
  }
  Answer answer = answer_of(findings, "");
  answer.message = fmt::format("{} - {}{}{}{}{}", plugin, summary, perfdata.empty() ? "" : " | ", perfdata,
                               answer.message.empty() ? "" : "\n", answer.message);
  return answer;
}

RunCheck with_manifest(Answer (*judge)(const checks::Context&, const checks::Manifest&)) {
  return [judge](HealthCall& call) {
    const auto manifest = checks::load_manifest(call.args.text("manifest_file") == "/etc/manifest.json"
                                                    ? call.place.root / "/etc/manifest.json"
                                                    : call.args.text("manifest_file"));
    return manifest ? judge(call.place, *manifest) : Answer{Verdict::Warn, manifest.error()};
  };
}

Answer pci_devices(const checks::Context& place, const checks::Manifest& manifest) {
  const auto result = checks::check_pci(place, manifest);
  const size_t all = manifest.pci.size();
  std::string perfdata = fmt::format("'pass'={};;;;{}", result.passed, all);
  if (!result.findings.empty())
    perfdata += fmt::format(" 'missing'={1};;;;{0} 'degraded'={2};;;;{0} 'unknown'={3};;;;{0}", all, result.missing,
                            result.degraded, result.unknown);
  return as_plugin("check_pci", fmt::format("{} of {} devices pass", result.passed, all), result.findings, perfdata);
}

Answer infiniband_links(const checks::Context& place, const checks::Manifest& manifest) {
  const auto result = checks::check_infiniband_cards(place, manifest);
  return as_plugin("check_iblink", fmt::format("up: {}, down: {}", result.up, result.down), result.findings);
}

Answer ethernet_links(const checks::Context& place, const checks::Manifest& manifest) {
  const Findings findings = checks::check_ethernet(place, manifest);
  return as_plugin("check_ethlink",
                   findings.empty() ? counted(manifest.ethernet.size(), "interface") + " as expected"
                                    : counted(findings.size(), "problem"),
                   findings);
}

Answer block_devices(const checks::Context& place, const checks::Manifest& manifest) {
  const Findings findings = manifest.disks.empty() ? Findings{} : checks::check_disks(place, manifest.disks).findings;
  return as_plugin("check_blockdev", findings.empty() ? "blockdev passes" : counted(findings.size(), "problem"),
                   findings);
}

}  // namespace

HealthCommands hardware_commands() {
  const Options manifest{text_option("--manifest_file", "/etc/manifest.json")};
  return {{"check-hca", "hca count", "hca_count", timed({integer_option("--expected-count").required()}),
           [](HealthCall& call) {
             return answer_of(checks::check_adapter_count(call.place, call.args.whole("expected_count")),
                              "The number of HCAs is as expected.");
           }},
          {"check-ib check-ibstat", "check ibstat", "check_ibstat",
           timed({flag_option("--physical-state", "", "true", "true"),
                  flag_option("--state", "physical_state", "false"), flag_option("--iblinks-only", "", "true", "true"),
                  flag_option("--all-links", "iblinks_only", "false"), text_option("--unused-port").repeated()}),
           [](HealthCall& call) {
             return answer_of(
                 checks::check_ports_up(call.place, {call.args.is_on("physical_state"), call.args.is_on("iblinks_only"),
                                                     call.args.list("unused_port")}),
                 "Every port is up.");
           }},
          {"check-ib check-ib-interfaces", "check ib interfaces", "check_ib_interfaces",
           timed({integer_option("--interface-num", "8")}),
           [](HealthCall& call) {
             return answer_of(checks::check_infiniband_interfaces(call.place, call.args.whole("interface_num")),
                              "The number of interfaces is as expected.");
           }},
          {"check-ib check-iblink", "check iblink", "check_iblink", manifest, with_manifest(infiniband_links)},
          {"check-ib check-ib-counters", "check ib counters", "check_ib_counters",
           timed({integer_option("--warn-threshold", "0"), integer_option("--crit-threshold", "100"),
                  text_option("--critical-counters", "link_downed").repeated()}),
           [](HealthCall& call) {
             return answer_of(
                 checks::check_error_totals(call.place, {.errors_warn = call.args.number("warn_threshold"),
                                                         .errors_critical = call.args.number("crit_threshold"),
                                                         .critical_counters = call.args.list("critical_counters")}),
                 "The error counters are within their limits.");
           }},
          {"check-ethlink", "check ethlink", "check_ethlink", manifest, with_manifest(ethernet_links)},
          {"check-pci", "check pci", "check_pci", manifest, with_manifest(pci_devices)},
          {"check-blockdev", "check blockdev", "check_blockdev", manifest, with_manifest(block_devices)},
          {"check-ipmitool check-sel", "ipmitool sel", "ipmi_sel",
           timed({flag_option("--ipmitool", "", "true", "true"), flag_option("--nvipmitool", "ipmitool", "false"),
                  flag_option("--sudo", "", "true", "true"), flag_option("--no-sudo", "sudo", "false"),
                  integer_option("--clear_log_threshold", "40")}),
           [](HealthCall& call) {
             return answer_of(
                 checks::check_bmc_events(call.place, call.args.is_on("ipmitool") ? "ipmitool" : "nvipmitool", 0),
                 "The event log has no open fault.");
           }},
          {"check-sensors", "check sensors", "check_sensors", timed(), [](HealthCall& call) {
             const auto judged = checks::check_bmc_sensors(call.place);
             return as_plugin("check_sensors", judged.summary, judged.findings);
           }}};
}

}  // namespace gpuward::compat
