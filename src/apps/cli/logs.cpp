#include <set>

#include "analysis/health/gpu/saved_readings.hpp"
#include "analysis/job_diagnosis/job_log/first_failure.hpp"
#include "apps/cli/fabric.hpp"
#include "base/address.hpp"
#include "services/node_monitor/render.hpp"
#include "sources/gpu/nvidia/smi_text.hpp"
#include "sources/job_log/scanner.hpp"
#include "sources/kernel_log/saved_log.hpp"
#include "sources/network/nic/rdma_digest.hpp"

namespace gpuward::cli {
namespace {

// The GID names the NIC too, where the log has it.
Result<> name_peers(const Globals& globals, Findings& findings) {
  std::vector<Finding*> asking;
  std::vector<EndpointQuery> queries;
  for (auto& found : findings) {
    for (const auto field : {evidence::kPeerAddress, evidence::kRemoteGid}) {
      const std::string address = found.get(field).value_or("");
      if (!parse_address(address)) continue;
      asking.push_back(&found);
      queries.push_back({address});
    }
  }
  return config_of(globals)
      .and_then([&](const Config& config) { return ask_for_endpoints(config, queries); })
      .map([&](const auto& ends) {
        for (size_t i = 0; i < ends.size(); ++i) {
          if (!ends[i].node.empty()) asking[i]->with(evidence::kPeerNode, trim(ends[i].node + " " + ends[i].port));
        }
      });
}

struct UnjudgedFile {
  std::string name;
  kernel_log::LogKind kind;
  bool has_events;
};

// Gives the job scanner the files that are not system logs, while the kernel log's scanner reads them.
class JobOutputReader {
 public:
  void begin_file(const std::string& path) {
    path_ = path;
    is_first_piece_ = true;
    is_scanning_ = false;
  }

  void observe(std::string_view text, kernel_log::LogKind kind) {
    if (text.empty()) return;
    const bool is_system_log = kind == kernel_log::LogKind::Understood || kind == kernel_log::LogKind::SyslogOfOthers;
    // NCCL's INFO lines alone are understood too, and they say which process is which rank.
    const bool is_nccl_log = std::exchange(is_first_piece_, false) && contains(text, "NCCL INFO");
    if (!is_scanning_ && (!is_system_log || is_nccl_log)) {
      is_scanning_ = true;
      scanner_.begin_file({.path = path_});
      scanned_.push_back(path_);
    }
    if (is_scanning_) scanner_.feed(text);
  }

  job_log::Outcome finish() {
    const job_log::Evidence evidence = scanner_.finish();
    for (size_t file = 0; file < scanned_.size(); ++file) {
      if (evidence.files[file].progress > 0) with_progress_.insert(scanned_[file]);
    }
    return job_log::find_first_failure(evidence);
  }

  // Valid after finish().
  bool shows_progress(const std::string& path) const { return with_progress_.contains(path); }

