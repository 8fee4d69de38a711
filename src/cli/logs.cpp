#include "cli/commands.hpp"
#include "kernel/saved_log.hpp"
#include "node/render.hpp"
#include "os/log.hpp"

namespace gpuward::cli {

Result<int> logs(const Globals& globals, Strings files) {
  if (files.empty() && isatty(STDIN_FILENO))
    return failure("name a log file or pipe one in, as `journalctl -k | gpuward logs`");
  if (files.empty()) files = {"-"};
  kernel::Digest digest;
  kernel::ScanTotals totals;
  Findings problems;
  for (const auto& file : files) {
    const auto scanned = kernel::scan_saved_log(file, digest, totals);
    if (!scanned) problems.push_back(unknown("", printable(scanned.error())).qualified(printable(file)));
  }
  Findings findings = digest.findings(os::now().wall);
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
