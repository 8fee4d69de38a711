#include "analysis/fleet_reports/calendar.hpp"
#include "apps/config/schema.hpp"
#include "model/parts.hpp"

namespace gpuward {
namespace {

Result<> check_window(std::string& text) {
  const auto window = fleet::read_window(text);
  return window ? Result<>() : failure("is not valid: {}", window.error());
}

}  // namespace

std::vector<Setting> fleet_settings_of(Config& c) {
  std::vector<Setting> settings{
      path_setting("kubernetes.kubeconfig", &c.kubernetes.kubeconfig,
                   "The kubeconfig. If unset, the pod's service account, or else `$KUBECONFIG` or `~/.kube/config`."),
      {"kubernetes.context", &c.kubernetes.context, "The kubeconfig context, if not the current one."},
      {"kubernetes.node_selector", &c.kubernetes.node_selector,
       "A label selector for the nodes that the hub, the circuit breaker and fleet commands count."},
      one_of("kubernetes.evict", &c.kubernetes.evict,
             "Which GPU pods a repair or a rollout evicts: stateless `services`, `all` (including training) or `none`. "
             "It waits for the others.",
             {"services", "all", "none"}),
      path_setting("kubernetes.pod_resources", &c.kubernetes.pod_resources,
                   "The socket of the kubelet's PodResources API."),
      {"kubernetes.dcgm_namespace", &c.kubernetes.dcgm_namespace,
       "The namespace of DCGM's DaemonSet. Diagnostics run its `dcgmi` as root, so only operators may create pods "
       "there."},
      {"kubernetes.timeout_s", &c.kubernetes.timeout_s, "Timeout for each API request.", 0.1, 600},

      {"fleet.remote", &c.fleet.remote,
       "The command that runs gpuward on `{node}`, or in its agent's `{pod}`. If unset, `ssh` or `kubectl exec`."},
      validated(check_window,
                {"fleet.windows", &c.fleet.windows,
                 "When diagnostics may run, such as `Sat,Sun` or `Mon-Fri 22:00-06:00`. If unset, at any time."}),
      {"fleet.poll_s", &c.fleet.poll_s, "Time between polls of a node that is being drained or repaired.", 0.05, 3600},
      {"fleet.work_s", &c.fleet.work_s, "Timeout for a node's update, reboot or diagnostic.", 1, 86400},
      {"fleet.diag_level", &c.fleet.diag_level, "Level of the scheduled `dcgmi diag`.", 1, 4},
      {"fleet.diag_days", &c.fleet.diag_days, "Time between a node's scheduled diagnostics.", 0, 3660},
      {"fleet.diag_nodes", &c.fleet.diag_nodes, "Maximum nodes out of service for diagnostics at once.", 1, 256},
      {"fleet.perftest_options", &c.fleet.perftest_options,
       "Arguments for `ib_write_bw` in `fleet test`, besides the device and the peer."},
      {"fleet.perftest_port", &c.fleet.perftest_port,
       "The first TCP port on which perftest listens; each NIC takes two.", 1024, 65000},

      {"repair.reset_gpus", &c.repair.reset_gpus, "Reset the GPUs of a drained, idle node whose fault requires it."},
      {"repair.stop_services", &c.repair.stop_services,
       "systemd units that keep the GPUs open. Running ones are stopped for a reset and then restarted."},
      {"repair.reboot", &c.repair.reboot,
       "Reboot a drained, idle node if its fault requires it or a reset did not help."},
      {"repair.reboot_command", &c.repair.reboot_command, "The reboot command, also for `fleet rollout --reboot`."},
      {"repair.proof_s", &c.repair.proof_s,
       "Time allowed for a fault to clear after a reset. A reboot gets 15 times this.", 0.1},
      one_of("repair.nvlink", &c.repair.nvlink,
             "Response to a failed NVLink: `drain`, or `single-gpu` to remove the node from the multi-GPU pool.",
             {"drain", "single-gpu"}),
      {"repair.nvlink_feature", &c.repair.nvlink_feature, "The Slurm feature that marks the multi-GPU pool."},

      {"cooling.rack", &c.cooling.rack, "This node's rack; set it in `[[hosts]]` tables."},
      {"cooling.inlet_c", &c.cooling.inlet_c, "Inlet temperature at which a node counts as hot.", 0, 100},
      {"cooling.rise_c", &c.cooling.rise_c, "Rise of inlet temperature in an hour at which a node is hot.", 0.1, 100},
      {"cooling.bmc_s", &c.cooling.bmc_s, "Time between readings of hwmon and the BMC; 0 disables them.", 0, 86400},

      one_of("alerts.severity", &c.alerts.severity, "Lowest severity that opens an incident.", {"warn", "critical"}),
      {"alerts.quiet_s", &c.alerts.quiet_s, "Resolve an incident after this long without its finding.", 0, 86400},

      {"cost.rate", &c.cost.rate, "The price of a GPU-hour, if `cost.rates` has none for the GPU's type."},
      {"cost.rates", &c.cost.rates, "The price of a GPU-hour by type: `{ a100 = 1.5, h100 = 3 }`."},
      {"cost.currency", &c.cost.currency, "The currency shown beside amounts."},
      {"cost.credit_hardware", &c.cost.credit_hardware,
       "Whether chargeback credits the GPU time that jobs lost to faulty hardware."},
      {"cost.target", &c.cost.target, "The utilisation that allocated GPUs should reach.", 0, 1},
      {"cost.kwh", &c.cost.kwh, "The price of a kilowatt-hour."},
      {"cost.restartable", &c.cost.restartable,
       "Patterns of the accounts and job names that can resume from a checkpoint."},
      {"cost.checkpoint_s", &c.cost.checkpoint_s, "The time to write a checkpoint.", 0.1},
      {"cost.restart_s", &c.cost.restart_s, "The time from an interruption to running again."},
      {"cost.spot_discount", &c.cost.spot_discount, "The discount on spot capacity, as a fraction.", 0, 1},
      {"cost.spot_warning_s", &c.cost.spot_warning_s, "The notice given before a spot interruption."},
      {"cost.spot_lifetime_h", &c.cost.spot_lifetime_h, "Mean time between spot interruptions of one node.", 0.01},

      validated(check_window, {"power.windows", &c.power.windows, "When to cap the GPUs' power. If unset, never."}),
      {"power.ratio", &c.power.ratio,
       "The cap, as a fraction of the default limit. Far below 0.7 costs more than it saves.", 0.3, 1},
  };
  for (const auto& component : kComponents)
    settings.push_back(
        {"fleet.wanted." + component, &c.fleet.wanted[component], "The version that the inventory expects."});
  return settings;
}

}  // namespace gpuward