 private:
  job_log::Scanner scanner_;
  Strings scanned_;
  std::set<std::string> with_progress_;
  std::string path_;
  bool is_first_piece_ = true;
  bool is_scanning_ = false;
};

// One finding stands for them all, since a job can have a file for each of a thousand ranks.
Finding describe_unjudged(std::span<const UnjudgedFile> files) {
  const auto& [path, kind, has_events] = files.front();
  const std::string_view reason =
      kind == kernel_log::LogKind::JobOutput
          ? "looks like a job's output, but shows neither a known failure nor any progress, so it was not judged"
      : kind == kernel_log::LogKind::SyslogOfOthers
          ? "is a system log with no line of the kernel's or Fabric Manager's; try `journalctl -k -b | gpuward logs`"
          : "was not recognised as a job's output, `nvidia-smi -q`, or a kernel, Fabric Manager or NCCL log, so it was "
            "not judged";
  const std::string others =
      files.size() == 1 ? "" : fmt::format("; {} could not be judged either", counted(files.size() - 1, "other file"));
  return unknown("", fmt::format("{} {}{}", path == "-" ? "the input" : printable(path), reason, others))
      .qualified("unrecognised")
      .with("files", files.size());
}

}  // namespace

Result<int> logs(const Globals& globals, Strings files) {
  if (files.empty() && isatty(STDIN_FILENO))
    return failure("name a log file or pipe one in, as `journalctl -k | gpuward logs`");
  if (files.empty()) files = {"-"};
  kernel_log::Digest digest;
  kernel_log::ScanTotals totals;
  fabric::RdmaDigest rdma;
  JobOutputReader job_output;
  gpu::SavedReadings readings;
  gpu::SmiText smi([&](const gpu::Reading& reading, std::optional<double> time) { readings.add(reading, time); });
  const kernel_log::JobLog callbacks{.begin = [&](std::string_view line) { rdma.begin_log(line); },
                                     .add = [&](std::string_view line) { return rdma.add(line); },
                                     .observe =
                                         [&](std::string_view text, kernel_log::LogKind kind) {
                                           job_output.observe(text, kind);
                                           if (kind != kernel_log::LogKind::Understood || smi.is_inside())
                                             smi.feed(text);
                                         }};
  Findings problems, of_gpus;
  std::vector<UnjudgedFile> unjudged;
  bool has_readings = false;
  for (const auto& file : files) {
    const uint64_t events_before = totals.events;
    job_output.begin_file(file);
    const auto scanned = kernel_log::scan_saved_log(file, digest, totals, callbacks);
    smi.finish();
    const gpu::SavedReadings own = std::exchange(readings, {});
    has_readings = has_readings || own.count() > 0;
    for (Finding found : own.findings()) {
      if (files.size() > 1) found.qualified(printable(file)).summary += fmt::format(" ({})", printable(file));
      of_gpus.push_back(std::move(found));
    }
    if (!scanned) problems.push_back(unknown("", printable(scanned.error())).qualified(printable(file)));
    const bool is_only_readings = own.count() > 0 && scanned == kernel_log::LogKind::Unrecognised;
    if (scanned && *scanned != kernel_log::LogKind::Understood && !is_only_readings)
      unjudged.push_back({file, *scanned, totals.events > events_before});
  }
  Findings findings = digest.findings(os::now().wall);
  findings.insert(findings.end(), of_gpus.begin(), of_gpus.end());
  const Findings rdma_findings = rdma.findings();
  const job_log::Outcome outcome = job_output.finish();
  // NCCL may survive an RDMA error, and those findings say more about it.
  const bool is_only_rdma = outcome.failure && !outcome.failure->is_confirmed &&
                            outcome.failure->kind == job_log::FailureClass::Network && !rdma_findings.empty();
  if (outcome.failure && !is_only_rdma) findings.push_back(job_log::finding_of(*outcome.failure));
  findings.insert(findings.end(), rdma_findings.begin(), rdma_findings.end());
  // The files of one job are judged together, and many of them may have nothing to say.
  std::erase_if(unjudged, [&](const UnjudgedFile& file) {
    if (file.kind == kernel_log::LogKind::SyslogOfOthers) return false;
    const bool is_from_job = file.kind == kernel_log::LogKind::JobOutput || job_output.shows_progress(file.name);
    return outcome.failure || (outcome.has_progress && is_from_job);
  });
  if (const auto named = globals.hub.empty() ? Result<>() : name_peers(globals, findings); !named)
    findings.push_back(unknown("peers", "their nodes are not named: " + printable(named.error())));
  if (findings.empty() && problems.size() == 1 && files.size() == 1 && !globals.json)
    return tl::unexpected(problems[0].summary);
  // A file with a fault needs no warning that its format was not recognised.
  if (worst(findings) != Verdict::Ok) std::erase_if(unjudged, [](const UnjudgedFile& file) { return file.has_events; });
  if (!unjudged.empty()) problems.push_back(describe_unjudged(unjudged));
  findings.insert(findings.end(), problems.begin(), problems.end());

  if (globals.json) {
    print(node::render_json(findings));
  } else {
    const auto style = globals.style();
    const std::string subject = files.size() > 1  ? "this set of logs"
                                : files[0] == "-" ? "the log"
                                                  : printable(files[0]);
    const std::string quoted = totals.quoted_xids == 0
                                   ? ""
                                   : fmt::format("Ignored {} where a program or a file name quotes an Xid.\n",
                                                 counted(totals.quoted_xids, "line"));
    std::string notes =
        has_readings ? "The output of `nvidia-smi -q` does not show NVLinks or missing GPUs; `gpuward check` does.\n"
                     : "";
    for (const auto& note : outcome.notes) notes += note + "\n";
    print(node::verdict_line(subject, findings, style) + node::finding_lines(findings, style) + notes + quoted +
          node::next_step_line(findings));
  }
  return nagios_exit_code(worst(findings));
}

}  // namespace gpuward::cli
