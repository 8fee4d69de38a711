#pragma once

#include "apps/config/config.hpp"
#include "base/os/files.hpp"
#include "base/os/progress.hpp"
#include "base/os/terminal.hpp"
#include "base/result.hpp"
#include "base/text.hpp"
#include "model/assessment.hpp"
#include "model/style.hpp"

// Each command returns its exit code, or a one-line error that main() prints before it exits 3.
namespace gpuward::cli {

struct Globals {
  std::string config;
  std::string root;
  std::string hub;
  bool json = false;
  bool verbose = false;

  Style style() const { return {.colour = os::wants_colour(), .verbose = verbose}; }
};

struct CheckOptions {
  Strings names;
  std::string profile = "periodic";
  bool list = false;
};

struct InitOptions {
  bool force = false;
  bool dry_run = false;
  bool manifest = false;
  bool strict = false;
  std::string role;  // "node", "head", or empty to detect it.
};

// The options of `report --from`, before validation.
struct FileOptions {
  Strings files;
  std::optional<double> interval_s;
  std::string gpu_model;
  std::string gpus;
  Strings mappings;
  std::string decimal;     // "point", "comma" or empty.
  std::string date_order;  // "dmy", "mdy" or empty.
};

struct ReportOptions {
  Strings jobs;
  std::optional<int> attempt;
  FileOptions from;
  bool compare = false;
  std::string html;
  bool link = false;
};

struct WhyOptions {
  std::string job;
  std::optional<int> attempt;
  std::optional<std::string> node;
  double days = 7;
  Strings files;
  bool link = false;
  bool stacks = false;
};

struct StatusOptions {
  Strings nodes;
  bool link = false;
};

struct TokenOptions {
  bool revoke = false;
  std::string nodes;
  std::string operator_name;
  std::string user;
  bool enrolment = false;
};

inline Result<Config> config_of(const Globals& globals) {
  auto config = load_config(os::Root(globals.root), globals.config);
  if (config && !globals.hub.empty()) config->hub.url = globals.hub;
  return config;
}

inline void print(std::string_view text) {
  os::end_progress();
  (void)os::write_all(STDOUT_FILENO, text);
}

Result<int> check(const Globals& globals, const CheckOptions& options);
// Records the hardware that this node has now as the hardware that it should have.
Result<int> accept_hardware(const Globals& globals, const Config& config, bool dry_run);
Result<int> logs(const Globals& globals, Strings files);
Result<int> init(const Globals& globals, const InitOptions& options);
Result<int> report_card(const Globals& globals, const Config& config, const ReportOptions& options);
Result<int> explain_why(const Globals& globals, const Config& config, const WhyOptions& options);
Result<int> run_hub(const Globals& globals);
Result<int> back_up_hub(const Globals& globals, const std::string& file);
Result<int> restore_hub(const Globals& globals, const Config& config, const std::string& file);
Result<int> tokens(const Globals& globals, const Config& config, const TokenOptions& options);
Result<int> admit_nodes(const Globals& globals, const Config& config, const std::string& nodes);
Result<int> status(const Globals& globals, const Config& config, const StatusOptions& options);
Result<int> runbook(const Globals& globals, const std::string& rule, bool gathers);

}  // namespace gpuward::cli
