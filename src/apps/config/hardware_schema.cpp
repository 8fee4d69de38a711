#include "analysis/roce/verify.hpp"
#include "apps/config/schema.hpp"
#include "model/network/counters.hpp"

namespace gpuward {
namespace {

Strings judged_counters() {
  Strings names;
  for (const auto& counter : fabric::counter_limits()) names.emplace_back(counter.name);
  return names;
}

Result<> check_port_name(std::string& name) {
  if (to_number<int>(after(name, "/").value_or(""))) return {};
  return failure(R"(names a port as "DEVICE/NUMBER", as "mlx5_0/1", not "{}")", name);
}

}  // namespace

std::vector<Setting> hardware_settings_of(Config& c) {
  return {
      {"gpu.count", &c.gpu.count,
       "Required number of GPUs. If unset, the node must have those on its PCI bus, those seen before, and those of "
       "its model's board.",
       0, 1024},
      {"gpu.nvlinks", &c.gpu.nvlinks,
       "Required active NVLinks per GPU. If unset, those of its model, or those seen before.", 0, 64},
      {"gpu.pcie_width", &c.gpu.pcie_width, "Required PCIe lanes per GPU. If unset, GPUs are compared.", 1, 32},
      {"gpu.temperature_warn_c", &c.gpu.temperature_warn_c,
       "Warn above this core temperature. If unset, warn within 2 C of the GPU's maximum operating temperature.", 0,
       150},
      {"gpu.sustained_s", &c.gpu.sustained_s,
       "Hardware or severe throttling, or an unfinished fabric registration, is critical after this long.", 0.1, 3600},
      {"gpu.corrected_ecc_per_hour", &c.gpu.corrected_ecc_per_hour,
       "Warn when corrected ECC errors exceed this rate and are rising."},
      {"gpu.timeout_s", &c.gpu.timeout_s, "Timeout for NVML, after which the GPUs' health is unknown.", 0.1, 600},
      {"gpu.hang_critical_s", &c.gpu.hang_critical_s, "One NVML request unanswered for this long is critical.", 0.1,
       3000},
      {"gpu.leftover_mib", &c.gpu.leftover_mib, "Memory that may stay in use on a GPU with no job and no process."},
      {"gpu.leftover_grace_s", &c.gpu.leftover_grace_s, "Time that a finished job's processes get to exit.", 0, 3600},
      {"gpu.allowed_processes", &c.gpu.allowed_processes, "Process names, with `*` and `?`, that are never leftovers."},
      path_setting("gpu.nvml_library", &c.gpu.nvml_library,
                   "The NVML library, if the loader does not find `libnvidia-ml.so.1`."),
      {"gpu.driver_roots", &c.gpu.driver_roots,
       "In a container, where the driver's files may be mounted. NVML is loaded from the first that has it, and the "
       "node must have GPUs."},

      path_setting("dcgm.dcgmi", &c.dcgm.dcgmi, "The `dcgmi` program, if it is not on the usual path."),
      {"dcgm.exporter_url", &c.dcgm.exporter_url,
       "The site's dcgm-exporter, such as `http://127.0.0.1:9400/metrics`. It supplies profiling metrics for GPUs "
       "without GPM."},
      {"dcgm.dmon", &c.dcgm.dmon,
       "With no exporter, run `dcgmi dmon` for profiling metrics. DCGM then holds the profiling counters of all the "
       "node's GPUs, and Nsight cannot use them."},

      {"kernel.warning_s", &c.kernel_warning_s, "How long a non-critical kernel event remains a finding."},

      validated(check_port_name,
                {"fabric.ports", &c.fabric.ports,
                 "Ports that must be active, with their rate in Gb/s (0 for any): `{ \"mlx5_0/1\" = 400 }`. Other "
                 "ports are then ignored. If unset, every port that was once active must be.",
                 0, 1e5}),
      one_of("fabric.limits", &c.fabric.limits, "Maximum rise of a counter in its window: `{ symbol_error = 500 }`.",
             judged_counters()),
      {"fabric.skip_counters", &c.fabric.skip_counters, "Counters, with `*` and `?`, that are not read."},
      {"fabric.paused_ratio", &c.fabric.paused_ratio, "Warn when a port is paused for over this fraction of the time.",
       0, 1},
      {"fabric.storm_ratio", &c.fabric.storm_ratio,
       "A NIC that sends pauses for this fraction of the time, and receives nothing, is the source of a pause storm.",
       0.1, 1},
      {"fabric.pause_window_s", &c.fabric.pause_window_s, "The window over which pauses are measured.", 1, 3600},
      one_of("fabric.intent", &c.fabric.intent,
             "How the RoCE fabric is meant to work: `pfc+ecn`, `pfc-only` or `lossy`.",
             {"pfc+ecn", "pfc-only", "lossy"}),
      {"fabric.tos", &c.fabric.tos, "The `NCCL_IB_TC` that jobs use, if `/etc/nccl.conf` does not set it.", 0, 255},
      one_of("fabric.skip_rules", &c.fabric.skip_rules, "Rules of `fabric verify` to skip, such as `R10`.",
             roce::rule_names()),
      one_of("fabric.roce_profiles", &c.fabric.roce_profiles, "The profiles that run the `roce` check.",
             {"prolog", "epilog", "periodic", "deep"}),
      path_setting("fabric.lldp_socket", &c.fabric.lldp_socket,
                   "lldpd's socket, if not the default. Under `--root`, lldpd is used only if this is set."),
      path_setting("fabric.topology_file", &c.fabric.topology_file,
                   "A virtual machine's NCCL topology XML, if `/etc/nccl.conf` does not name it."),
      {"fabric.survey_s", &c.fabric.survey_s,
       "Time between the agent's snapshots of queue pairs. Every twelfth also reads NIC settings and the PCIe tree.",
       0.05, 3600},
      {"fabric.sflow_listen", &c.fabric.sflow_listen,
       "Where the hub listens for sFlow, if a switch has `sflow_addresses`."},
      {"fabric.switch_poll_s", &c.fabric.switch_poll_s, "Time between the hub's polls of each switch.", 0.1, 86400},
      {"fabric.drop_window_s", &c.fabric.drop_window_s, "How long a switch's packet drops remain a finding.", 1, 86400},
      {"fabric.scan_s", &c.fabric.scan_s, "Time between the hub's scans of the InfiniBand fabric; 0 for none.", 0,
       86400},
      {"fabric.scan_ports", &c.fabric.scan_ports,
       "The ports to scan from, such as `mlx5_0/1`. If unset, every InfiniBand port that is up."},
      {"fabric.node_name_map", &c.fabric.node_name_map, "A file of GUIDs and names, as `ibnetdiscover` reads it."},
      {"fabric.adaptive_routing", &c.fabric.adaptive_routing,
       "The switches route adaptively, so a job uses every shortest path."},

      {"host.cpus", &c.host.cpus, "Logical CPUs that must be online.", 1},
      {"host.memory_gib", &c.host.memory_gib, "Main memory the node must have."},

      path_setting("storage.disks", &c.storage.disks, "Paths whose free space is checked."),
      path_setting("storage.mounts", &c.storage.mounts, "Mount points that must be mounted read-write and respond."),
      path_setting("storage.read_only_mounts", &c.storage.read_only_mounts,
                   "Mount points that must be mounted and respond."),
      {"storage.warn_ratio", &c.storage.warn_ratio, "Warn when this fraction of blocks or inodes is used.", 0, 1},
      {"storage.critical_ratio", &c.storage.critical_ratio, "Critical when this fraction is used.", 0, 1},
      {"storage.timeout_s", &c.storage.timeout_s, "Timeout after which a network mount's health is unknown.", 0.1, 60},
  };
}

}  // namespace gpuward
