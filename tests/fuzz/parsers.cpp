// The parsers that need no harness of their own. GPUWARD_FUZZ_TARGET chooses one, whose first inputs go into ./corpus.
// Each must give an answer or an error for any bytes: no crash, exception, hang or undefined behaviour.

#include <sys/mman.h>
#include <unistd.h>

#include "analysis/alerts/silences.hpp"
#include "analysis/drain_policy/state.hpp"
#include "analysis/fabric_map/map.hpp"
#include "analysis/fleet_reports/chargeback.hpp"
#include "analysis/fleet_reports/diag_record.hpp"
#include "analysis/fleet_reports/reliability.hpp"
#include "analysis/fleet_reports/rollout_record.hpp"
#include "analysis/health/gpu/saved_readings.hpp"
#include "analysis/health/network/optics.hpp"
#include "analysis/infiniband/history.hpp"
#include "analysis/infiniband/routes.hpp"
#include "analysis/job_diagnosis/explanation/explain.hpp"
#include "analysis/job_diagnosis/explanation/runs.hpp"
#include "analysis/job_diagnosis/explanation/stack_history.hpp"
#include "analysis/job_diagnosis/explanation/text.hpp"
#include "analysis/job_diagnosis/job_log/first_failure.hpp"
#include "analysis/job_diagnosis/ranks/diagnosis.hpp"
#include "analysis/job_diagnosis/ranks/ras.hpp"
#include "analysis/job_diagnosis/stacks/analysis.hpp"
#include "apps/config/config.hpp"
#include "apps/gcm_compat/options.hpp"
#include "base/address.hpp"
#include "base/http/client.hpp"
#include "base/json.hpp"
#include "base/os/gzip.hpp"
#include "io/import/job_files.hpp"
#include "io/import/sacct/sacct.hpp"
#include "io/import/sacct/utilizations.hpp"
#include "io/import/telemetry/card.hpp"
#include "model/network/nic.hpp"
#include "model/network/priority_counters.hpp"
#include "protocol/batch.hpp"
#include "protocol/enrolment.hpp"
#include "protocol/hook_messages.hpp"
#include "protocol/inspection.hpp"
#include "protocol/ranks.hpp"
#include "protocol/scan_codec.hpp"
#include "protocol/series_codec.hpp"
#include "services/checks/gpus.hpp"
#include "services/checks/hardware.hpp"
#include "services/slurm_telemetry/sdiag.hpp"
#include "sources/gpu/nvidia/dcgm/diag.hpp"
#include "sources/gpu/nvidia/dcgm/dmon.hpp"
#include "sources/gpu/nvidia/dcgm/profiling.hpp"
#include "sources/gpu/nvidia/smi_text.hpp"
#include "sources/host/cgroup_use.hpp"
#include "sources/host/io.hpp"
#include "sources/host/storage.hpp"
#include "sources/host/system.hpp"
#include "sources/host/thermals.hpp"
#include "sources/job_log/scanner.hpp"
#include "sources/kernel_log/saved_log.hpp"
#include "sources/nccl/ras.hpp"
#include "sources/network/infiniband/saved_scans.hpp"
#include "sources/network/nic/ethtool.hpp"
#include "sources/network/nic/lldpctl.hpp"
#include "sources/network/nic/module_text.hpp"
#include "sources/network/nic/pci.hpp"
#include "sources/network/nic/qos_text.hpp"
#include "sources/network/nic/queue_pairs.hpp"
#include "sources/network/switches/reader.hpp"
#include "sources/scheduler/kubernetes/devices.hpp"
#include "sources/scheduler/kubernetes/pod_logs.hpp"
#include "sources/scheduler/kubernetes/pod_resources.hpp"
#include "sources/scheduler/slurm/admin_comment.hpp"
#include "sources/scheduler/slurm/cgroup.hpp"
#include "sources/scheduler/slurm/client.hpp"
#include "sources/scheduler/slurm/conf.hpp"
#include "sources/scheduler/slurm/hostlist.hpp"
#include "sources/scheduler/slurm/job_table.hpp"
#include "sources/scheduler/slurm/output_files.hpp"
#include "sources/scheduler/slurm/wrappers.hpp"
#include "sources/stacks/saved_dump.hpp"

