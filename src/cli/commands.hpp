#pragma once

#include <string>

#include "cli/report_files.hpp"
#include "core/result.hpp"
#include "core/text.hpp"
#include "os/files.hpp"

// Each command gives its exit code, or the one line that says why it could not run.
namespace gpuward::cli {

struct Globals {
  std::string config;
  std::string root;
  bool json = false;
};

struct CheckOptions {
  Strings names;
  std::string profile = "periodic";
  bool list = false;
};

struct InitOptions {
  bool force = false;
  bool dry_run = false;
};

struct ReportOptions {
  FileOptions from;
  bool compare = false;
};

Result<int> check(const Globals& globals, const CheckOptions& options);
Result<int> logs(const Globals& globals, Strings files);
Result<int> init(const Globals& globals, const InitOptions& options);
Result<int> report_card(const Globals& globals, const ReportOptions& options);
Result<int> runbook(const Globals& globals, const std::string& rule);

inline void print(std::string_view text) { (void)os::write_all(STDOUT_FILENO, text); }

}  // namespace gpuward::cli
