#include "cli/fabric.hpp"
#include "core/address.hpp"
#include "fabric/rdma_digest.hpp"
#include "kernel/saved_log.hpp"
#include "node/render.hpp"
#include "os/log.hpp"

namespace gpuward::cli {
namespace {

// The GID names the NIC too, where the log has it.
Result<> name_peers(const Globals& globals, Findings& findings) {
  std::vector<Finding*> asking;
  std::vector<EndpointQuery> queries;
  for (auto& found : findings) {
    for (const char* key : {"peer", "remote_gid"}) {
      const std::string address = found.get<std::string>(key).value_or("");
      if (!parse_address(address)) continue;
      asking.push_back(&found);
      queries.push_back({address});
    }
  }
  return config_of(globals)
      .and_then([&](const Config& config) { return ask_for_endpoints(config, queries); })
      .map([&](const auto& ends) {
        for (size_t i = 0; i < ends.size(); ++i) {
          if (!ends[i].node.empty()) asking[i]->with("peer_node", trim(ends[i].node + " " + ends[i].port));
        }
      });
}

}  // namespace

Result<int> logs(const Globals& globals, Strings files) {
  if (files.empty() && isatty(STDIN_FILENO))
    return failure("name a log file or pipe one in, as `journalctl -k | gpuward logs`");
  if (files.empty()) files = {"-"};
  kernel::Digest digest;
  kernel::ScanTotals totals;
  fabric::RdmaDigest rdma;
  const kernel::JobLog job_log{[&](std::string_view line) { rdma.begin_log(line); },
                               [&](std::string_view line) { return rdma.add(line); }};
  Findings problems;
  for (const auto& file : files) {
    const auto scanned = kernel::scan_saved_log(file, digest, totals, job_log);
    if (!scanned) problems.push_back(unknown("", printable(scanned.error())).qualified(printable(file)));
  }
  Findings findings = digest.findings(os::now().wall);
  std::ranges::move(rdma.findings(), std::back_inserter(findings));
  if (const auto named = globals.hub.empty() ? Result<>() : name_peers(globals, findings); !named)
    findings.push_back(unknown("peers", "their nodes are not named: " + printable(named.error())));
  if (findings.empty() && problems.size() == 1 && files.size() == 1 && !globals.json)
    return tl::unexpected(problems[0].summary);
  findings.insert(findings.end(), problems.begin(), problems.end());

  if (globals.json) {
    print(node::render_json(findings));
  } else {
    const auto style = os::output_style();
    const std::string subject = files.size() > 1  ? "this set of logs"
                                : files[0] == "-" ? "the log"
                                                  : printable(files[0]);
    const std::string quoted = totals.quoted_xids == 0
                                   ? ""
                                   : fmt::format("Passed over {} where a program or a file name quotes an Xid.\n",
                                                 counted(totals.quoted_xids, "line"));
    print(node::verdict_line(subject, findings, style) + node::finding_lines(findings, style) + quoted +
          node::next_step_line(findings));
  }
  return nagios_exit_code(worst(findings));
}

}  // namespace gpuward::cli
