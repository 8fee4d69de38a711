#include "config/schema.hpp"

#include "fabric/counters.hpp"

namespace gpuward {
namespace {

template <class T>
Setting one_of(std::string key, T* target, std::string help, Strings choices) {
  return {.key = std::move(key), .target = target, .help = std::move(help), .choices = std::move(choices)};
}

template <class T>
Setting path(std::string key, T* target, std::string help) {
  return {.key = std::move(key), .target = target, .help = std::move(help), .is_path = true};
}

Strings judged_rule_ids() {
  Strings ids;
  for (const auto& rule : all_rules()) {
    if (rule.certainty == Certainty::Judged && rule.severity != Verdict::Unknown) ids.emplace_back(rule.id);
  }
  return ids;
}

Strings judged_counters() {
  Strings names;
  for (const auto& counter : fabric::counter_limits()) names.emplace_back(counter.name);
  return names;
}

}  // namespace

std::vector<CheckInfo> all_checks(const Config& config) {
  std::vector<CheckInfo> checks{
      {"gpu", "GPU count, driver, ECC, row remaps, temperature, slowdown, PCIe, NVLink and fabric state"},
      {"leftovers", "processes and memory that finished jobs left on GPUs"},
      {"kernel", "Xid, SXid, PCIe, machine check, NVMe and out-of-memory events of this boot"},
      {"fabric", "InfiniBand and RoCE port state, rate and error counters"},
      {"host", "CPU count and main memory"},
      {"storage", "disk space and mounts"},
      {"dcgm", "dcgmi diag on idle GPUs, at the profile's level"}};
  for (const auto& site : config.site_checks) checks.push_back({site.name, "site check: " + join(site.command, " ")});
  return checks;
}

Strings check_names(const Config& config) {
  Strings names;
  for (const auto& check : all_checks(config)) names.push_back(check.name);
  return names;
}

Strings checks_of(const Config& config, const Profile& profile) {
  Strings names = check_names(config);
  std::erase_if(names, [&](const std::string& name) {
    const auto site = std::ranges::find(config.site_checks, name, &host::SiteCheck::name);
    return has(profile.skip, name) || (site != config.site_checks.end() && !has(site->profiles, profile.name));
  });
  return names;
}

std::vector<Setting> settings_of(Config& c) {
  std::vector<Setting> settings{
      one_of("remediation.mode", &c.remediation.mode,
             "`observe` records what would be done; `enforce` drains, resumes and diverts jobs.",
             {"observe", "enforce"}),
      {"remediation.resume", &c.remediation.resume, "Lift our own drain on proof of repair."},
      {"remediation.breaker_ratio", &c.remediation.breaker_ratio,
       "Share of the cluster that may be drained for judged faults at one time.", 0, 1},
      {"remediation.breaker_min_nodes", &c.remediation.breaker_min_nodes,
       "The breaker's limit is at least this many nodes."},
      {"remediation.breaker_retry_s", &c.remediation.breaker_retry_s,
       "A refused node waits one to two times this long before it asks Slurm again."},
      {"remediation.settle_s", &c.remediation.settle_s,
       "How long a judged condition must last before the agent acts on it. Hooks act at once."},
      {"remediation.hold_after_same_fault", &c.remediation.hold_after_same_fault,
       "Hold the node for a person at this many drains for one fault in 3 days.", 1},
      {"remediation.hold_after_drains", &c.remediation.hold_after_drains,
       "Hold the node for a person at this many drains in 7 days.", 1},

      {"gpu.count", &c.gpu.count, "GPUs the node must have. Unset, the PCI bus is the measure.", 0, 1024},
      {"gpu.nvlinks", &c.gpu.nvlinks, "Active NVLinks each GPU must have. Unset, GPUs are compared with each other.", 0,
       64},
      {"gpu.pcie_width", &c.gpu.pcie_width, "PCIe lanes each GPU must have. Unset, GPUs are compared with each other.",
       1, 32},
      {"gpu.temperature_warn_c", &c.gpu.temperature_warn_c, "Warn above this core temperature.", 0, 150},
      {"gpu.sustained_s", &c.gpu.sustained_s,
       "A slowdown or an unfinished fabric registration is critical after this long.", 0.1, 3600},
      {"gpu.corrected_ecc_per_hour", &c.gpu.corrected_ecc_per_hour,
       "Warn when corrected errors pass this rate and are rising."},
      {"gpu.timeout_s", &c.gpu.timeout_s, "The GPUs are unknown when NVML has not answered for this long.", 0.1, 600},
      {"gpu.hang_critical_s", &c.gpu.hang_critical_s, "One NVML request unanswered for this long is critical.", 0.1,
       3000},
      {"gpu.leftover_mib", &c.gpu.leftover_mib, "Memory that may stay in use on a GPU with no job and no process."},
      {"gpu.leftover_grace_s", &c.gpu.leftover_grace_s, "Time that a finished job's processes get to exit.", 0, 3600},
      {"gpu.allowed_processes", &c.gpu.allowed_processes, "Process names, with `*` and `?`, that are never leftovers."},
      path("gpu.nvml_library", &c.gpu.nvml_library,
           "The NVML library, if the loader does not find `libnvidia-ml.so.1`."),

      path("dcgm.dcgmi", &c.dcgm.dcgmi, "The `dcgmi` program, if it is not on the usual path."),
      {"dcgm.exporter_url", &c.dcgm.exporter_url,
       "The site's dcgm-exporter, as `http://127.0.0.1:9400/metrics`: the source of profiling metrics for GPUs without "
       "GPM."},
      {"dcgm.dmon", &c.dcgm.dmon, "With no exporter, keep a `dcgmi dmon` child for those metrics."},

      {"kernel.warning_s", &c.kernel_warning_s, "How long an event that is not critical stays among the findings."},

      {"fabric.ports", &c.fabric.ports,
       "Ports that must be active, with their rate in Gb/s (0 for any): `{ \"mlx5_0/1\" = 400 }`. If set, other ports "
       "are not judged.",
       0, 1e5},
      one_of("fabric.limits", &c.fabric.limits,
             "The most that a counter may rise in its window: `{ symbol_error = 500 }`.", judged_counters()),
      {"fabric.skip_counters", &c.fabric.skip_counters, "Counters, with `*` and `?`, that are not read."},

      {"host.cpus", &c.host.cpus, "Logical CPUs that must be online.", 1},
      {"host.memory_gib", &c.host.memory_gib, "Main memory the node must have."},

      path("storage.disks", &c.storage.disks, "Paths whose free space is judged."),
      path("storage.mounts", &c.storage.mounts, "Mount points that must be mounted read-write and answer."),
      path("storage.read_only_mounts", &c.storage.read_only_mounts, "Mount points that must be mounted and answer."),
      {"storage.warn_ratio", &c.storage.warn_ratio, "Warn at this share of blocks or inodes used.", 0, 1},
      {"storage.critical_ratio", &c.storage.critical_ratio, "Critical at this share.", 0, 1},
      {"storage.timeout_s", &c.storage.timeout_s,
       "A network file system is unknown when it has not answered for this long.", 0.1, 60},

      path("slurm.bin_dir", &c.slurm.bin_dir,
           "The directory of `sinfo`, `scontrol` and `squeue`. Under `--root`, Slurm is reached only if this is set."),
      path("slurm.conf", &c.slurm.conf,
           "`slurm.conf`, if it is not in a usual place. `gres.conf` is read from beside it."),
      {"slurm.node_name", &c.slurm.node_name,
       "This node's name in Slurm. Unset, it is the name slurmd gives the hooks, or else the short host name."},
      one_of("slurm.gres_order", &c.slurm.gres_order,
             "How Slurm numbers GPUs: as `gres.conf` implies (`auto`), in `pci` order, or by `minor` number.",
             {"auto", "pci", "minor"}),
      {"slurm.timeout_s", &c.slurm.timeout_s, "Deadline for each Slurm command.", 0.1, 600},
      {"slurm.look_up_jobs", &c.slurm.look_up_jobs,
       "Let the agent ask Slurm about each GPU job once, for array ids, names and jobs that no prolog announced."},

      {"agent.listen", &c.agent.listen, "Address of `/metrics`. `:10400` listens on every IPv4 address."},
      {"agent.interval_s", &c.agent.interval_s, "Time between samples.", 0.02, 600},
      {"agent.export_user", &c.agent.export_user, "Put the user's name on `gpuward_job_info`."},
      {"agent.export_job_name", &c.agent.export_job_name, "Put the job's name on `gpuward_job_info`."},

      one_of("rules.critical", &c.rules.critical, "Judged rules whose warnings are made critical.", judged_rule_ids()),
      one_of("rules.warn", &c.rules.warn, "Rules that at most warn, and so never drain.", all_rule_ids()),
      one_of("rules.ignore", &c.rules.ignore, "Rules that are not reported.", all_rule_ids()),
  };
  std::erase(settings.back().choices, info(Rule::Unknown).id);  // Unknown is never ok: skip the check instead.

  for (Profile* profile : {&c.prolog, &c.epilog, &c.periodic, &c.deep}) {
    const std::string table = "profile." + profile->name;
    settings.push_back({table + ".deadline_s", &profile->deadline_s, "Overall deadline.", 1, 86400});
    settings.push_back({table + ".dcgm_level", &profile->dcgm_level, "Level of `dcgmi diag`; 0 for none.", 0, 4});
    if (profile == &c.epilog) {
      settings.push_back(
          {table + ".dcgm_level_after_failure", &c.dcgm_level_after_failure, "The level after a failed job.", 0, 4});
    }
    settings.push_back(one_of(table + ".skip", &profile->skip, "Checks to leave out.", check_names(c)));
  }
  return settings;
}

std::vector<Setting> settings_of(host::SiteCheck& check) {
  return {{"site_check.name", &check.name, "Letters, digits, `-` and `_`. It appears in drain reasons."},
          {"site_check.command", &check.command, "The program and its arguments, as a list. No shell reads them."},
          one_of("site_check.profiles", &check.profiles, "The profiles that run it.",
                 {"prolog", "epilog", "periodic", "deep"}),
          {"site_check.timeout_s", &check.timeout_s, "Its own deadline, within the profile's.", 0.1, 86400}};
}

}  // namespace gpuward
