#include "cli/commands.hpp"
#include "config/config.hpp"
#include "os/log.hpp"
#include "report/text.hpp"

namespace gpuward::cli {

Result<int> report_card(const Globals& globals, const ReportOptions& options) {
  if (options.from.files.empty()) return failure("name the telemetry, as `gpuward report --from FILE`");
  const auto config = load_config(os::Root(globals.root), globals.config);
  if (!config) return failure(config);
  const auto card = card_of_files(options.from, options.compare, config->report);
  if (!card) return failure(card);
  print(globals.json ? report::encode_card(*card, true) : report::render_text(*card, os::output_style()));
  return 0;
}

}  // namespace gpuward::cli
