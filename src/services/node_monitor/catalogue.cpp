#include "services/node_monitor/catalogue.hpp"

#include "services/checks/gpus.hpp"
#include "services/checks/hardware.hpp"
#include "services/checks/system.hpp"

namespace gpuward::checks {
namespace {

using Gpus = gpu::Reading;

// A manifest that cannot be read yields an unknown finding, and counts as empty.
Manifest manifest_of(const Settings& settings, const char* check, Outcome& outcome) {
  auto manifest = settings.manifest.empty() ? Manifest{} : load_manifest(settings.manifest);
  if (!manifest) outcome.add({unknown(check, manifest.error())});
  return std::move(manifest).value_or(Manifest{});
}

Outcome run_pci(const Context& context, const Settings& settings, const Gpus&) {
  Outcome outcome;
  const Manifest manifest = manifest_of(settings, "pci", outcome);
  const PciResult result = check_pci(context, manifest);
  outcome.summary = fmt::format("{} of {} as in the manifest", result.passed, counted(manifest.pci.size(), "device"));
  outcome.add(result.findings);
  return outcome;
}

bool counts_errors(const InfinibandSettings& ib) {
  return ib.errors_warn || ib.errors_critical || !ib.critical_counters.empty();
}

Outcome run_infiniband(const Context& context, const Settings& settings, const Gpus&) {
  Outcome outcome;
  const auto& ib = settings.infiniband;
  const LinkResult cards = check_infiniband_cards(context, manifest_of(settings, "infiniband", outcome));
  outcome.summary = cards.up + cards.down > 0 ? fmt::format("{} up, {} down", cards.up, cards.down)
                                              : counted(context.list("/sys/class/infiniband").size(), "adapter");
  outcome.add(cards.findings);
  if (ib.adapters) outcome.add(check_adapter_count(context, *ib.adapters));
  if (ib.interfaces) outcome.add(check_infiniband_interfaces(context, *ib.interfaces));
  if (ib.all_active) outcome.add(check_ports_up(context, {.only_infiniband = false, .unused = ib.unused_ports}));
  if (counts_errors(ib)) outcome.add(check_error_totals(context, ib));
  return outcome;
}

Outcome run_ethernet(const Context& context, const Settings& settings, const Gpus&) {
  Outcome outcome;
  const Manifest manifest = manifest_of(settings, "ethernet", outcome);
  outcome.summary = settings.manifest.empty() ? "losses of carrier" : counted(manifest.ethernet.size(), "interface");
  outcome.add(check_ethernet(context, manifest));
  if (settings.carrier_losses) outcome.add(check_carrier_losses(context, *settings.carrier_losses));
  return outcome;
}

Outcome run_disks(const Context& context, const Settings& settings, const Gpus&) {
  Outcome outcome{"no disk in the manifest"};
  const Manifest manifest = manifest_of(settings, "disks", outcome);
  if (manifest.disks.empty() && !settings.smart) return outcome;
  Outcome disks = check_disks(context, manifest.disks);
  disks.add(outcome.findings);
  return disks;
}

Outcome run_bmc(const Context& context, const Settings& settings, const Gpus&) {
  const auto& bmc = settings.bmc;
  Outcome outcome = bmc.sensors ? check_bmc_sensors(context) : Outcome{};
  if (!bmc.events) return outcome;
  outcome.summary += bmc.sensors ? ", and the event log" : "the event log";
  outcome.add(check_bmc_events(context, bmc.program, os::now().wall - bmc.event_days * kDay));
  return outcome;
}

// Runs the parts of a check that are configured, and lists them in its summary.
struct Steps {
  void add(std::string_view what, bool is_wanted, const std::function<Findings()>& check) {
    if (!is_wanted) return;
    outcome.summary.append(outcome.summary.empty() ? "" : ", ").append(what);
    outcome.add(check());
  }
  void add_each(std::string_view noun, const Strings& items, const std::function<Findings(const std::string&)>& check) {
    add(counted(items.size(), noun), !items.empty(), [] { return Findings{}; });
    for (const auto& item : items) outcome.add(check(item));
  }

