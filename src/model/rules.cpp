#include "model/rules.hpp"

namespace gpuward {
namespace {

using enum Action;
using enum Certainty;
using enum Lifetime;
using enum Verdict;

// The rule catalogue, in the order of `Rule`. Operators read its text in `gpuward runbook` and in the reference pages.
// clang-format off
constexpr RuleInfo kRules[] = {
  {.rule = Rule::Xid, .id = "gpu.xid", .severity = Critical, .action = ResetGpu,
   .certainty = Definite, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The driver logged an Xid error",
   .meaning = "The Xid code sets the severity; `gpuward runbook 79` explains one code. Application codes such as 13, "
              "31, 43 and 45 are the job's own fault and are warnings. Hardware and firmware codes such as 48, 64, 79, "
              "95 and 119 are critical.",
   .steps = {"For a warning, tell the job's owner; compute-sanitizer finds most causes. Suspect the hardware if "
             "different users get errors on the same GPU.",
             "For a critical code, save the evidence first: `nvidia-bug-report.sh`.",
             kResetStep,
             "After Xid 79 a reset cannot reach the GPU: reboot. If 74, 79 or 119 returns after a power cycle and "
             "reseating, open a vendor case. A single Xid 48 does not justify a case."}},
  {.rule = Rule::Sxid, .id = "gpu.sxid", .severity = Critical, .action = Reboot,
   .certainty = Definite, .lifetime = Event, .effects = {.stops_work = true},
   .title = "An NVSwitch logged an SXid error",
   .meaning = "A fatal error, or a switch that shuts down or halts, breaks NVLink for the GPUs on that link or switch. "
              "Other errors are warnings. SXid 20034 after an Xid 79 is caused by the lost GPU.",
   .steps = {"Look for an Xid just before it: `journalctl -k | gpuward logs`. If there is one, repair that GPU.",
             "Save /var/log/fabricmanager.log and reboot the node.",
             "If it returns with no Xid before it, open a vendor case for the baseboard."}},
  {.rule = Rule::GpuLost, .id = "gpu.lost", .severity = Critical, .action = Reboot,
   .certainty = Definite, .lifetime = Condition, .effects = {.stops_work = true},
   .title = "A GPU is lost and does not respond",
   .meaning = "The driver lists the GPU but cannot reach it. It has usually fallen off the PCIe bus.",
   .steps = {"Save `nvidia-bug-report.sh` and the BMC event log.",
             "Power-cycle the node; a reset cannot reach the GPU.",
             "If it happens again, reseat the GPU and check its power. After that it is an RMA candidate."}},
  {.rule = Rule::GpuCount, .id = "gpu.count", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "The node has the wrong number of GPUs",
   .meaning = "A GPU is missing: the driver lists fewer than gpu.count. If that is not set, the expected count is the "
              "highest of the GPUs on the PCI bus, the GPUs seen before on this node, and the GPUs on a full board of "
              "this model. An extra GPU is a warning.",
   .steps = {"If many nodes report it, correct gpu.count.",
             "Run `lspci -d 10de:`. A GPU missing there needs a power cycle, then reseating.",
             "If it is on the bus, look for RmInitAdapter in `journalctl -k`, and reboot.",
             "If it was removed on purpose, run `gpuward accept-hardware` on the node, or lower gpu.count if that is "
             "set."}},
  {.rule = Rule::GpuDriver, .id = "gpu.driver", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Condition,
   .title = "The GPU driver is not loaded or has a version mismatch",
   .meaning = "The node should have GPUs, but the kernel module is not loaded or does not match the NVML library.",
   .steps = {"After a driver upgrade, reboot.",
             "Otherwise run `modprobe nvidia` and read `journalctl -k`. After a kernel upgrade, check `dkms status`."}},
  {.rule = Rule::GpuUnresponsive, .id = "gpu.unresponsive", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Condition, .effects = {.stops_work = true},
   .title = "The GPU driver hangs",
   .meaning = "An NVML request has had no response for gpu.hang_critical_s. Before that timeout, the GPUs' health is "
              "reported as unknown.",
   .steps = {"Look for Xid 119 or 120: `journalctl -k | gpuward logs`.",
             "Do not start more nvidia-smi processes: they hang too, and cannot be killed.",
             "Reboot the node. If the shutdown hangs, power-cycle it."}},
  {.rule = Rule::RecoveryAction, .id = "gpu.recovery_action", .severity = Critical, .action = ResetGpu,
   .certainty = Definite, .lifetime = Condition, .effects = {.stops_work = true},
   .title = "The driver requests a GPU reset or a reboot",
   .meaning = "The driver's recovery action (also logged as Xid 154) says that the GPU needs the reset or reboot that "
              "the finding names. Actions 3 (drain peer traffic) and 5 (recover the IMEX domain) clear without a "
              "reset, and are warnings.",
   .steps = {"Find the cause: `journalctl -k | gpuward logs`.",
             "Action 3 ends once the jobs that use NVLink have stopped. For action 5, run `systemctl restart "
             "nvidia-imex`.",
             kResetStep}},
  {.rule = Rule::EccUncorrected, .id = "gpu.ecc_uncorrected", .severity = Critical, .action = ResetGpu,
   .certainty = Definite, .lifetime = Condition, .effects = {.stops_work = true},
   .title = "GPU memory had an uncorrectable ECC error",
   .meaning = "The volatile count of uncorrectable (double-bit) errors, since the driver loaded, is above zero. The "
              "aggregate (lifetime) count is ignored.",
   .steps = {"Do not trust the job's results since its last checkpoint.",
             kResetStep,
             "The reset remaps the bad row. Replace the GPU only if gpu.row_remap_failed follows."}},
  {.rule = Rule::EccCorrectedRate, .id = "gpu.ecc_corrected_rate", .severity = Warn, .action = Replace,
   .certainty = Judged, .lifetime = Condition,
   .title = "Corrected ECC errors are rising",
   .meaning = "The last hour had more corrected ECC errors than gpu.corrected_ecc_per_hour and than the hour before, "
              "or ten times that limit. No data was corrupted.",
   .steps = {"Keep the node in service and watch gpuward_gpu_ecc_corrected_total.",
             "Plan a replacement for the next maintenance window. Corrected errors alone do not qualify for an RMA."}},
  {.rule = Rule::SramThreshold, .id = "gpu.sram_threshold", .severity = Critical, .action = Replace,
   .certainty = Definite, .lifetime = Condition,
   .title = "SRAM errors passed the vendor limit",
   .meaning = "The GPU has flagged too many uncorrectable errors in its on-chip memory. This qualifies for an RMA.",
   .steps = {"Save `nvidia-smi -q` and `nvidia-bug-report.sh`.",
             "Open a vendor case with the serial number in the finding."}},
  {.rule = Rule::RowRemapFailed, .id = "gpu.row_remap_failed", .severity = Critical, .action = Replace,
   .certainty = Definite, .lifetime = Condition,
   .title = "A bad memory row cannot be remapped",
   .meaning = "Row remapping failed: the memory bank has no spare rows left, or one row failed twice.",
   .steps = {"Run NVIDIA's field diagnostic; its confirmation qualifies the GPU for an RMA.",
             "Open a vendor case with the serial number and `nvidia-bug-report.sh`."}},
  {.rule = Rule::RowRemapPending, .id = "gpu.row_remap_pending", .severity = Warn, .action = ResetGpu,
   .certainty = Judged, .lifetime = Condition,
   .title = "A row remap or other memory repair needs a GPU reset",
   .meaning = "A row remap, page retirement or channel repair takes effect at the next reset. It does not drain the "
              "node, but a drained node is not resumed until it is done.",
   .steps = {"Wait until the GPU is idle.",
             kResetStep}},
  {.rule = Rule::RetiredPages, .id = "gpu.retired_pages", .severity = Critical, .action = Replace,
   .certainty = Judged, .lifetime = Condition,
   .title = "Too many memory pages are retired",
   .meaning = "A GPU older than Ampere has retired 60 or more pages and its page retirement table is almost full.",
   .steps = {"Save `nvidia-smi -q -d PAGE_RETIREMENT`.",
             "Open a vendor case with the serial number."}},
  {.rule = Rule::Inforom, .id = "gpu.inforom", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "The InfoROM is corrupt",
   .meaning = "The InfoROM, which stores the GPU's error history, fails its checksum. The GPU computes normally, but "
              "repairs may not persist.",
   .steps = {"Power-cycle the node when it is next idle.",
             "If the error persists, ask the vendor to reflash the GPU."}},
  {.rule = Rule::Thermal, .id = "gpu.thermal", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Intermittent, .effects = {.slows_work = true},
   .title = "A GPU is too hot",
   .meaning = "A temperature within 2 C of the GPU's limit (or above gpu.temperature_warn_c), or mild thermal "
              "throttling, is a warning. It is critical after gpu.sustained_s of hardware slowdown, of an SM clock "
              "under two thirds of the maximum (40% under a power cap), or of slowdown while idle.",
   .steps = {"If neighbouring nodes are hot too, check the room or the coolant loop.",
             "If all GPUs of this node are hot, check its fans and airflow: `ipmitool sdr type fan`.",
             "If it is one GPU, have its heat sink or cold plate reseated.",
             "Test under load before you resume the node: an idle GPU always looks cool."}},
  {.rule = Rule::PowerBrake, .id = "gpu.power_brake", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Intermittent, .effects = {.slows_work = true},
   .title = "A power brake or hardware slowdown is throttling a GPU",
   .meaning = "The power brake or another hardware slowdown has cut the clocks. It is critical once it lasts "
              "gpu.sustained_s. An ordinary power cap is never a fault.",
   .steps = {"Check the power supplies and their feeds: `ipmitool sel list`.",
             "Check the power cables, then power-cycle the node."}},
  {.rule = Rule::PcieLink, .id = "gpu.pcie_link", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_work = true, .slows_transfers = true},
   .title = "A GPU's PCIe link is degraded",
   .meaning = "Fewer lanes than gpu.pcie_width is critical. Fewer than the node's other GPUs, or a low generation "
              "under load, is a warning. The generation drops at idle by design.",
   .steps = {"Compare LnkCap with LnkSta in `lspci -vv -s ADDRESS`.",
             "Power-cycle the node. If the link stays narrow, reseat the GPU and its riser."}},
  {.rule = Rule::PcieReplays, .id = "gpu.pcie_replays", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true},
   .title = "A GPU's PCIe link is resending packets",
   .meaning = "PCIe replays are rising faster than a healthy link of this width and generation allows. A steady total "
              "of some hundreds is normal.",
   .steps = {"Look for PCIe errors: `journalctl -k | gpuward logs`.",
             "Reseat the GPU and its riser at the next maintenance window."}},
  {.rule = Rule::NvlinkDown, .id = "gpu.nvlink_down", .severity = Critical, .action = ResetGpu,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true, .stops_work = true},
   .title = "NVLinks are down",
   .meaning = "Fewer active links than gpu.nvlinks is critical. If that is not set, the GPU is compared with a full "
              "board of its model, with its own earlier link count and with the node's other GPUs. It is then critical "
              "if all links are down, and a warning if some are.",
   .steps = {"Run `nvidia-smi nvlink -s`, and check that nvidia-fabricmanager runs.",
             kResetStep,
             "If links stay down after a power cycle, open a vendor case.",
             "If a bridge was removed on purpose, run `gpuward accept-hardware` on the node."}},
  {.rule = Rule::NvlinkErrors, .id = "gpu.nvlink_errors", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true},
   .title = "NVLink errors are rising",
   .meaning = "A link had to recover, or CRC errors and replays are rising. Collectives slow down, and an Xid 74 may "
              "follow.",
   .steps = {"Find the link with `nvidia-smi nvlink -e`; the fault may be at its other end.",
             "Reseat the GPU or the bridge at the next maintenance window."}},
  {.rule = Rule::GpuFabric, .id = "gpu.fabric", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A GPU has not joined the NVLink fabric",
   .meaning = "CUDA cannot start until Fabric Manager has registered the GPU. A registration that failed, or is "
              "unfinished after gpu.sustained_s, is critical.",
   .steps = {"Run `systemctl status nvidia-fabricmanager`. Its version must equal the driver's.",
             "Read its log: `gpuward logs /var/log/fabricmanager.log`.",
             "Restart it once no job runs, or reboot."}},
  {.rule = Rule::FabricManager, .id = "gpu.fabric_manager", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "Fabric Manager is not running",
   .meaning = "The node's GPUs are joined by NVSwitches, and no nv-fabricmanager process runs. New CUDA programs fail "
              "with error 802, even though NVML may still show the GPUs as registered.",
   .steps = {"Run `systemctl status nvidia-fabricmanager`, or on Kubernetes read the driver pod's log. Its version "
             "must equal the driver's.",
             "Read its log: `gpuward logs /var/log/fabricmanager.log`.",
             "Start it again once no job runs, or reboot."}},
  {.rule = Rule::Leftover, .id = "gpu.leftover", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A finished job left processes or memory on a GPU",
   .meaning = "Processes or memory remain on a GPU after its job ended, so the next job may run out of memory. gpuward "
              "does not kill them. List this rule in rules.critical to drain for it.",
   .steps = {"Find the owner with `ps -o user,stat,cmd -p PID` and end the process. One in state D needs a reboot.",
             "If memory is held with no process, look with `fuser -v /dev/nvidia*`, or reset the GPU.",
             "ProctrackType=proctrack/cgroup in slurm.conf stops processes from escaping their job."}},
  {.rule = Rule::Diagnostic, .id = "gpu.diagnostic", .severity = Critical, .action = ResetGpu,
   .certainty = Judged, .lifetime = Event,
   .title = "A DCGM diagnostic failed",
   .meaning = "A `dcgmi diag` failure is critical if DCGM rates it as needing isolation or a reset. Other failures, "
              "and a graphics process such as Xorg, are warnings. A failed hardware test still keeps a repaired node "
              "out of service.",
   .steps = {"For a configuration warning, change the setting that it names.",
             kResetStep,
             "Confirm the repair on the drained node with `gpuward check --profile deep`."}},
  {.rule = Rule::GpuInit, .id = "gpu.init_failed", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Event,
   .title = "The driver could not initialise a GPU",
   .meaning = "The driver logged that it could not start a GPU or its GSP firmware. It is critical in a saved log. "
              "On a live node it is a warning, because a later attempt may succeed, and gpu.count or gpu.driver "
              "drains the node if the GPU stays missing.",
   .steps = {"Run `nvidia-smi -L`. If the GPU is listed, a later attempt succeeded; persistence mode avoids repeated "
             "starts.",
             "Save `nvidia-bug-report.sh`, and power-cycle the node.",
             "For an invalid BAR, turn on Above 4G Decoding in the BIOS. If another driver owns the GPU, `lspci -k "
             "-d 10de:` names it.",
             "If it fails again, reseat the GPU and open a vendor case."}},
  {.rule = Rule::ResetRequired, .id = "gpu.reset_required", .severity = Critical, .action = ResetGpu,
   .certainty = Judged, .lifetime = Event, .effects = {.stops_work = true},
   .title = "Driver calls fail because a GPU needs a reset",
   .meaning = "The driver logged NV_ERR_RESET_REQUIRED or NV_ERR_GPU_IS_LOST, which name no GPU. On a live node it "
              "becomes a warning once an Xid names the GPU, or after 10 minutes without such a line.",
   .steps = {"Find the GPU: `nvidia-smi -q` shows its recovery action, or errors in place of its readings.",
             "Save `nvidia-bug-report.sh`.",
             kResetStep}},
  {.rule = Rule::NvlinkDiscovery, .id = "gpu.nvlink_discovery", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "The driver could not discover the NVLinks",
   .meaning = "The driver could not read which of a GPU's links are connected, so CUDA programs may hang as they "
              "start. gpu.nvlink_down or gpu.fabric drains the node if the links are down.",
   .steps = {"Run `nvidia-smi nvlink -s` and `gpuward check gpu`, and look for an Xid just before it.",
             "If the message repeats, reboot the node once no job runs."}},
  {.rule = Rule::VersionMismatch, .id = "gpu.version_mismatch", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "A program's NVIDIA library does not match the kernel module",
   .meaning = "The driver refused a library or a module of another version. A container that brings its own libcuda "
              "causes this on a healthy node, so it is a warning. gpu.driver drains the node if the node's own "
              "library does not match.",
   .steps = {"Run `nvidia-smi` on the node. If it fails too, the driver was upgraded while the old module stayed "
             "loaded: reboot.",
             "Otherwise remove the driver's libraries from the job's image or its LD_LIBRARY_PATH."}},
  {.rule = Rule::AmdGpu, .id = "gpu.amd_fault", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The amdgpu driver logged a fault",
   .meaning = "An uncorrectable error, a failed reset or start, a thermal shutdown or a lost GPU is critical. On a "
              "live node it closes when the driver logs a successful reset. A page fault is the program's own error, "
              "and is a warning, as are a hung queue and corrected errors.",
   .steps = {"For a page fault, tell the job's owner. Suspect the GPU only if different programs fail on it.",
             "Otherwise save `amd-smi metric --ecc-blocks` and `amd-smi bad-pages`, and reboot the node.",
             "If it returns after a power cycle, open a vendor case."}},
  {.rule = Rule::PcieError, .id = "host.pcie_error", .severity = Critical, .action = Reboot,
   .certainty = Definite, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The kernel logged a PCIe (AER) error",
   .meaning = "A fatal error is critical and an uncorrected non-fatal one is a warning. Corrected errors do no harm, "
              "and are a warning only when the firmware reports them (APEI).",
   .steps = {"Find the device behind the address with `lspci -tv`.",
             "Reboot. If it returns, reseat the card and its riser."}},
  {.rule = Rule::MachineCheck, .id = "host.machine_check", .severity = Critical, .action = Inspect,
   .certainty = Definite, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The CPU or main memory reported a hardware error",
   .meaning = "The kernel logged a machine check (MCE) or an EDAC memory error. An uncorrected error is critical and a "
              "corrected one is a warning. The finding names the DIMM if the log does.",
   .steps = {"Find the part with `ras-mc-ctl --summary` or `ipmitool sel list`.",
             "After an uncorrected error, replace the DIMM or CPU and reboot. For corrected ones, watch the rate."}},
  {.rule = Rule::NvmeError, .id = "host.nvme_error", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "An NVMe drive had an I/O error or a timeout",
   .meaning = "An I/O error or a removed controller is critical. A timeout or a controller reset is a warning.",
   .steps = {"Run `nvme smart-log /dev/DEVICE`. For a network drive, check its target.",
             "Replace a drive that has media errors, check the file system, and reboot."}},
  {.rule = Rule::OomKill, .id = "host.oom_kill", .severity = Warn, .action = RestartJob,
   .certainty = Judged, .lifetime = Event,
   .title = "The kernel killed a process for lack of memory (OOM kill)",
   .meaning = "If the kill was in a memory cgroup, the job exceeded its own limit. Otherwise the whole node ran out of "
              "memory.",
   .steps = {"For a cgroup kill, tell the job's owner to ask for more memory.",
             "For a node-wide kill, set ConstrainRAMSpace in cgroup.conf and MemSpecLimit in slurm.conf."}},
  {.rule = Rule::HungTask, .id = "host.hung_task", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event, .effects = {.blocks_io = true},
   .title = "A task was blocked in the kernel for minutes",
   .meaning = "A thread stayed in uninterruptible sleep (state D) for longer than kernel.hung_task_timeout_secs. The "
              "finding says what it waited in, if its stack shows a network file system, FUSE or the GPU driver. A "
              "job's own heavy I/O can cause it, so it is a warning.",
   .steps = {"Run `cat /proc/PID/stack` to see whether it still waits, and for what.",
             "If it waits in a network file system and other nodes report the same, check the file servers. For "
             "GPFS, run `mmdiag --waiters`.",
             "If it never wakes, only a reboot ends it."}},
  {.rule = Rule::Lockup, .id = "host.lockup", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "A CPU was stuck in the kernel",
   .meaning = "The kernel logged a soft lockup, an RCU stall or a hard lockup. A job's memory pressure or a busy "
              "hypervisor can cause the first two. A hard lockup is critical in a saved log.",
   .steps = {"Read the call trace after the message in `journalctl -k`: its top frames name the driver or the "
             "subsystem.",
             "If it repeats, drain and reboot the node. The same trace on many nodes points at a kernel or driver "
             "bug."}},
  {.rule = Rule::NetworkFileSystem, .id = "host.network_fs", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event, .effects = {.blocks_io = true},
   .title = "A network file system stopped responding or evicted this node",
   .meaning = "An NFS, Lustre or GPFS client lost its server, so I/O waits or fails. A server's outage hits every "
              "node at once, so this is a warning. On a live node it closes when the kernel logs that the server is "
              "back; an eviction or lost locks stay, because I/O has failed.",
   .steps = {"If many nodes report it, check the server or the target that the finding names.",
             "If only this node does, check its storage network with `gpuward check fabric`, then `nfsstat -rc`, "
             "`lfs check servers` or `mmhealth node show`.",
             "After an eviction or lost locks, check the files that jobs were writing, such as checkpoints."}},
  {.rule = Rule::LocalFileSystem, .id = "host.local_fs", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Event, .effects = {.blocks_io = true},
   .title = "A local file system had errors, or turned read-only",
   .meaning = "ext4, XFS or Btrfs stopped writing after an error, or a RAID array failed. That is critical in a "
              "saved log. On a live node it is a warning, because the device may be one job's volume: list the "
              "node's own file systems in storage.mounts to drain for them. Loop and NBD devices are ignored.",
   .steps = {"Find the mount with `lsblk`, and the disk's own errors in `journalctl -k` and `smartctl -x`.",
             "Replace a failing disk. Then unmount the file system, check it with `fsck` or `xfs_repair`, and mount "
             "it again."}},
  {.rule = Rule::KernelCrash, .id = "host.kernel_crash", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The kernel panicked or had an oops",
   .meaning = "A panic stops the node. An oops kills one task, and can leave locks held. Both are critical in a "
              "saved log. On a live node an oops is a warning, because one program can trigger the same bug on every "
              "node.",
   .steps = {"Save the call trace, and any dump in /var/crash. The finding names the module that crashed, if the log "
             "does.",
             "After an oops, reboot the node once no job runs.",
             "The same trace on many nodes is a bug in that kernel or module. Different traces on one node point at "
             "its memory or CPUs."}},
  {.rule = Rule::PreviousPanic, .id = "host.previous_panic", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "The kernel panicked before this boot",
   .meaning = "pstore holds the record of a panic from the last 7 days. It is reported once, with the time of the "
              "panic. gpuward never deletes the record.",
   .steps = {"Give the record that the finding names to `gpuward logs`, to see what came before the panic.",
             "Look for a hardware error at that time in `ipmitool sel elist`.",
             "Move old records out of /sys/fs/pstore, or enable systemd-pstore: a full store cannot record the next "
             "panic."}},
  {.rule = Rule::CpuCount, .id = "host.cpu_count", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "CPUs are missing",
   .meaning = "Fewer logical CPUs are online than host.cpus.",
   .steps = {"Run `lscpu`. Half the count usually means that SMT was switched off.",
             "Look in the BMC event log for a disabled socket."}},
  {.rule = Rule::HostMemory, .id = "host.memory", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "Main memory is missing or used up",
   .meaning = "Less memory than host.memory_gib is critical. Under 1% available is a warning.",
   .steps = {"For missing memory, find the disabled DIMM with `dmidecode -t memory` and replace it.",
             "For used-up memory, look at `ps aux --sort=-rss` and at files left in /dev/shm."}},
  {.rule = Rule::DiskSpace, .id = "host.disk_space", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A file system is nearly full",
   .meaning = "Disk space or inode use exceeded storage.warn_ratio or storage.critical_ratio. A drain lifts once use "
              "is below the warning level.",
   .steps = {"Find the cause with `du -xh --max-depth=2 PATH | sort -h` and `df -i PATH`.",
             "Look for deleted files that are still open: `lsof +L1`."}},
  {.rule = Rule::Mount, .id = "host.mount", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A mount is missing, read-only, stale or hung",
   .meaning = "A path in storage.mounts is not mounted, has turned read-only, or has not responded for two minutes.",
   .steps = {"If many nodes report it, check the file server first.",
             "Mount it again. A local disk that turned read-only had errors: read `journalctl -k`."}},
  {.rule = Rule::PortDown, .id = "fabric.port_down", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true, .stops_work = true},
   .title = "An RDMA port is down",
   .meaning = "An InfiniBand or RoCE port is missing or not active. The expected ports are those in fabric.ports or, "
              "if that is not set, those that have been active on this node.",
   .steps = {"Run `ibstat DEVICE`. Polling or Disabled points at the cable, optic or switch port. INIT points at the "
             "subnet manager.",
             "If the device is missing, check `lspci` and `journalctl -k`, then power-cycle.",
             "If the port is no longer used, run `gpuward accept-hardware` on the node, or take it out of "
             "fabric.ports."}},
  {.rule = Rule::PortRate, .id = "fabric.port_rate", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true},
   .title = "An RDMA port runs below its expected rate",
   .meaning = "The link trained to fewer lanes or a lower speed than fabric.ports expects, which slows every "
              "collective through it.",
   .steps = {"Disable and enable the port on the switch.",
             "Clean and reseat both ends of the cable, then replace it."}},
  {.rule = Rule::LinkErrors, .id = "fabric.link_errors", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Intermittent, .effects = {.slows_transfers = true},
   .title = "An RDMA link is flapping or has physical errors",
   .meaning = "A physical error counter rose past its limit: the link went down, retrained often, or had symbol or "
              "integrity errors. One or two link flaps in an hour are a warning, as are the errors that come with "
              "them. Three are critical.",
   .steps = {"If many nodes report it at once, look for a switch restart.",
             "Read the signal quality with `mlxlink -d DEVICE -c -e`.",
             "Clean and reseat the cable or optic, then replace it. Resume the node by hand, or reboot it."}},
  {.rule = Rule::NicFault, .id = "fabric.nic_fault", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Event, .effects = {.stops_work = true},
   .title = "The mlx5 driver logged a fault of a NIC or its cable",
   .meaning = "A NIC that the driver could not recover is critical. A firmware failure is critical in a saved log, "
              "and a warning on a live node while the driver tries to recover. Both close there when the NIC starts "
              "again. Heat, too little slot power and a cable module's errors are warnings. An unplugged cable is "
              "not a fault.",
   .steps = {"For heat, read `mget_temp -d DEVICE`, and check the fans and the airflow.",
             "For a cable, run `mlxlink -d DEVICE -m`, then reseat or replace it. For power, check the slot and the "
             "card's power cable.",
             "For a firmware failure, save `devlink health dump show pci/ADDRESS reporter fw_fatal`, and power-cycle "
             "the node. If it returns, update the firmware or replace the card."}},
  {.rule = Rule::PacketErrors, .id = "fabric.packet_errors", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "An RDMA port is losing packets",
   .meaning = "Discards, sequence errors or timeouts are rising. The cause is often elsewhere in the fabric or in the "
              "job, so this does not drain the node.",
   .steps = {"See whether the peers of the job report it too.",
             "Check the switch port for discards and, on RoCE, that PFC and ECN agree at both ends."}},
  {.rule = Rule::CounterSaturated, .id = "fabric.counter_saturated", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "An error counter is saturated at its maximum",
   .meaning = "InfiniBand error counters stop at their maximum value, so new errors of this kind cannot be seen.",
   .steps = {"Note the values, then clear them with `perfquery -R -C DEVICE -P PORT`.",
             "If one fills up again, treat it as fabric.link_errors."}},
  {.rule = Rule::Paused, .id = "fabric.paused", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A port spends much of its time paused by flow control (PFC)",
   .meaning = "Received pause frames mean that the network is congested and this port is a victim. Sent pause frames "
              "mean that this host is a slow receiver. Neither drains the node.",
   .steps = {"If they are received, look for a fabric.pause_storm on another node, or for a congested switch port on "
             "the hub's fabric page.",
             "If they are sent, look at the NIC's PCIe link and at ACS with `gpuward fabric topology`.",
             "Without ECN, only PFC controls congestion. Check it with `gpuward fabric verify`."}},
  {.rule = Rule::PauseStorm, .id = "fabric.pause_storm", .severity = Critical, .action = Reboot,
   .certainty = Judged, .lifetime = Intermittent, .effects = {.slows_transfers = true, .stops_work = true},
   .title = "A NIC is the source of a PFC pause storm",
   .meaning = "The NIC sends pause frames nearly all the time while it receives no data, or its pause storm prevention "
              "has triggered. The pauses spread, and stall other nodes' jobs.",
   .steps = {"Shut down its switch port, or turn on the switch's PFC watchdog: a drain does not stop the pauses.",
             "Look in `journalctl -k` for PCIe or firmware errors of the NIC, then power-cycle the node.",
             "The nodes with fabric.paused are its victims, and need no repair."}},
  {.rule = Rule::PauseDeadlock, .id = "fabric.pause_deadlock", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "The fabric may be in a PFC deadlock",
   .meaning = "Ports of several nodes are paused and idle, no NIC is the source, and a switch's PFC watchdog has "
              "fired. The hub raises it, and it does not drain any node.",
   .steps = {"Look for a routing loop or flooding on a lossless priority, at the switch ports that the finding names.",
             "A host with no agent may be the source of a storm: see what is cabled to those ports."}},
  {.rule = Rule::QosMismatch, .id = "fabric.qos_mismatch", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A RoCE NIC's QoS settings do not match its switch port's",
   .meaning = "One of the rules R1 to R12 is broken: PFC, ECN, trust, MTU, the GID or the cabling. Only `gpuward "
              "fabric verify` reports it as critical. As a health check it is a warning, because the switch is as "
              "often at fault.",
   .steps = {"Run `gpuward fabric verify` on the node, or with --fleet, to see both ends side by side and the setting "
             "to change.",
             "If the difference is intended, set fabric.intent or fabric.skip_rules."}},
  {.rule = Rule::SwitchDrops, .id = "fabric.switch_drops", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A switch drops packets on their way to a NIC",
   .meaning = "The switch reported the drops through sFlow, or its discard counter for that port is rising. The hub "
              "raises it, and it does not drain any node.",
   .steps = {"Run `gpuward fabric drops` for the reasons, flows and jobs.",
             "Buffer overflows on a lossless fabric mean that the traffic is not in a lossless priority: run `gpuward "
             "fabric verify --fleet`."}},
  {.rule = Rule::RdmaError, .id = "fabric.rdma_error", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "NCCL logged an RDMA error",
   .meaning = "A transfer or a verbs call failed. Only `gpuward logs` reports it, because a user can write anything in "
              "a job's log. The host that logs it is often the victim.",
   .steps = {"Give `gpuward logs` the logs of all the ranks at once, to see whether they name one peer.",
             "Check what the finding's look_at field names. `gpuward --hub URL logs` names the node behind a peer's "
             "address."}},
  {.rule = Rule::CommonPeer, .id = "fabric.common_peer", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Event,
   .title = "Many ranks' RDMA errors name one peer",
   .meaning = "Ranks on several hosts failed to communicate with the same address, so the fault is probably there.",
   .steps = {"Read that peer's own log: a process that died first makes all its peers fail.",
             "Run `gpuward why --node NODE` for its links and GPUs."}},
  {.rule = Rule::NicPcieLink, .id = "fabric.nic_pcie_link", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition, .effects = {.slows_transfers = true},
   .title = "A NIC's PCIe link is degraded",
   .meaning = "A link between a GPU's NIC and the CPU has fewer lanes or a lower speed than both of its ends support, "
              "which caps the NIC's bandwidth.",
   .steps = {"Confirm it with `lspci -vv -s DEVICE`: LnkSta against LnkCap.",
             "Power-cycle the node; if the link stays degraded, reseat the card or its riser."}},
  {.rule = Rule::Acs, .id = "fabric.acs", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "ACS is on between a GPU and its NIC",
   .meaning = "The bridge sends their traffic up through the CPU, which slows GPUDirect RDMA or breaks it with "
              "IBV_WC_LOC_PROT_ERR. Virtual machines need ACS (PCIe Access Control Services), so they are not checked.",
   .steps = {"Turn off ACS or I/O virtualisation in the BIOS settings.",
             "Until the next boot: `setpci -s BRIDGE ECAP_ACS+0x6.w=0000`."}},
  {.rule = Rule::NoNearNic, .id = "fabric.no_near_nic", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A GPU has no active NIC near it",
   .meaning = "Three quarters or more of the node's GPUs share a PCIe switch with an active NIC, and this one does "
              "not, so its traffic goes through the CPU.",
   .steps = {"See which NIC is down or missing with `gpuward fabric topology` and `ibstat`.",
             "Reseat or replace that NIC or its cable, then run `gpuward check topology`."}},
  {.rule = Rule::PeerMemory, .id = "fabric.peer_memory", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "GPUDirect RDMA is unavailable",
   .meaning = "GPUDirect RDMA needs nvidia_peermem or the open driver's DMA-BUF, and the node has neither, so NCCL "
              "copies through main memory.",
   .steps = {"Run `modprobe nvidia_peermem`, and load it at boot; or install the open driver.",
             "Confirm with `gpuward fabric topology`, and look for GDRDMA in a job's log under NCCL_DEBUG=INFO."}},
  {.rule = Rule::Optics, .id = "fabric.optics", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A NIC's optical module is outside its limits, or unlike its peers",
   .meaning = "Its light, temperature or bit error rate has left the module's own limits, or is far from that of "
              "the node's other modules of the same part number. The link may still work.",
   .steps = {"Read the module with `mlxlink -d DEVICE -m -c`, or `ethtool -m INTERFACE`.",
             "If it receives too little light, clean both ends of the fibre, and then replace the fibre or the far"
             " module. If it sends too little or is hot, replace it."}},
  {.rule = Rule::SubnetManager, .id = "fabric.subnet_manager", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "The InfiniBand subnet has no manager, two masters, or one that keeps changing",
   .meaning = "Running jobs go on without a manager, but no link comes up, and no route avoids a link that fails. "
              "`gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Run `sminfo` and `saquery -s`, and read opensm's or UFM's log on the machines that the finding "
             "names.",
             "Start one manager, with a standby of lower priority. Two masters usually have different `sm_key`s."}},
  {.rule = Rule::SwitchLost, .id = "fabric.switch_lost", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand switch is gone, or does not answer",
   .meaning = "An earlier scan reached the switch. If its links are still up, it may be forwarding traffic. "
              "`gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Check the switch's power, fans and console.",
             "If it was removed on purpose, run `gpuward fabric scan --accept`, with `--fleet` for the hub's "
             "scans."}},
  {.rule = Rule::LinkDown, .id = "fabric.link_down", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand link is down",
   .meaning = "An earlier scan saw the link, or the other leaves have one at that port. Routes move to the "
              "remaining links, which then carry more. `gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Look at both ends with `iblinkinfo`, and reseat or replace the cable.",
             "If it was removed on purpose, run `gpuward fabric scan --accept`, with `--fleet` for the hub's "
             "scans."}},
  {.rule = Rule::LinkDegraded, .id = "fabric.link_degraded", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand link is narrow or slow",
   .meaning = "It has fewer lanes or a lower speed than it had, or than its peers have. It slows every job whose "
              "routes cross it. `gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Disable the switch port with `ibportstate LID PORT disable`, so that routes avoid it.",
             "Reseat or replace the cable, and enable the port."}},
  {.rule = Rule::LinkFlapping, .id = "fabric.link_flapping", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand link dropped and came back",
   .meaning = "Each drop can end the jobs whose routes cross it. The restart of a switch or a host does not count. "
              "`gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Disable the switch port with `ibportstate LID PORT disable`, so that routes avoid it.",
             "Replace the cable or its modules, and enable the port."}},
  {.rule = Rule::CableErrors, .id = "fabric.cable_errors", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand port receives damaged data",
   .meaning = "An error counter rose by more than its limit. The finding is unknown if only a total is known, or "
              "the counter has stopped at its maximum. `gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Scan again, to see whether the counter still rises. Reset one that has stopped with `perfquery -R "
             "LID PORT`.",
             "Clean, reseat or replace the cable. Disable the switch port meanwhile, with `ibportstate LID PORT "
             "disable`."}},
  {.rule = Rule::Congestion, .id = "fabric.congestion", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "An InfiniBand port is congested",
   .meaning = "It discards packets, or waits to send far longer than the other busy ports. The cause is beyond the "
              "port. `gpuward fabric scan` raises it, and it drains no node.",
   .steps = {"Look for a narrow, slow or missing link beyond it, or a NIC that receives slowly.",
             "If there is none, many senders share the link: look at the routing, and at where the jobs are "
             "placed."}},
  {.rule = Rule::WrongRail, .id = "fabric.wrong_rail", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A NIC is cabled to another rail than its peers",
   .meaning = "Its traffic crosses the spines where its peers' stays on one leaf. `gpuward fabric scan` raises it, "
              "and it drains no node.",
   .steps = {"List the node's switch ports with `gpuward fabric scan --ports`.",
             "Drain the node, and move the cable to the leaf that the finding names."}},
  {.rule = Rule::PartitionKeys, .id = "fabric.partition_keys", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A NIC's partition keys differ from its peers'",
   .meaning = "It cannot reach them in the partitions that it lacks. This often follows a replaced NIC. `gpuward "
              "fabric scan` raises it, and it drains no node.",
   .steps = {"Compare `/sys/class/infiniband/DEVICE/ports/1/pkeys` with a peer's.",
             "Add the port's GUID to the subnet manager's `partitions.conf`, or to UFM."}},
  {.rule = Rule::PciDevice, .id = "node.pci", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A PCI device is missing or has a degraded link",
   .meaning = "The manifest lists a device that the bus lacks, or whose link has another width or speed. For a GPU the "
              "maximum speed is checked, because an idle GPU lowers its link speed.",
   .steps = {"Look at the slot that the finding names with `lspci -vv -s ADDRESS`.",
             "Power-cycle the node; then reseat the card and its riser. If the hardware was changed on purpose, write "
             "the manifest again with `gpuward init --manifest`."}},
  {.rule = Rule::InfinibandCard, .id = "node.infiniband", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "An InfiniBand adapter is missing, down or misconfigured",
   .meaning = "A card is missing, misnamed, down, slow or on other firmware than the manifest says, or a count of "
              "adapters, interfaces or errors is wrong. A firmware mismatch, and a port that waits for a subnet "
              "manager, are warnings.",
   .steps = {"Look at the port with `ibstat` and `mlxlink -d DEVICE`.",
             "For a port in INIT, check that a subnet manager runs. For one that is down or slow, reseat or change the "
             "cable. `perfquery -R` clears the counters afterwards."}},
  {.rule = Rule::EthernetLink, .id = "node.ethernet", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "An Ethernet interface is missing, down or misconfigured",
   .meaning = "The interface is missing or down, lacks a flag, or has an address that differs from its ifcfg file. An "
              "MTU or speed mismatch, and carrier losses, are warnings.",
   .steps = {"Look at it with `ip link show NAME` and `ethtool NAME`.",
             "After a card was swapped, put its new address in the ifcfg file. Otherwise check the cable and the "
             "switch port."}},
  {.rule = Rule::Disk, .id = "node.disk", .severity = Critical, .action = Replace,
   .certainty = Judged, .lifetime = Condition,
   .title = "An NVMe disk is failing or missing",
   .meaning = "The disk has no SMART health log, is too small, is worn out, has no spare blocks, or raises a critical "
              "warning. Wear over 80%, media errors and high temperature are warnings.",
   .steps = {"Save its SMART data: `smartctl -x /dev/NAME`.",
             "Copy off what is needed, and replace the disk in the slot that the finding names."}},
  {.rule = Rule::BmcEvent, .id = "bmc.event", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "The BMC logged a critical event",
   .meaning = "The IPMI system event log (SEL) shows lost AC power, an uncorrectable or fatal bus error, a throttled "
              "processor or a corrupt BIOS, and the event has not been deasserted. gpuward never clears the log.",
   .steps = {"Save the log: `ipmitool sel elist >sel.txt`.",
             "Repair the part that it names, then run `ipmitool sel clear`."}},
  {.rule = Rule::BmcSensor, .id = "bmc.sensor", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A fan or a power supply has failed",
   .meaning = "Its IPMI sensor reports a state other than OK. A loss of redundancy is a warning.",
   .steps = {"List all sensors with `ipmi-sensors`.",
             "Check the supply's cord and its PDU; replace the fan or the supply."}},
  {.rule = Rule::HostProcess, .id = "host.process", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A process is stuck, a zombie or not running",
   .meaning = "A thread has been in uninterruptible sleep (state D) for too long, or a required program is not "
              "running. Old zombies are a warning.",
   .steps = {"For a stuck thread, `cat /proc/PID/stack` shows what it waits for: usually a mount or the GPU driver. If "
             "that does not recover, reboot.",
             "For a zombie, restart its parent. For a missing program, start it and read its log."}},
  {.rule = Rule::HostFile, .id = "host.file", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A file is missing or forbidden, or a volume is too small",
   .meaning = "A file or a directory is missing, a forbidden file is there, or a file system is too small.",
   .steps = {"If the path is on a mount, check that it is mounted.",
             "Run the site's configuration management again. A small volume may have lost a member disk."}},
  {.rule = Rule::CpuSetting, .id = "host.cpu_setting", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "The CPUs are slow or misconfigured",
   .meaning = "Their frequency is under the site's limit, or their governor or clock source is not the one expected.",
   .steps = {"Look with `cpupower frequency-info`, and in the BMC's log for a power or thermal limit.",
             "Set the governor again. If the kernel marked the tsc clock source unstable, only a reboot restores it."}},
  {.rule = Rule::MemoryLayout, .id = "host.memory_layout", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "DIMMs are missing, or memory is fragmented",
   .meaning = "The DIMMs that the firmware lists differ from those expected, or a NUMA node has almost no large free "
              "blocks.",
   .steps = {"For DIMMs, find the empty slot with `dmidecode -t 17`, and reseat or replace the module.",
             "For fragmentation, write 3 to /proc/sys/vm/drop_caches and 1 to /proc/sys/vm/compact_memory."}},
  {.rule = Rule::Software, .id = "host.software", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A kernel module, service or package check failed",
   .meaning = "A kernel module is not loaded, a systemd unit is not active, a package has the wrong version, or the "
              "repositories do not respond. A missing package, and a service that started recently, are warnings.",
   .steps = {"Find the cause with `journalctl -b -u UNIT` or `modprobe -v MODULE`.",
             "Run the site's configuration management again."}},
  {.rule = Rule::Scheduler, .id = "slurm.health", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A Slurm health check failed",
   .meaning = "Too few controllers respond, or too many nodes are out of service. Every node would report these at "
              "once, so configure those checks only on a head node. It is a warning if Slurm has this node out of "
              "service.",
   .steps = {"Run `scontrol ping` and `sinfo -R`.",
             "Read slurmctld's log on the controller that is down."}},
  {.rule = Rule::HostAccess, .id = "host.access", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A login or permission check failed",
   .meaning = "A password has the wrong status, a user has no permission for a path, SSH fails, or a host does not "
              "offer the keys that FreeIPA has for it.",
   .steps = {"Try it by hand as that user, and check that sssd or your directory service client runs.",
             "Fix the permission, or enrol the host's keys again."}},
  {.rule = Rule::GpuLimit, .id = "gpu.site_limit", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A GPU is outside one of the site's own limits",
   .meaning = "Its application clocks, VBIOS, temperature, memory errors or NVLinks are not within [gpu_limits] or "
              "[nvlink]. These limits apply to totals and single readings, whereas the gpu check uses increases and "
              "durations.",
   .steps = {"Look with `nvidia-smi -q -i INDEX` and `nvidia-smi nvlink -e`.",
             "Set clocks with `nvidia-smi -ac`. A GPU reset clears the error counts."}},
  {.rule = Rule::WrongResult, .id = "gpu.wrong_result", .severity = Critical, .action = Replace,
   .certainty = Judged, .lifetime = Event,
   .title = "A GPU gave a wrong result (silent data corruption)",
   .meaning = "gpuward-probe read back different data than it wrote, or a matrix product differed from its known exact "
              "result. Jobs on this GPU may have produced wrong results with no error. A later pass does not clear the "
              "GPU.",
   .steps = {"Tell the owners of its recent jobs.",
             "Run `dcgmi diag -r 4` and `nvidia-bug-report.sh` for the vendor, and replace the GPU."}},
  {.rule = Rule::SlowGpu, .id = "gpu.slow", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "A GPU is slower than its peers",
   .meaning = "Its compute throughput, memory bandwidth or host copy bandwidth is under 85% of the median of the "
              "node's other GPUs of that model.",
   .steps = {"For compute, compare clocks, power limits and temperatures in `nvidia-smi -q`.",
             "For copies, see `gpuward fabric topology` for a narrow link. GPUs on the far CPU socket can be somewhat "
             "slower by design."}},
  {.rule = Rule::NcclBandwidth, .id = "gpu.nccl_bandwidth", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "nccl-tests failed or was slow",
   .meaning = "Its mean bus bandwidth is under the site's limit, or it started and then failed, hung or gave wrong "
              "values.",
   .steps = {"Run `gpuward check gpu fabric topology` for a link that is down or narrow.",
             "Run the test by hand with NCCL_DEBUG=INFO, to see which transport it chose."}},
  {.rule = Rule::SiteCheck, .id = "site.check", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Condition,
   .title = "One of the site's own checks failed",
   .meaning = "A [[site_check]] command exited 1 (warn) or 2 (critical). The finding holds the first line of its "
              "output.",
   .steps = {"Run it alone: `gpuward check NAME`.",
             "Follow the site's own notes. A drain lifts at the first periodic hook in which the check passes."}},
  {.rule = Rule::RackCooling, .id = "rack.cooling", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "The nodes of a rack are heating up together",
   .meaning = "The hub raises this instead of the GPUs' own thermal findings, and does not let those nodes drain for "
              "heat. It is critical once GPUs there overheat.",
   .steps = {"`gpuward fleet cooling` shows each node's inlet temperature and fan speed.",
             "Check the rack's cooling unit, doors, blanking panels and coolant flow before any node.",
             "If the repair will take time, use `gpuward fleet hold` on some of the rack's nodes to reduce the load."}},
  {.rule = Rule::NodeDown, .id = "node.down", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "The scheduler has marked a node down",
   .meaning = "The node stopped responding or rebooted unexpectedly, and the scheduler has marked it down. Its jobs "
              "have ended.",
   .steps = {"`gpuward why --node NODE` shows what its agent last reported.",
             "Check its power, its console and the BMC's event log.",
             "Once it is up, give the previous boot's log to gpuward: `journalctl -k -b -1 | gpuward logs`."}},
  {.rule = Rule::NodeSilent, .id = "node.silent", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A node that is in service has stopped reporting",
   .meaning = "Its agent has not reached the hub for `hub.silent_s`, so the hub would not learn of a fault there.",
   .steps = {"Check that the node is up, and run `systemctl status gpuward-agent` on it.",
             "If the agent runs, `journalctl -u gpuward-agent` says why it cannot reach the hub."}},
  {.rule = Rule::ClockSkew, .id = "node.clock_skew", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A node's clock is wrong",
   .meaning = "The clock skew between the node and the cluster is more than 5 s. gpuward corrects the times of the "
              "node's samples and findings, but its own logs have the wrong times, and MUNGE refuses a clock that is "
              "minutes off.",
   .steps = {"Run `timedatectl` and `chronyc tracking` on the node, and repair its time service.",
             "If many nodes have this at once, check their time server and the Slurm controller's own clock."}},
  {.rule = Rule::RolloutStopped, .id = "fleet.rollout_stopped", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A rollout has stopped",
   .meaning = "A node failed its update or the checks after it. It stays out of service, and no further node is "
              "started.",
   .steps = {"`gpuward fleet rollout`, with no nodes, shows the node and its error.",
             "Repair the node and run `gpuward fleet rollout --resume`, or end the rollout with `--abort`."}},
  {.rule = Rule::HubProblem, .id = "hub.problem", .severity = Critical, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "The hub itself is unhealthy",
   .meaning = "Its disk is nearly full, its clock is wrong, or one of its tasks or sinks has been failing for "
              "`hub.silent_s`.",
   .steps = {"`gpuward status` lists each problem with its cause.",
             "`journalctl -u gpuward-hub` says when it began."}},
  {.rule = Rule::JobIdleGpu, .id = "job.idle_gpu", .severity = Warn, .action = None,
   .certainty = Judged, .lifetime = Job,
   .title = "A job holds a GPU that it does not use",
   .meaning = "Utilisation stayed under 5% for 10 minutes in a row. A gap in the samples does not count.",
   .steps = {"If the GPU was never used, ask for fewer, or check that each rank picks its own device.",
             "If it was idle at the start or the end, move that work into a CPU job.",
             "If it has been idle since some time, see whether the program died or waits for input while the job keeps "
             "running."}},
  {.rule = Rule::JobMemoryLeak, .id = "job.memory_leak", .severity = Warn, .action = None,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's GPU memory keeps growing",
   .meaning = "This suggests a memory leak: after a warm-up, the minimum memory in use rose steadily for 20 minutes or "
              "more. A caching allocator that levels off, or one large step, does not count. A leak inside a pool "
              "reserved up front cannot be seen.",
   .steps = {"Checkpoint before the time that the finding gives.",
             "In PyTorch, record `torch.cuda.memory._record_memory_history()` for some steps, and look for tensors "
             "that outlive one."}},
  {.rule = Rule::JobHang, .id = "job.hang", .severity = Critical, .action = RestartJob,
   .certainty = Judged, .lifetime = Job,
   .title = "A job seems to hang",
   .meaning = "With the NCCL plugin: a job.stall has a proven cause or has lasted why.hang_s. From telemetry alone: "
              "for 10 minutes a GPU was fully utilised at under 30% of its power limit, with no memory traffic, "
              "arithmetic or communication, as when a kernel waits for a peer. That is a warning if the job resumed, "
              "or if only utilisation and power were measured. gpuward never cancels the job.",
   .steps = {"Run `gpuward why JOB`, and check that the job's log has stopped too.",
             "Take a stack trace of each rank with `py-spy dump --pid PID`. Start with GPUs at 0% utilisation: their "
             "ranks are not in the collective.",
             "Look in `gpuward status` for a hardware finding on the job's nodes, then requeue the job."}},
  {.rule = Rule::JobThrottled, .id = "job.throttled", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's GPU was throttled",
   .meaning = "Heat, the power brake or a hardware slowdown held its clocks down for a minute or more in total. "
              "Running at the power cap is normal, and does not count.",
   .steps = {"Tell the operators which node and GPU it was.",
             "Operators: see `gpuward runbook gpu.thermal` and `gpuward runbook gpu.power_brake`."}},
  {.rule = Rule::JobImbalance, .id = "job.imbalance", .severity = Warn, .action = None,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's GPUs are unevenly loaded",
   .meaning = "The GPUs' mean SM activity was under 80% of the busiest GPU's. Utilisation is used where SM activity is "
              "not measured.",
   .steps = {"Compare the size of each rank's shard or pipeline stage.",
             "A rank that waits in a collective can look busy, so the GPU that stands out from the rest may be the "
             "slow one."}},
  {.rule = Rule::JobStall, .id = "job.stall", .severity = Warn, .action = None,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's ranks are waiting for one of them",
   .meaning = "No NCCL operation has progressed for longer than the job's usual pauses, and for at least why.stall_s. "
              "A checkpoint, an evaluation or a compilation looks the same, so the finding is withdrawn when the job "
              "resumes. It becomes job.hang on a dead process, a mismatch or an Xid, or after why.hang_s.",
   .steps = {"Run `gpuward why JOB` for the rank that the others wait for.",
             "If it does not resume, take that rank's stack trace with `py-spy dump --pid PID`."}},
  {.rule = Rule::JobStraggler, .id = "job.straggler", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "One rank slows a job down",
   .meaning = "The straggler consistently spends less time in NCCL operations than ranks with the same role, because "
              "they all wait for it. Its node is drained only if its own hardware shows a cause, and is otherwise "
              "counted as a suspect.",
   .steps = {"Run `gpuward why JOB` for the rank, its GPU and the cause.",
             "If the same rank is slow on other nodes, it has more work than the rest: logging, a larger shard, or a "
             "busy CPU.",
             "Operators: `gpuward why --node NODE` shows whether other jobs have had stragglers on that node."}},
  {.rule = Rule::JobSlowTransfer, .id = "job.slow_transfer", .severity = Warn, .action = Inspect,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's transfers are slow",
   .meaning = "A collective takes longer than the same one did before, or does elsewhere in the job, even for the last "
              "rank to arrive. The cause is a link, not a rank's work.",
   .steps = {"Run `gpuward why JOB` for the nodes that the slow communicators share.",
             "Operators: look at those nodes' NVLinks and RDMA ports, and at the switches between them."}},
  {.rule = Rule::JobFailed, .id = "job.failed", .severity = Critical, .action = None,
   .certainty = Judged, .lifetime = Job,
   .title = "A job's output shows that it failed",
   .meaning = "The finding names the first failure in the output, and not the errors that followed it on other ranks. "
              "A user can write anything in a job's output, so this never drains a node.",
   .steps = {"Run `gpuward why --from FILE` for the rank, the line of code, and whether resubmitting can help.",
             "If it blames the hardware or the network, run `gpuward why JOB` to see what the job's nodes reported."}},
  {.rule = Rule::RecordsLost, .id = "kernel.records_lost", .severity = Unknown, .action = None,
   .certainty = Judged, .lifetime = Event,
   .title = "Kernel log records were lost",
   .meaning = "Sequence numbers are missing, so a fault may have gone unseen. The ring buffer was overwritten between "
              "two reads, or a saved log was filtered.",
   .steps = {"Find what floods the log with `dmesg | tail`.",
             "Run the agent, which reads four times a second, or raise log_buf_len on the kernel command line."}},
  {.rule = Rule::Unknown, .id = "check.unknown", .severity = Unknown, .action = None,
   .certainty = Judged, .lifetime = Condition,
   .title = "A check could not run or finish",
   .meaning = "A file was unreadable, a tool was missing or a timeout expired. This is not a pass, and it never drains "
              "a node or fails a job.",
   .steps = {"Fix the cause that the finding names. Reading the kernel log needs root permission.",
             "If the check does not apply to this node, list it under skip in the profile."}},
};
// clang-format on

constexpr bool rules_in_enum_order() {
  for (size_t i = 0; i < std::size(kRules); ++i) {
    if (static_cast<size_t>(kRules[i].rule) != i) return false;
  }
  return kRules[std::size(kRules) - 1].rule == Rule::Unknown;
}
static_assert(rules_in_enum_order());

}  // namespace

std::span<const RuleInfo> all_rules() { return kRules; }

Strings all_rule_ids() {
  Strings ids;
  for (const auto& rule : kRules) ids.emplace_back(rule.id);
  return ids;
}

const RuleInfo& info(Rule rule) { return kRules[static_cast<size_t>(rule)]; }

Strings steps_of(const RuleInfo& rule) {
  Strings steps(rule.steps.begin(), rule.steps.end());
  std::erase(steps, "");
  return steps;
}

std::optional<Rule> find_rule(std::string_view id) {
  for (const auto& rule : kRules) {
    if (rule.id == id) return rule.rule;
  }
  return std::nullopt;
}

}  // namespace gpuward
