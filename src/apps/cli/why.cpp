#include <malloc.h>

#include "analysis/job_diagnosis/explanation/explain.hpp"
#include "analysis/job_diagnosis/explanation/text.hpp"
#include "apps/cli/commands.hpp"
#include "apps/cli/hub_calls.hpp"
#include "io/import/job_files.hpp"
#include "protocol/batch.hpp"

namespace gpuward::cli {
namespace {

using diagnosis::Diagnosis;

Result<Diagnosis> diagnose_files(const Strings& files, const diagnosis::Settings& settings) {
  // Each dump takes megabytes for a moment. Handing them back to the kernel every time costs a fifth of the CPU.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return importer::analyse_files(files, settings).map([&](const importer::JobFiles& analysed) {
    Diagnosis result =
        why::explain({.analysis = analysed.analysis, .inspected = analysed.inspected}, settings).diagnosis;
    result.waits = why::to_wait_map(analysed.waits, std::nullopt);
    result.is_final = true;
    return result;
  });
}

Result<std::string> route_of(const WhyOptions& options) {
  if (options.node) {
    if (!protocol::is_node_name(*options.node)) return failure("\"{}\" is not the name of one node", *options.node);
    return fmt::format("nodes/{}/why?days={}", *options.node, options.days);
  }
  const std::string job = options.job.empty() ? current_job() : options.job;
  if (job.empty()) return failure("name a job, a node with --node, or a job's files with --from");
  return check_job_id(job).map([&] {
    return fmt::format("jobs/{}/why?inspect={}{}", job,
                       options.stacks ? "1"
                       : options.link ? "0"
                                      : "auto",
                       options.attempt ? fmt::format("&attempt={}", *options.attempt) : "");
  });
}

}  // namespace

Result<int> explain_why(const Globals& globals, const Config& config, const WhyOptions& options) {
  Result<Diagnosis> result;
  if (options.files.empty()) {
    auto hub = protocol::Client::for_user(config.hub);
    result = route_of(options)
                 .and_then([&](const std::string& route) { return ask_hub(hub, route); })
                 .and_then([](const std::string& body) {
                   return diagnosis::decode_diagnosis(body).map_error(
                       [](const Error& why) -> Error { return "cannot read the hub's answer: " + why; });
                 });
    if (result && options.link)
      return print_link(hub,
                        result->job ? fmt::format("/jobs/{}/why?attempt={}", result->job->id, result->job->attempt)
                                    : "/nodes/" + result->node,
                        globals.json, result->job ? result->job->display_id() : "");
  } else {
    result = diagnose_files(options.files, config.why);
  }
  if (!result) return failure(result);
  print(globals.json ? diagnosis::encode_diagnosis(*result, true) + "\n"
                     : why::render_text(*result, globals.style(), os::now().wall));
  return 0;
}

}  // namespace gpuward::cli
