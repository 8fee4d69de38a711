#include "config/schema.hpp"

#include "checks/catalogue.hpp"
#include "collectors/catalogue.hpp"
#include "fabric/counters.hpp"
#include "lossless/verify.hpp"

namespace gpuward {
namespace {

Setting url(std::string key, std::string* target, std::string help) {
  return {.key = std::move(key), .target = target, .help = std::move(help), .is_url = true};
}

Strings node_rule_ids(bool judged_only) {
  Strings ids;
  for (const auto& rule : all_rules()) {
    const bool is_judged = rule.certainty == Certainty::Judged && rule.severity != Verdict::Unknown;
    if (rule.lifetime != Lifetime::Job && (is_judged || !judged_only)) ids.emplace_back(rule.id);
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
      {"fabric", "RDMA ports' state, rate, error counters and pauses"},
      {"topology", "each GPU's path to its NIC: distance, PCIe links, ACS and peer memory"},
      {"roce", "each RoCE NIC against its switch port, by the rules of `fabric verify`"},
      {"host", "CPU count and main memory"},
      {"storage", "disk space and mounts"},
      {"dcgm", "dcgmi diag on idle GPUs, at the profile's level"}};
  for (const auto& each : checks::all_checks())
    checks.push_back({std::string(each.name), std::string(each.description),
                      std::string(each.is_wanted(config.checks) ? "" : each.keys)});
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
    const checks::Check* own = checks::find_check(name);
    if (has(profile.skip, name) || (own && !own->is_wanted(config.checks))) return true;
    if (has(profile.add, name)) return false;
    if (own && own->cost != checks::Check::Cost::Light)
      return profile.name != "deep" && (own->cost == checks::Check::Cost::Stress || profile.name != "periodic");
    const auto site = std::ranges::find(config.site_checks, name, &host::SiteCheck::name);
    if (name == "topology" && (profile.name == "prolog" || profile.name == "epilog"))
      return true;  // It only ever warns.
    if (name == "roce" && !has(config.fabric.roce_profiles, profile.name)) return true;
    return site != config.site_checks.end() && !has(site->profiles, profile.name);
  });
  return names;
}

