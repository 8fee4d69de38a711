#pragma once

#include "analysis/fleet_reports/calendar.hpp"
#include "analysis/fleet_reports/view.hpp"
#include "apps/cli/commands.hpp"
#include "model/parts.hpp"

namespace gpuward::cli {

// Each fleet command takes some of these.
struct FleetOptions {
  bool csv = false;
  std::string table = "rows";
  std::string html;

  fleet::PeriodText period;
  std::string by = "account";
  std::string account;
  std::string job;
  std::optional<bool> credit_hardware;
  Strings rates;
  std::optional<double> target;
  Strings sacct;
  std::string utilization;
  std::string date_order;
  bool skip_bad_rows = false;

  std::string trace;
  size_t fleet_nodes = 0;
  double days = 0;
  std::optional<int> gpus_per_node;

  Strings versions;  // COMPONENT=VERSION
  bool all_parts = false;

  std::string nodes;
  Strings command;
  std::string max_out;
  std::string reason;
  std::string duration;
  std::optional<int> level;
  bool dry_run = false, reboot = false, resume = false, abort = false, run = false, now = false, verify = false,
       apply = false, restore = false, suspects = false;
};

// Runs a read-only report, from files if any are named and otherwise from the hub.
Result<int> fleet_report(const Globals& globals, const std::string& name, const FleetOptions& options);

Result<int> fleet_rollout(const Globals& globals, const FleetOptions& options);
Result<int> fleet_diag(const Globals& globals, const FleetOptions& options);
Result<int> fleet_test(const Globals& globals, const FleetOptions& options);
Result<int> fleet_hold(const Globals& globals, const FleetOptions& options, bool holds);
Result<int> fleet_power(const Globals& globals, const FleetOptions& options);
Result<int> fleet_bundle(const Globals& globals, const FleetOptions& options);
Result<int> fleet_work(const Globals& globals);

// Prints the view as text, CSV or JSON, and returns `code`.
Result<int> show(const Globals& globals, const FleetOptions& options, const Result<fleet::View>& view, int code = 0);
Result<Versions> versions_in(const Strings& pairs);

}  // namespace gpuward::cli