  Outcome outcome;
};

Outcome run_processes(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.processes;
  Steps steps;
  steps.add("zombies", own.zombie_s.has_value(), [&] { return check_zombies(context, *own.zombie_s); });
  steps.add("blocked threads", own.blocked_s.has_value(),
            [&] { return check_blocked(context, *own.blocked_s, own.blocked_names); });
  steps.add(counted(own.required.size(), "daemon"), !own.required.empty(),
            [&] { return check_running(context, own.required); });
  return steps.outcome;
}

Findings check_size(const Context& context, const std::string& path, double min_gib) {
  const auto space = read_space(context, path);
  if (!space) return {unknown(path, space.error())};
  if (space->size >= min_gib * kGiB) return {};
  return {finding(Rule::HostFile, path,
                  fmt::format("its file system has {:.0f} GiB instead of {}", space->size / kGiB, min_gib))
              .qualified("size")};
}

Outcome run_files(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.files;
  Steps steps;
  const auto as = [&](Expect expect) {
    return [&context, expect](auto& path) { return check_paths(context, {path}, expect); };
  };
  steps.add_each("file", own.present, as(Expect::File));
  steps.add_each("forbidden file", own.absent, as(Expect::NoFile));
  steps.add_each("directory path", own.directories, as(Expect::Directory));
  steps.add("fstab", !own.fstab_mounts.empty(), [&] { return check_fstab(context, own.fstab_mounts); });
  for (const auto& volume : own.min_gib)
    steps.add("the size of " + volume.first, true, [&] { return check_size(context, volume.first, volume.second); });
  return steps.outcome;
}

Outcome run_cpu(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.cpu;
  Steps steps;
  steps.add("speed", own.min_mhz.has_value(), [&] { return check_cpu_speed(context, *own.min_mhz); });
  steps.add("governor", !own.governor.empty(),
            [&] { return check_setting(context, "governor", kGovernorFiles, own.governor); });
  steps.add("clock source", !own.clocksource.empty(),
            [&] { return check_setting(context, "clocksource", kClocksourceFile, own.clocksource); });
  return steps.outcome;
}

Outcome run_memory(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.memory;
  Steps steps;
  steps.add("DIMMs", own.dimms || own.installed_gib,
            [&] { return check_dimms(context, own.dimms, own.installed_gib); });
  steps.add("fragmentation", own.fragmentation, [&] { return check_fragmentation(context); });
  return steps.outcome;
}

Outcome run_modules(const Context& context, const Settings& settings, const Gpus&) {
  Steps steps;
  steps.add_each("module", settings.software.modules,
                 [&](const auto& module) { return check_module(context, module); });
  return steps.outcome;
}

Outcome run_services(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.software;
  Steps steps;
  steps.add_each("service", own.services, [&](const auto& service) { return check_services(context, {service}); });
  steps.add_each("package", own.packages, [&](const auto& pair) {
    return check_package(context, split_assignment(pair).first, split_assignment(pair).second);
  });
  steps.add("repositories", own.repositories, [&] { return check_repositories(context); });
  steps.add("uptime", own.min_uptime_s.has_value(), [&] { return check_uptime(context, *own.min_uptime_s); });
  return steps.outcome;
}

Outcome run_slurm(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.scheduler;
  Steps steps;
  steps.add("controllers", own.controllers.has_value(), [&] { return check_controllers(context, *own.controllers); });
  steps.add("this node's state", own.node_state, [&] { return check_node_state(context).findings; });
  steps.add("the cluster's", own.out_warn_ratio || own.out_critical_ratio, [&] {
    return check_availability(context, own.out_warn_ratio.value_or(1), own.out_critical_ratio.value_or(1)).findings;
  });
  return steps.outcome;
}

Outcome run_access(const Context& context, const Settings& settings, const Gpus&) {
  const auto& own = settings.access;
  const auto reaching = [&](bool writes) {
    return [&context, writes](const std::string& pair) {
      return check_path_access(context, split_assignment(pair).first, split_assignment(pair).second, writes);
    };
  };
  Steps steps;
  steps.add_each("password", own.passwords, [&](const auto& pair) {
    return check_password(context, split_assignment(pair).first, split_assignment(pair).second);
  });
  steps.add_each("readable path", own.readable, reaching(false));
  steps.add_each("writable path", own.writable, reaching(true));
  steps.add_each("SSH host", own.ssh_hosts, [&](const auto& host) { return check_ssh(context, {host}); });
  steps.add_each("FreeIPA host", own.ipa_hosts, [&](const auto& host) { return check_host_keys(context, host); });
  return steps.outcome;
}

template <auto judge, auto limits>
Outcome run_limits(const Context&, const Settings& settings, const Gpus& gpus) {
  return {counted(gpus.gpus.size(), "GPU"), judge(gpus, settings.*limits)};
}

Outcome run_bandwidth(const Context& context, const Settings& settings, const Gpus& gpus) {
  return check_bandwidth(context, settings.bandwidth, gpus);
}

Outcome run_probes(const Context& context, const Settings& settings, const Gpus& gpus) {
  return check_with_probe(context, settings.probe, gpus);
}

Outcome run_optics(const Context& context, const Settings&, const Gpus&) { return check_optics(context); }

using enum Check::Cost;
using enum Check::Profiles;
using enum node::Source;

constexpr Check kChecks[] = {
    {"gpu", "GPU count, driver, ECC, row remaps, temperature, slowdown, PCIe, NVLink and fabric state", Light, kGpus,
     All, node::judge_gpus},
    {"leftovers", "processes and memory that finished jobs left on GPUs", Light, kGpus, All, node::judge_released_gpus},
    // It needs the GPUs to name them, and to see whether one has been reset.
    {"kernel", "Xid, SXid, PCIe, machine check, NVMe and out-of-memory events of this boot", Light, kGpus, All,
     node::judge_kernel},
    {"fabric", "RDMA ports' state, rate, error counters and pauses", Light, kPorts, All, node::judge_ports},
    // It only ever warns, so no job waits for it.
    {"topology", "each GPU's path to its NIC: distance, PCIe links, ACS and peer memory", Light, kTopology,
     PeriodicAndDeep, node::judge_topology},
    {"roce", "each RoCE NIC against its switch port, by the rules of `fabric verify`", Light, kPorts | kNics, Roce,
     node::judge_nics},
    {"optics", "the light, temperature and bit error rate of each NIC's module", Tools, kNoSource, PeriodicAndDeep,
     run_optics},
    {"host", "CPU count and main memory", Light, kHost, All, node::judge_host},
    {"storage", "disk space and mounts", Light, kStorage, All, node::judge_storage},
    {"dcgm", "dcgmi diag on idle GPUs, at the profile's level", Stress, kGpus, All, node::check_dcgm},
    {"pci", "each PCI device of the manifest, with its width and speed", Light, kNoSource, All, run_pci,
     "manifest.file", [](const Settings& s) { return !s.manifest.empty(); }},
    {"infiniband", "cards against the manifest; counts of adapters, interfaces and errors", Light, kNoSource, All,
     run_infiniband, "manifest.file or [infiniband]",
     [](const Settings& s) {
       const auto& ib = s.infiniband;
       return !s.manifest.empty() || ib.adapters || ib.interfaces || ib.all_active || counts_errors(ib);
     }},
    {"ethernet", "interfaces against the manifest; losses of carrier", Light, kNoSource, All, run_ethernet,
     "manifest.file or [ethernet]", [](const Settings& s) { return !s.manifest.empty() || s.carrier_losses; }},
    {"disks", "NVMe disks' size and SMART health", Tools, kNoSource, PeriodicAndDeep, run_disks,
     "manifest.file or [disks]", [](const Settings& s) { return !s.manifest.empty() || s.smart; }},
    {"bmc", "the BMC's event log, fans and power supplies", Tools, kNoSource, PeriodicAndDeep, run_bmc, "[bmc]",
     [](const Settings& s) { return s.bmc.events || s.bmc.sensors; }},
    {"processes", "zombies, threads stuck in the kernel, and daemons that must run", Tools, kNoSource, PeriodicAndDeep,
     run_processes, "[processes]",
     [](const Settings& s) { return s.processes.zombie_s || s.processes.blocked_s || !s.processes.required.empty(); }},
    {"files", "files, directories, fstab's mounts and volumes' sizes", Light, kNoSource, All, run_files, "[files]",
     [](const Settings& s) {
       const auto& f = s.files;
       return f.present.size() + f.absent.size() + f.directories.size() + f.fstab_mounts.size() + f.min_gib.size() > 0;
     }},
    {"cpu", "frequency, governor and clock source", Light, kNoSource, All, run_cpu, "[cpu]",
     [](const Settings& s) { return s.cpu.min_mhz || !s.cpu.governor.empty() || !s.cpu.clocksource.empty(); }},
    {"memory", "DIMMs and fragmentation", Light, kNoSource, All, run_memory, "[memory]",
     [](const Settings& s) { return s.memory.dimms || s.memory.installed_gib || s.memory.fragmentation; }},
    {"modules", "kernel modules", Light, kNoSource, All, run_modules, "software.modules",
     [](const Settings& s) { return !s.software.modules.empty(); }},
    {"services", "systemd units, packages' versions, repositories and uptime", Tools, kNoSource, PeriodicAndDeep,
     run_services, "[software]",
     [](const Settings& s) {
       const auto& o = s.software;
       return !o.services.empty() || !o.packages.empty() || o.repositories || o.min_uptime_s;
     }},
    {"slurm", "controllers, this node's state, and the share of nodes that are out", Tools, kNoSource, PeriodicAndDeep,
     run_slurm, "[slurm_health]",
     [](const Settings& s) {
       const auto& o = s.scheduler;
       return o.controllers || o.node_state || o.out_warn_ratio || o.out_critical_ratio;
     }},
    {"access", "passwords, users' paths, SSH and FreeIPA's host keys", Tools, kNoSource, PeriodicAndDeep, run_access,
     "[access]",
     [](const Settings& s) {
       const auto& a = s.access;
       return a.passwords.size() + a.readable.size() + a.writable.size() + a.ssh_hosts.size() + a.ipa_hosts.size() > 0;
     }},
    {"gpu-limits", "application clocks, VBIOS, and hard limits on temperature and memory errors", Light, kGpus, All,
     run_limits<judge_limits, &Settings::gpu>, "[gpu_limits]",
     [](const Settings& s) {
       const auto& g = s.gpu;
       return g.graphics_mhz || g.memory_mhz || !g.vbios.empty() || g.celsius || g.retired_pages ||
              g.corrected_errors || g.uncorrected_errors;
     }},
    {"nvlink", "every NVLink up, and hard limits on their errors since the last reset", Light, kGpus, All,
     run_limits<judge_nvlinks, &Settings::nvlink>, "[nvlink]",
     [](const Settings& s) {
       return s.nvlink.all_up || s.nvlink.crc_errors || s.nvlink.replays || s.nvlink.recoveries;
     }},
    {"probe", "memory patterns, exact matrix products and speed, on idle GPUs", Stress, kGpus, Deep, run_probes},
    {"nccl-tests", "bus bandwidth across the node's GPUs, when all are idle", Stress, kGpus, Deep, run_bandwidth,
     "nccl_tests.directory", [](const Settings& s) { return !s.bandwidth.directory.empty(); }}};

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

const Check* find_check(std::string_view name) {
  const auto* found = std::ranges::find(kChecks, name, &Check::name);
  return found == std::end(kChecks) ? nullptr : found;
}

}  // namespace gpuward::checks