std::vector<Setting> settings_of(Config& c) {
  const Strings classes{"0", "1", "2", "3", "4", "5", "6", "7"};
  std::vector<Setting> settings{
      one_of("remediation.mode", &c.remediation.mode,
             "`observe` records what would be done; `enforce` drains, resumes and diverts jobs.",
             {"observe", "enforce"}),
      one_of("remediation.scheduler", &c.remediation.scheduler,
             "What takes nodes out of service: `slurm` or `kubernetes`.", {"slurm", "kubernetes"}),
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
      path_setting("gpu.nvml_library", &c.gpu.nvml_library,
                   "The NVML library, if the loader does not find `libnvidia-ml.so.1`."),

      path_setting("dcgm.dcgmi", &c.dcgm.dcgmi, "The `dcgmi` program, if it is not on the usual path."),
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
      {"fabric.paused_ratio", &c.fabric.paused_ratio,
       "Warn when a port is paused for more than this share of the time.", 0, 1},
      {"fabric.storm_ratio", &c.fabric.storm_ratio,
       "A NIC that sends pauses for this share of the time, and takes nothing in, is a storm's source.", 0.1, 1},
      {"fabric.pause_window_s", &c.fabric.pause_window_s, "The time over which those shares are taken.", 1, 3600},
      one_of("fabric.intent", &c.fabric.intent,
             "How the RoCE fabric is meant to work: `pfc+ecn`, `pfc-only` or `lossy`.",
             {"pfc+ecn", "pfc-only", "lossy"}),
      {"fabric.tos", &c.fabric.tos, "The `NCCL_IB_TC` that the site gives its jobs, if not through `/etc/nccl.conf`.",
       0, 255},
      one_of("fabric.skip_rules", &c.fabric.skip_rules, "Rules of `fabric verify`, as `R10`, that do not apply.",
             lossless::rule_names()),
      one_of("fabric.roce_profiles", &c.fabric.roce_profiles, "The profiles that run the `roce` check.",
             {"prolog", "epilog", "periodic", "deep"}),
      path_setting("fabric.lldp_socket", &c.fabric.lldp_socket,
                   "lldpd's socket, if not in the usual place. Under `--root`, lldpd is reached only if this is set."),
      path_setting("fabric.topology_file", &c.fabric.topology_file,
                   "A virtual machine's NCCL topology XML, if `/etc/nccl.conf` does not name it."),
      {"fabric.survey_s", &c.fabric.survey_s,
       "Time between the agent's snapshots of queue pairs. NICs' settings and the PCIe tree are read at every twelfth.",
       0.05, 3600},
      {"fabric.sflow_listen", &c.fabric.sflow_listen,
       "Where the hub listens for sFlow, if a switch has `sflow_addresses`."},
      {"fabric.switch_poll_s", &c.fabric.switch_poll_s, "Time between the hub's readings of each switch.", 0.1, 86400},
      {"fabric.drop_window_s", &c.fabric.drop_window_s, "A switch's drops are a finding for this long.", 1, 86400},

      {"host.cpus", &c.host.cpus, "Logical CPUs that must be online.", 1},
      {"host.memory_gib", &c.host.memory_gib, "Main memory the node must have."},

      path_setting("storage.disks", &c.storage.disks, "Paths whose free space is judged."),
      path_setting("storage.mounts", &c.storage.mounts, "Mount points that must be mounted read-write and answer."),
      path_setting("storage.read_only_mounts", &c.storage.read_only_mounts,
                   "Mount points that must be mounted and answer."),
      {"storage.warn_ratio", &c.storage.warn_ratio, "Warn at this share of blocks or inodes used.", 0, 1},
      {"storage.critical_ratio", &c.storage.critical_ratio, "Critical at this share.", 0, 1},
      {"storage.timeout_s", &c.storage.timeout_s,
       "A network file system is unknown when it has not answered for this long.", 0.1, 60},

      path_setting(
          "slurm.bin_dir", &c.slurm.bin_dir,
          "The directory of `sinfo`, `scontrol` and `squeue`. Under `--root`, Slurm is reached only if this is set."),
      path_setting("slurm.conf", &c.slurm.conf,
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

      {"agent.dcgm_names", &c.agent.dcgm_names,
       "Also export the GPUs' readings under dcgm-exporter's names and labels."},
      {"agent.export_s", &c.agent.export_s, "Time between the samples that go to sinks.", 0.05, 86400},
      {"agent.otlp_listen", &c.agent.otlp_listen,
       "Take OTLP from other programs here, as `127.0.0.1:4318`, and forward it with its jobs' attributes."},
      one_of("collectors.skip", &c.collectors.skip, "Slurm collectors that the hub does not run.",
             collectors::collector_names()),
      {"collectors.interval_s", &c.collectors.interval_s, "Times between passes, if not the usual: `{ sprio = 600 }`.",
       0.05, 1e7, collectors::collector_names()},
      {"collectors.timeout_s", &c.collectors.timeout_s, "Deadline for each command that a collector runs.", 0.1, 86400},
      {"collectors.by_partition", &c.collectors.by_partition,
       "Put the partition in `derived_cluster`, and give the cluster's figures for each partition too."},
      {"collectors.mounts", &c.collectors.mounts,
       "Regular expressions for the start of the mount points that `storage` reports."},
      path_setting("collectors.usage_files", &c.collectors.usage_files,
                   "JSON Lines of each user's usage, as a Pure Storage array gives them."),
      {"agent.batch_s", &c.agent.batch_s, "Samples are spooled and sent this often. Findings go at once.", 0.05, 600},
      {"agent.spool_mib", &c.agent.spool_mib, "The most that the spool may hold.", 0.1, 1e6},
      path_setting("agent.token_file", &c.agent.token_file,
                   "This node's token for the hub, if not in `/etc/gpuward/agent.token`."),
      url("hub.url", &c.hub.url,
          "The hub, for agents, hooks and commands, as `https://head:10410`. Unset, an agent has none, and commands "
          "try this machine."),
      path_setting("hub.ca_file", &c.hub.ca_file,
                   "The authority behind the hub's certificate, if the system does not trust it."),
      {"hub.cluster", &c.hub.cluster,
       "The cluster's name, if not Slurm's. Set it everywhere if clusters share a series store: it becomes a label."},
      path_setting("hub.munge_socket", &c.hub.munge_socket, "munged's socket, if not in the usual place."),
      {"hub.listen", &c.hub.listen,
       "The hub's address. `:10410` listens on every IPv4 address, and then every caller needs a credential."},
      path_setting("hub.database", &c.hub.database,
                   "The hub's file, if not `/var/lib/gpuward-hub/hub.db`. It must be on a local disk."),
      path_setting("hub.tls_certificate", &c.hub.tls_certificate,
                   "A PEM certificate chain. With it, the hub speaks only TLS."),
      path_setting("hub.tls_key", &c.hub.tls_key, "Its key."),
      {"hub.operators", &c.hub.operators, "The users who see every job and node."},
      {"hub.trust_local", &c.hub.trust_local,
       "While the hub listens only on loopback, know callers by who owns their socket. Turn it off behind a proxy or a "
       "tunnel."},
      {"hub.link_hours", &c.hub.link_hours, "How long a signed link works.", 0, 8760},
      {"hub.poll_s", &c.hub.poll_s, "Time between looks at Slurm. Running jobs are judged half as often.", 0.05, 3600},
      {"hub.silent_s", &c.hub.silent_s,
       "An agent is silent after this long, or after three of its batches if that is longer."},
      {"hub.sample_days", &c.hub.sample_days,
       "How long raw samples are kept. Those of a job stay until it has its final card.", 0, 36500},
      {"hub.history_days", &c.hub.history_days, "How long jobs, cards, closed findings and actions are kept.", 0,
       36500},
      {"hub.late_samples_s", &c.hub.late_samples_s, "How long a job's final card waits for a silent agent's samples."},
      url("store.write_url", &c.store.write_url,
          "Agents send samples here by Prometheus remote write, instead of to the hub: "
          "`http://host:8428/api/v1/write`."),
      url("store.query_url", &c.store.query_url, "The hub reads samples here; the part before `/api/v1/query`."),
      path_setting("store.token_file", &c.store.token_file,
                   "A bearer token for both. A user and password can go in the URLs instead."),
      path_setting("store.ca_file", &c.store.ca_file,
                   "The authority behind the store's certificate, if the system does not trust it."),
      {"store.settle_s", &c.store.settle_s, "How long the store may take to show a sample.", 0, 3600},
      {"store.dcgm_selector", &c.store.dcgm_selector,
       "More label matchers for dcgm-exporter's series, as `cluster=\"a\"`."},
      {"store.dcgm_node_label", &c.store.dcgm_node_label,
       "The label that names their node. A domain or a port may follow the name."},
      {"store.dcgm_job_label", &c.store.dcgm_job_label, "The label that names their job, if they have one."},
      {"report.idle_ratio", &c.report.idle_ratio, "A GPU is idle below this utilisation.", 0.001, 1},
      {"report.idle_s", &c.report.idle_s, "It is a finding after this long in a row.", 0.1},
      {"report.hang_s", &c.report.hang_s, "A GPU that spins for this long is a suspected hang.", 0.1},
      {"report.hang_power_ratio", &c.report.hang_power_ratio,
       "A spinning GPU draws at most this share of its power limit.", 0, 1},
      {"report.balance_warn_ratio", &c.report.balance_warn_ratio, "Warn below this load balance.", 0, 1},
      {"report.throttled_s", &c.report.throttled_s, "Warn when a GPU was slowed for this long in all.", 0.1},
      {"report.compute_ratio", &c.report.compute_ratio, "A sample is compute from this SM activity.", 0, 1},
      {"report.communication_mb_per_s", &c.report.communication_mb_per_s,
       "It is communication from this NVLink or network traffic."},
      {"report.io_mb_per_s", &c.report.io_mb_per_s, "It is I/O from this file-system traffic."},
      {"report.cpu_ratio", &c.report.cpu_ratio, "The CPUs are active from this share of the node's.", 0, 1},
      {"report.regression_ratio", &c.report.regression_ratio,
       "`--compare` points out changes of more than this share of the baseline.", 0, 10},
      one_of("report.mpi_classes", &c.report.mpi_classes, "Slingshot traffic classes that carry MPI.", classes),
      one_of("report.io_classes", &c.report.io_classes, "Those that carry file-system traffic.", classes),
      one_of("report.tcp_classes", &c.report.tcp_classes, "Those that carry TCP.", classes),
      {"report.roofs", &c.report.roofs,
       "Adds to or overrides a model's roofs: `{ \"NVIDIA H200/fp16\" = 267.6, \"NVIDIA H200/bandwidth\" = 4890 }`. "
       "The pipes, in TFLOP/s, are `fp64`, `fp64_tensor`, `fp32`, `fp16` and `tensor`; the bandwidth is in GB/s."},
      {"nccl.partitions", &c.nccl.partitions, "Jobs in these partitions get the NCCL plugin; `*` matches any text."},
      one_of("nccl.mode", &c.nccl.mode, "The plugin's mode, unless a job sets its own.",
             {"light", "hang", "metrics", "toggle"}),
      {"nccl.ranks_per_node", &c.nccl.ranks_per_node, "The most processes of one job that an agent reads.", 1, 256},
      {"why.stall_s", &c.why.stall_s, "The shortest pause that is a stall. A job with a slower rhythm gets longer.",
       0.1},
      {"why.hang_s", &c.why.hang_s,
       "A stall with no hard evidence is a hang after this long. Keep it above the longest checkpoint, evaluation or "
       "compilation.",
       0.1},
      {"why.slowdown_ratio", &c.why.slowdown_ratio, "A straggler is named if steps take this much longer for it.", 0.01,
       10},
      {"why.slow_s", &c.why.slow_s, "It must have lasted about this long.", 1},
      one_of("rules.critical", &c.rules.critical, "Judged rules whose warnings are made critical.",
             node_rule_ids(true)),
      one_of("rules.warn", &c.rules.warn, "Rules that at most warn, and so never drain.", node_rule_ids(false)),
      one_of("rules.ignore", &c.rules.ignore, "Rules that are not reported.", node_rule_ids(false)),
  };
  std::erase(settings.back().choices, info(Rule::Unknown).id);  // Unknown is never ok: skip the check instead.
  std::ranges::move(settings_of(c.checks), std::back_inserter(settings));
  std::ranges::move(fleet_settings_of(c), std::back_inserter(settings));

  for (Profile* profile : {&c.prolog, &c.epilog, &c.periodic, &c.deep}) {
    const std::string table = "profile." + profile->name;
    settings.push_back({table + ".deadline_s", &profile->deadline_s, "Overall deadline.", 1, 86400});
    settings.push_back({table + ".dcgm_level", &profile->dcgm_level, "Level of `dcgmi diag`; 0 for none.", 0, 4});
    if (profile == &c.epilog) {
      settings.push_back(
          {table + ".dcgm_level_after_failure", &c.dcgm_level_after_failure, "The level after a failed job.", 0, 4});
    }
    settings.push_back(one_of(table + ".skip", &profile->skip, "Checks to leave out.", check_names(c)));
    settings.push_back(one_of(table + ".add", &profile->add, "Checks to run besides its own.", check_names(c)));
  }
  return settings;
}

std::vector<Setting> settings_of(sinks::Settings& sink) {
  return {{"sink.name", &sink.name, "Letters, digits, `-` and `_`. It names the spool; unset, it is the kind."},
          one_of("sink.kind", &sink.kind, "`otlp`, `webhook`, `alertmanager`, `file` or `stdout`.",
                 {"otlp", "webhook", "alertmanager", "file", "stdout"}),
          url("sink.url", &sink.url,
              "A webhook's address, or what comes before OTLP's `/v1/logs` or Alertmanager's `/api/v2`."),
          path_setting("sink.path", &sink.path, "A file's. With CSV, each stream's name goes before the `.csv`."),
          one_of("sink.format", &sink.format, "A file's: `json` for JSON Lines, or `csv`.", {"json", "csv"}),
          one_of("sink.streams", &sink.streams, "What it takes. Unset, all; but only OTLP then takes `samples`.",
                 collectors::stream_names()),
          {.key = "sink.attributes",
           .target = &sink.attributes,
           .help = "More attributes of OTLP's resource, as `site=east`.",
           .is_pair = true},
          path_setting("sink.token_file", &sink.token_file, "A bearer token, which is read for each request."),
          path_setting("sink.ca_file", &sink.ca_file, "The authority behind the receiver's certificate."),
          path_setting("sink.certificate", &sink.certificate, "Our own PEM certificate, if the receiver asks for one."),
          path_setting("sink.key", &sink.key, "Its key."),
          {"sink.gzip", &sink.gzip, "Compress requests."},
          {"sink.timeout_s", &sink.timeout_s, "Deadline for a request. Unset, 10 s for OTLP and 30 s for a webhook.",
           0.1, 3600},
          {"sink.spool_mib", &sink.spool_mib, "The most that may wait for it.", 0.01, 1e6}};
}

std::vector<Setting> settings_of(host::SiteCheck& check) {
  return {{"site_check.name", &check.name, "Letters, digits, `-` and `_`. It appears in drain reasons."},
          {"site_check.command", &check.command, "The program and its arguments, as a list. No shell reads them."},
          one_of("site_check.profiles", &check.profiles, "The profiles that run it.",
                 {"prolog", "epilog", "periodic", "deep"}),
          {"site_check.timeout_s", &check.timeout_s, "Its own deadline, within the profile's.", 0.1, 86400}};
}

std::vector<Setting> settings_of(switches::Settings& one) {
  return {
      {"switch.name", &one.name, "As it calls itself in LLDP. A domain may be left out."},
      {"switch.url", &one.url, "Arista's eAPI, as `https://leaf01`, or SONiC's Redis, as `redis://leaf01:6379`."},
      path_setting("switch.credentials_file", &one.credentials_file, "A file that holds `USER:PASSWORD`."),
      path_setting("switch.ca_file", &one.ca_file,
                   "The authority behind the switch's certificate, or that certificate itself."),
      path_setting("switch.files", &one.files,
                   "Saved eAPI replies, an EOS running-config or `config_db.json`, which are read again at each poll."),
      {"switch.sflow_addresses", &one.sflow_addresses,
       "The addresses that its sFlow comes from; behind a relay, its agent's address too."},
      {"switch.timeout_s", &one.timeout_s, "Deadline for one reading of it.", 0.1, 600},
      {"switch.cell_bytes", &one.cell_bytes, "The size of its buffer's cells, for the estimate of headroom.", 16,
       4096}};
}

}  // namespace gpuward