namespace gpuward {
namespace {

using Text = const std::string&;

// The input is also in this file, for the readers that take a path.
const int kInput = memfd_create("input", 0);
const std::string kPath = fmt::format("/proc/self/fd/{}", kInput);

template <class... Results>
void drop(const Results&...) {}

struct Target {
  std::string_view name;
  void (*run)(Text);
  Strings seeds;
};

std::string an_inspection() {
  job_log::Scanner scanner;
  scanner.begin_file({});
  scanner.feed(
      "[rank1]: Traceback (most recent call last):\n[rank1]:   File \"a.py\", line 1, in f\n[rank1]: KeyError: 1\n");
  return protocol::encode_inspection({.stacks = {{{.rank = 0, .frames = {{"f", "a.py", 1}}}}},
                                      .ras = {{}},
                                      .output = protocol::JobOutput{.evidence = scanner.finish()}});
}

std::string a_run_report() {
  const auto answer = protocol::decode_inspection(an_inspection()).value();
  const why::Inspected inspected{why::OutputSummary{job_log::find_first_failure(answer.output->evidence)},
                                 why::summarise_sampling({0, answer.stacks.processes}, nullptr, {}, {})};
  return why::encode_run_report({{{.id = "x", .nodes = {"a"}, .last_step = SeenStep{}}, {}},
                                 why::RunEnding{.run_id = "x", .inspected = inspected}});
}

std::string a_block() {
  series::BlockBuilder builder;
  builder.set_times({1000, 2000, 3001});
  builder.values_of({"m", 0.1}, {{"gpu", "0"}}) = {1, NAN, 2.5};
  return series::decompress(series::encode(builder.take()), 1 << 20).value();
}

constexpr std::string_view kDiscovered =
    "Switch\t2 \"S-0000000000000002\"\t\t# \"s\" base port 0 lid 1 lmc 0\n"
    "[1]\t\"H-0000000000000004\"[1](5) \t\t# \"a mlx5_0\" lid 2 4xHDR\n\n"
    "Ca\t1 \"H-0000000000000004\"\t\t# \"a mlx5_0\"\n"
    "[1](5) \t\"S-0000000000000002\"[1]\t\t# lid 2 lmc 0 \"s\" lid 1 4xHDR\n";

std::string a_stored_scan() {
  infiniband::SavedScans saved;
  drop(saved.add(kDiscovered));
  return infiniband::encode_scan(std::move(saved).finish().at(0));
}

std::vector<Target> all_targets() {
  const Finding fault = finding(Rule::Xid, "0", "text").with("code", 48);
  const std::string report =
      protocol::encode_report({.findings = {fault}, .gpus = {{}}, .jobs = {{.id = "1"}}, .assignments = {{}}});
  return {
      {"fabric_scan",
       [](Text text) {
         infiniband::SavedScans saved;
         drop(saved.add(text));
         auto scans = std::move(saved).finish();
         if (auto stored = infiniband::decode_scan(text)) scans.push_back(std::move(*stored));
         for (size_t i = 0; i < scans.size(); ++i) {
           if (i > 0) infiniband::add_history(scans[i - 1], scans[i]);
           const infiniband::JudgedScan judged(scans[i], {}, {}, {});
           drop(report_of(judged, true), fabric::draw_map(&judged, {{}, {}, {}}),
                count_routes(judged.fabric, judged.faults, {"a", "b"}, {}, false));
         }
       },
       {std::string(kDiscovered), a_stored_scan(),
        "Errors for 0x2 \"s\"\n   GUID 0x2 port 1: [SymbolErrorCounter == 900] [LinkDownedCounter == 3]\n",
        "Switch: 0x2 s:\n  1 1[  ] ==( 4X 53.125 Gbps Active/  LinkUp)==> 2 1[  ] \"a mlx5_0\" ( )\n"}},
      {"optics",
       [](Text text) { drop(fabric::judge_optics(std::vector(4, fabric::parse_module("a", text)))); },
       {"Rx Power Current [dBm] : 0.8,-9 [-8..5]\nRaw Physical BER : 2E-9\nLaser output power : 1 mW / 0.00 dBm\n"}},
      {"kernel_log",
       [](Text text) {
         kernel_log::Digest digest;
         kernel_log::ScanTotals totals;
         drop(kernel_log::scan_saved_log(kPath, digest, totals, {[](auto) {}, [](auto) { return false; }}));
         if (const auto record = kernel_log::parse_record(text)) digest.add_message(record->message, {});
         drop(digest.findings(1.8e9));
       },
       {"4,1,900,-;NVRM: Xid (PCI:0000:19:00): 48, pid=1, name=python, DBE",
        "Jan  5 10:00:00 n1 kernel: [1.5] nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32\n",
        "[Mon Jan  5 10:00:00 2026] pcieport 0000:00:01.0: PCIe Bus Error: severity=Uncorrected (Fatal)\n",
        R"({"MESSAGE":"NVRM: Xid (PCI:0000:19:00): 79, off","_TRANSPORT":"kernel","__REALTIME_TIMESTAMP":"1"})",
        "2026-01-05T10:00:00+00:00 n1 kernel: Out of memory: Killed process 7 (x)\nmce: [Hardware Error]: CPU 1\n",
        "[1.0] INFO: task a:7 blocked for more than 120 seconds.\n[1.1]  f+0x1/0x2 [nfs]\nnfs: server s OK\n",
        "{1}[Hardware Error]: event severity: fatal\n{1}[Hardware Error]: node: 0 card: 1 module: 0 rank: 1\n",
        "NVRM: API mismatch: the client has the version 1.2, but\nNVRM: this kernel module has the version 3.4.\n",
        "mlx5_core 0000:41:00.0: f:1:(pid 0): Fatal error 1 detected\nEXT4-fs (md0): Remounting filesystem read-only",
        "amdgpu 0:1:0.0: amdgpu: [gfxhub0] page fault (\namdgpu 0:1:0.0: amdgpu:  for process a pid 7 thread a pid 7",
        "LustreError: 167-0: This client was evicted by a-OST0000;\nEDAC MC0: 1 CE on DIMM#0 (page:0x1 grain:1)",
        "Oops: 0002 [#1] SMP\nRIP: 0010:f+0x1/0x2 [nvidia]\n<0>[2.0] Kernel panic - not syncing: Fatal exception"}},
      {"text_file",
       [](Text text) {
         auto lines = os::LineReader::open(kPath);
         while (lines && lines->next()) {
         }
         drop(os::gunzip(text, 1 << 20));
       },
       {os::gzip("a\r\nb"),
        std::string("\xff\xfe"
                    "a\0\x3d\xd8\0\xde",
                    8),
        "\xef\xbb\xbf"
        "a\rb"}},
      {"smi_text",
       [](Text text) {
         gpu::SavedReadings readings;
         gpu::SmiText smi(
             [&](const gpu::Reading& reading, std::optional<double> time) { readings.add(reading, time); });
         smi.feed(text);
         smi.finish();
       },
       {"==============NVSMI LOG==============\nTimestamp : Mon Jan  5 10:00:00 2026\nAttached GPUs : 1\nGPU "
        "00000000:19:00.0\n"
        "    Product Name : H100\n    ECC Errors\n        Volatile\n            DRAM Uncorrectable : 1\n    "
        "Temperature\n        GPU Current Temp : 90 C\n"}},
      {"telemetry",
       [](Text) { drop(importer::card_from_files({kPath}, {.interval_s = 1}, {})); },
       {("timestamp, index, utilization.gpu [%], memory.used [MiB]\n"
         "2026/01/05 10:00:00.000, 0, 5 %, 10 MiB\n2026/01/05 10:00:01.000, 0, [N/A], 1\n"),
        "time;host;gpu;power\n05.01.2026 10:00;n1;0;\"1.000,5\"\n",
        "_runtime,a - system/gpu.0.gpu,a - system/gpu.1.powerWatts\n1,5,\n2,,70\n",
        "key,value,timestamp\nsystem/gpu_0_utilization_percentage,9,1780000000000\nloss,2,1780000000000\n",
        "#Entity SMACT POWER\nID\nGPU 0 0.5 100\nGPU 0 N/A 1\n",
        R"([{"timestamp":1767607200000,"hostname":"n","gpu_id":0,"sm_active":0.5}])",
        R"({"data":{"result":[{"metric":{"__name__":"DCGM_FI_DEV_GPU_UTIL","gpu":"0"},"values":[[1767607200,"5"]]}]}})"}},
      {"trace",
       [](Text) { drop(importer::analyse_files({kPath}, {})); },
       {"rank,op,start_us,end_us,comm,seq\n0,AllReduce,1,5,a,0\n1,AllReduce,4,5,a,0\n0,AllReduce,6,9,a,1\n1,AllReduce,"
        "8,9,a,1\n",
        R"({"version":"2.4","pg_config":{"0":{"name":"0","ranks":"[0, 1]"}},"entries":[{"process_group":["0",""],"collective_seq_id":1,"profiling_name":"nccl:all_reduce","state":"scheduled","input_sizes":[[4]]}]})"}},
      {"ras",
       [](Text text) {
         const auto reports = ras::parse(text + "\n" + text);
         drop(ras::looks_like_ras(text), diagnosis::analyse_ras(reports.value_or(std::vector<ras::Report>{})));
       },
       {"Job summary\n(total) (total)\n1 4\nCommunicators...\n0 1 1 4 4 4 RUNNING MISMATCH\nErrors\nWarnings\n"
        "#0-0 (1f) MISMATCH\nCommunicator ranks have different AllReduce operation counts\n"
        "3 ranks have launched up to operation 7\n"
        "Rank 2 has launched up to operation 6 -- GPU 0 (NVML 2) managed by process 9 on node ::1\n",
        "Errors\n1 job process is considered dead\nProcess 9 on node ::1 managing GPUs 0,1\n#0-0 (1f) INCOMPLETE\n"
        "Missing communicator data from 1 rank\nThe missing rank: 2\n#0-0 (1f) ERROR\n2 ranks reported System error\n",
        R"({"communicators":[{"hash":"0x1","size":3,"ranks":[{"rank":0,"host":"a","pid":1,"status":{},"collective_counts":{"Reduce":1}},{"rank":1,"status":{"init_state":7},"collective_counts":{"Reduce":2}}],"missing_ranks":[{"rank":2,"nvml_dev": 0 "status":{"unresponsive":false}}]}]})"}},
      {"sacct",
       [](Text) {
         const fleet::Period period{0, 1'800'000'000};
         fleet::Bill bill(period, "account", {.rate = 1}, fleet::read_utilizations(kPath).value_or(nullptr));
         drop(fleet::SacctReader({period, "account"}, [&](const fleet::Allocation& held) {
                bill.add(held);
              }).read_file(kPath));
         drop(fleet::text_of(bill.usage()), fleet::csv_of(bill.chargeback(), "rows"));
       },
       {"JobID|User|Account|Start|End|ElapsedRaw|AllocTRES|utilization\n1|u|a|2026-01-05T10:00:00|Unknown|60|gres/"
        "gpu:1g.10gb=1,node=1|0.5\n",
        "JobID    Elapsed  AllocTRES\n----- ---------- ----------\n7       01:00:00 gres/gpu=1\n",
        R"({"jobs":[{"job_id":1,"account":"a","time":{"start":1,"end":61,"elapsed":60},"tres":{"allocated":[{"type":"gres","name":"gpu","count":1}]}}]})",
        "JobID;Account;Start;Elapsed;AllocTRES\n1;a;13.01.2026 10:00;1-02:03:04;\"gres/gpu=2\"\n"}},
      {"fault_trace",
       [](Text) {
         if (auto faults = fleet::read_fault_trace(kPath)) drop(fleet::reliability_of({*faults, 400, 10}, {}));
       },
       {"node_id,event_time,event_type,Level\na,1,fault_start,x\na,2,fault_end,x\n",
        R"([{"node_id":"a","event_time":1,"event_type":"fault_start","fault_type":{"Class":"GPU"}}])"}},
      {"words",
       [](Text text) {
         static Zone zone;
         fleet::CostSettings cost;
         drop(fleet::read_window(text), fleet::read_period({text}, zone), fleet::read_period({"", text}, zone),
              fleet::set_rate(text, cost), parse_address(text), parse_pci_address(text), os::url_decoded(text),
              importer::parse_mapping(text), slurm::job_key_of(text), kube::pod_of(text),
              fabric::priority_counter(text), slurm::expand_indices(text),
              compat::parse_options({compat::text_option("-c --cluster"), compat::flag_option("--once")},
                                    compat::shell_words(text), compat::Until::End));
       },
       {"Mon-Fri 22:00-06:00", "2026-01-05T10:00", "a100=2.5", "::ffff:192.0.2.1", "0000:19:00.0", "a%20b",
        "3=power:mW", "0::/system.slice/slurmstepd.scope/job_1/step_0",
        "0::/kubepods/pod0a1b2c3d-0000-4000-8000-000000000001", "tx_prio3_pause_duration", "-c 'a b' --once \"\\\"\""}},
      {"hostlist", [](Text text) { drop(slurm::expand_hostlist(text)); }, {"gpu[01-04,7],a[1-2]b[3-4]"}},
      {"config",
       [](Text text) { drop(parse_config(text, "file", "gpu1"), checks::parse_manifest(text)); },
       {"gpu.count = 8\npower.windows = ['Sat']\n[[hosts]]\nmatch = ['gpu[1-2]', '/^a/']\ncost.rates = {a = "
        "1}\n[[sink]]\nkind = 'stdout'\n",
        R"({"pci":{"0000:19:00.0":{"slot":"a","type":"gpu","link_speed":"16 GT/s","link_width":16}},"ib":{},"eth":{},"disks":{}})"}},
      {"slurm_output",
       [](Text text) {
         const auto conf = slurm::parse_conf(text);
         std::vector<JobRecord> jobs{{.id = "1"}};
         drop(slurm::gres_order(conf, "gpu1"), slurm::advise({"", conf}, "/bin"), slurm::parse_nodes(text),
              slurm::parse_gres_indices(text, "gpu1"), slurm::parse_queue(text), slurm::parse_accounting(text),
              slurm::parse_texts(text, "@", jobs), slurm_telemetry::parse_sdiag(text),
              slurm::names_hook(text, "prolog"), slurm::parse_comment_state(text, {.id = "1", .submit = Instant{2}}));
       },
       {"NodeName=gpu[1-2] Name=gpu File=/dev/nvidia[0-7] # c\nProlog=\"a b\" \\\n PrologFlags=Alloc\n",
        "gpu1|idle+drain|1767607200|why\n", "  Nodes=gpu[1-2] CPU_IDs=0 GRES=gpu:h100:2(IDX:0-1)\n",
        "1|1|N/A|0|alice|train|RUNNING|1|2|3|gpu[1-2]|gres/gpu=2|0\n", "@1@name@a@\n",
        "1|2|FAILED|gpuward: verdict=ok\n", "7|1|a|RUNNING|1|2|3|cpu=2,mem=1.5G|gpu1|train|high|1-00:00:00|7|N/A|0\n",
        "Jobs submitted: 5\nMain schedule statistics (microseconds):\n\tLast cycle:   3\n"}},
      {"cgroup_memory",
       [](Text text) { drop(host::parse_needed_memory(text)); },
       {"inactive_anon 1\nactive_anon 2\nunevictable 0\nsock 4\n",
        "total_inactive_anon 1\ntotal_active_anon 2\ntotal_unevictable 0\n"}},
      {"dcgm",
       [](Text text) {
         gpu::DmonParser dmon;
         for (const auto line : lines(text)) drop(dmon.parse(line));
         drop(gpu::judge_diag(text, {}), gpu::parse_exporter_scrape(text), checks::judge_dcgm_link_states(text),
              checks::judge_dcgm_link_errors(text, 0, {{"a", 1}}));
       },
       {"#Entity MNNUM SMACT\nID\nGPU 0 0 0.5\nGPU-I 1 N/A 1\n",
        "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\",UUID=\"a\\\"\",GPU_I_ID=\"1\"} 0.5\n",
        R"({"DCGM GPU Diagnostic":{"test_categories":[{"tests":[{"name":"M","results":[{"gpu_id":1,"status":"Fail","warnings":[{"warning":"w"}]}]}]}]}})",
        "GPUs:\n    gpuId 0:\n        U D _\n", R"({"body":{"Link 0":{"children":{"a":{"value":"2"}}}}})"}},
      {"nic_text",
       [](Text text) {
         drop(fabric::parse_qos_text(text, ""), fabric::parse_lldpctl(text), fabric::parse_queue_pairs(text),
              fabric::parse_statistics(text), fabric::acs_control_in(text), fabric::read_declared_tree(kPath));
       },
       {("Priority trust state: dscp\nprio:3 dscp:26,24,\nPFC configuration:\n\tenabled 0 0 0 1 0 0 0 0\n"
         "tc: 0 ratelimit: unlimited, tsa: ets, bw: 50%\n"),
        "prio-pfc 0:off 3:on\ndscp-prio 26:3\n", "NIC statistics:\n rx_prio3_pause: 1\n",
        R"([{"ifname":"mlx5_0","port":1,"lqpn":5,"pid":7}])",
        R"({"lldp":{"interface":{"e0":{"chassis":{"s":{}},"port":{"id":{"value":"E1"}},"unknown-tlvs":{"unknown-tlv":{"oui":"00,80,C2","subtype":"11","value":"08,08"}}}}}})",
        R"(<system><cpu numaid="0"><pci busid="0000:19:00.0" class="0x030200" link_width="16"/></cpu></system>)"}},
      {"switch_files",
       [](Text text) {
         switches::Switch into;
         drop(switches::read_saved_switch(text, into));
       },
       {"hostname l\nqos map dscp 24 26 to traffic-class 3\ninterface Ethernet1-3\n   mtu 9214\n   "
        "priority-flow-control on\n   priority-flow-control priority 3 no-drop\n"
        "   tx-queue 3\n      random-detect ecn minimum-threshold 1 kbytes maximum-threshold 2 kbytes "
        "max-mark-probability 5\n",
        R"({"PORT":{"Ethernet0":{"mtu":"9100","speed":"1"}},"PORT_QOS_MAP":{"Ethernet0":{"pfc_enable":"3,4","dscp_to_tc_map":"A"}},"DSCP_TO_TC_MAP":{"A":{"26":"3"}}})",
        R"({"jsonrpc":"2.0","result":[{"interfaceCounters":{"Ethernet1":{"rxFrames":1}}}]})"}},
      {"tool_output",
       [](Text text) {
         host::CoolingReadings air;
         host::add_bmc_sensors(text, air);
         drop(checks::judge_smart({}, text), checks::judge_bmc_events(text, 0), checks::judge_bmc_sensors(text),
              kube::decode_assignments(text), kube::decode_slice_counts(text),
              checks::judge_bandwidth(os::Output{1, text}, "", {}), checks::judge_probes({{{}, text}}, {}));
       },
       {"1,Inlet Temp,Temperature,24.00,C,'OK'\n2,Fan1,Fan,1,RPM,'At or Below'\n",
        "1 | 01/18/2023 | 1:00 | Power Supply | AC lost | Asserted\n",
        R"({"nvme_smart_health_information_log":{"critical_warning":1,"percentage_used":90}})",
        "# nThread 1\n# Avg bus bandwidth : 5\n",
        R"({"Data":{"PodDeviceEntries":[{"PodUID":"p","ResourceName":"nvidia.com/gpu","DeviceIDs":{"0":["a::1"]}}]}})"}},
      {"proc",
       [](Text) {
         const os::Root root("root");
         for (const auto* file : {"/proc/stat", "/proc/meminfo", "/proc/loadavg", "/proc/diskstats",
                                  "/proc/self/mountinfo", "/proc/self/mountstats"})
           drop(os::make_directories(root / "/proc/self"), unlink((root / file).c_str()),
                symlink(kPath.c_str(), (root / file).c_str()));
         drop(host::read_system(root), host::read_io(root), host::read_mounts(root));
       },
       {"cpu  1 2 3 4 5 6 7 8 0 0\ncpu0 1\nMemTotal: 1 kB\nMemAvailable: 1 kB\n",
        "25 1 259:2 / /a\\040b rw shared:1 - ext4 /dev/a rw\n", " 8 0 sda 1 2 3 4 5 6 7 8\n",
        "device a:/b mounted on /c with fstype nfs4\n\tbytes:\t1 2 3 4 5 6 7 8\n"}},
      {"py_spy",
       [](Text text) {
         stacks::NodeSamples node{stacks::parse_dump(text, "rank1.txt").value_or(std::vector<stacks::Sample>())};
         drop(stacks::looks_like_dump(text), stacks::analyse_stacks(node.processes, {}));
         stacks::compact(node);
         drop(stacks::analyse_stacks(node.processes, std::array{1}),
              stacks::is_same_position(node.processes, node.processes));
       },
       {"== rank 0\nProcess 7: python a.py\nPython v3.12.1 (/bin/python)\n\nThread 7 (idle): \"MainThread\"\n"
        "    get (multiprocessing/connection.py:1)\n    __next__ (torch/utils/data/dataloader.py:2)\n        Locals:\n"
        "Process 8: python a.py\nParent Process 7: python a.py\nThread 0x7F (active+gil)\n    c10d::wait "
        "(libtorch.so)\n"
        "    load (a.py:3)\n    _worker_loop (torch/utils/data/_utils/worker.py:4)\n",
        "0: Thread 1 (idle): \"MainThread\"\n0:     barrier (torch/distributed/distributed_c10d.py:1)\n"
        "1: Thread 1 (active): \"MainThread\"\n1:     backward (torch/autograd/__init__.py:1)\n"
        "2: Thread 1 (active): \"MainThread\"\n2:     backward (torch/autograd/__init__.py:1)\n",
        R"([{"pid":1,"thread_name":null,"active":true,"owns_gil":false,"frames":[{"name":"f","filename":"/a.py","line":1}]}])"}},
      // The input is also compressed first, because the checksum would reject every mutation.
      {"block", [](Text text) { drop(series::decode(series::compress(text)), series::decode(text)); }, {a_block()}},
      {"wire",
       [](Text text) {
         drop(protocol::decode_batch(text), protocol::decode_report(text), protocol::decode_parts(text),
              protocol::decode_ranks(text), hook::decode_request(text), hook::decode_reply(text),
              fabric::decode_fabric(text), protocol::decode_enrolment(text));
       },
       {report, protocol::encode_batch({"n", {{protocol::Record::Kind::Report, "s", 1, "x"}}}),
        protocol::encode_parts({1, {{"gpu"}}}), protocol::encode_ranks({"n", 1, {{.job = {"c", "1"}, .ranks = {{}}}}}),
        hook::encode(hook::Request{"prolog"}), protocol::encode_enrolment({"n", {}, "p"}),
        fabric::encode_fabric({.nics = {{}}})}},
      {"inspection",
       [](Text text) {
         drop(protocol::decode_requests(text), protocol::decode_job_output(text), kube::CriLogDecoder().decode(text),
              slurm::expand_output_pattern(text, {.id = "1"}), slurm::find_step_output_patterns(text, text, "/"));
         // The hub analyses whatever an agent sends.
         auto answer = protocol::decode_inspection(text).value_or(protocol::Inspection{});
         stacks::compact(answer.stacks);
         why::JobFacts facts;
         facts.inspected.stacks = why::summarise_sampling({0, answer.stacks.processes, answer.ras}, nullptr, {}, {});
         if (answer.output) facts.inspected.output = {job_log::find_first_failure(answer.output->evidence)};
         drop(why::explain(facts, {}));
       },
       {an_inspection(), protocol::encode_requests({{}}), "2027-01-01T00:00:00Z stderr F /a/%5j_%x.out\n"}},
      {"runs",
       [](Text text) {
         // The hub analyses whatever a job's owner sends.
         auto report = why::decode_run_report(text).value_or(why::RunReport{});
         const JobRecord job{.id = "1", .nodes = {"a", "b"}, .gpus = 2};
         std::vector<CommandRun> runs;
         why::merge_runs(runs, report.runs, job);
         if (runs.empty() || !report.ending) return;
         auto result =
             why::explain_run({.job = why::job_of_run(job, runs[0], *report.ending)}, *report.ending, {}).diagnosis;
         why::record_failure(runs[0], result);
         why::add_runs(result, runs);
         drop(why::render_text(result, {}, 0), diagnosis::encode_diagnosis(result));
       },
       {a_run_report()}},
      {"silence",
       [](Text text) {
         const auto request = decode_as<SilenceRequest>(text).value_or(SilenceRequest{});
         drop(alerts::parse_duration(text), alerts::plan_silence(request, {}, {unknown("a", "b")}, 0));
       },
       {"1h30m", R"({"rule":"gpu.xid","finding":"","duration_s":60,"reason":"r"})"}},
      {"stored",
       [](Text text) {
         drop(remediation::decode_state(text), slurm::decode_jobs(text), report::decode_card(text),
              diagnosis::decode_diagnosis(text), fleet::decode_rollout(text), fleet::decode_diag(text),
              fleet::decode_view(text));
       },
       {remediation::encode_state({}), slurm::encode_jobs({{}}), report::encode_card({}),
        diagnosis::encode_diagnosis({}), fleet::encode_rollout({.nodes = {{"n"}}}), fleet::encode_diag({{"n", {{}}}}),
        fleet::encode_view(fleet::view_of({.nodes = {{"n"}}}))}}};
}

void (*chosen)(Text) = nullptr;

}  // namespace
}  // namespace gpuward

// GCC, which built the rest of the program, gives an empty member of nlohmann's map no room, and Clang does.
extern "C" const char* __asan_default_options() { return "new_delete_type_mismatch=0"; }  // NOLINT

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  using namespace gpuward;
  for (const auto& target : all_targets()) {
    if (target.name != os::environment_variable("GPUWARD_FUZZ_TARGET")) continue;
    chosen = target.run;
    for (int number = 0; const auto& seed : target.seeds) {
      if (!os::replace_file(fmt::format("corpus/{}", number++), seed, 0644, os::Durability::Volatile)) abort();
    }
    return 0;
  }
  fmt::print(stderr, "GPUWARD_FUZZ_TARGET names no target of tests/fuzz/parsers.cpp\n");
  exit(3);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gpuward;
  if (ftruncate(kInput, 0) != 0 || pwrite(kInput, data, size, 0) != static_cast<ssize_t>(size)) abort();
  chosen({reinterpret_cast<const char*>(data), size});
  return 0;
}
