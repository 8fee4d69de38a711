#include <CLI/CLI.hpp>

#include "analysis/fleet_reports/chargeback.hpp"
#include "apps/agent/agent.hpp"
#include "apps/cli/daily.hpp"
#include "apps/cli/fabric.hpp"
#include "apps/cli/fleet.hpp"
#include "apps/cli/help.hpp"
#include "apps/cli/run.hpp"
#include "apps/cli/silence.hpp"
#include "apps/hook/supervisor.hpp"
#include "base/http/server.hpp"
#include "base/os/log.hpp"

namespace gpuward::cli {
namespace {

constexpr int kErrorExit = 3;

using CommandAction = std::function<Result<int>()>;

// Returns an action that loads the config and runs `command`. `globals` and `options` are read when it runs.
CommandAction with_config(const Globals& globals, auto command, const auto& options) {
  return [&globals, command, &options] {
    return config_of(globals).and_then([&](const Config& config) { return command(globals, config, options); });
  };
}

// `type` names the value in --help.
CLI::Option* add_value(CLI::App& command, const char* name, auto& value, const char* type, const char* description) {
  return command.add_option(name, value, description)->type_name(type);
}

Result<int> run_agent(const Globals& globals, bool dry_run) {
  const os::Root root(globals.root);
  auto config = config_of(globals);
  if (!config) return failure(config);
  if (dry_run) config->remediation.mode = "observe";
  const auto check_config = [&] { return config_of(globals).and_then(agent::check_settings); };
  return agent::run(std::move(*config), root, config_path(root, globals.config), check_config).map([] { return 0; });
}

// The simulator runs the demo, so that the product contains no simulation code.
Result<int> run_demo(const std::string& scenario, const std::string& html, bool serve) {
  const std::string simulator = os::helper_path("gpuward-sim");
  std::vector<const char*> argv{simulator.c_str(), "demo", "--html", html.c_str()};
  if (serve) argv.push_back("--serve");
  if (!scenario.empty()) argv.push_back(scenario.c_str());
  argv.push_back(nullptr);
  execv(argv[0], const_cast<char* const*>(argv.data()));
  return failure("cannot run {}: {}", simulator, os::last_error());
}

void add_file_options(CLI::App& command, FileOptions& from) {
  auto* files = add_value(command, "--from", from.files, "FILE",
                          "Telemetry files of one job, plain or gzipped; - is standard input");
  const auto add = [&](const char* name, auto& value, const char* type, const char* description) {
    return add_value(command, name, value, type, description)->needs(files);
  };
  add("--interval", from.interval_s, "SECONDS", "The sampling interval, for a file without timestamps");
  add("--gpu-model", from.gpu_model, "NAME", "The GPUs' model, for its peak rates, such as A100-SXM4-40GB");
  add("--gpus", from.gpus, "LIST", "The job's GPUs, if the files hold others too, such as 0,2 or node1:0-3");
  add("--map", from.mappings, "COLUMN=QUANTITY[:UNIT]", "Map a column, by name or by position from 1, to a quantity");
  add("--decimal", from.decimal, "MARK", "The decimal mark, if the numbers are ambiguous")
      ->check(CLI::IsMember({"point", "comma"}));
  add("--date-order", from.date_order, "ORDER", "The day and month order of ambiguous dates such as 01/02/2024")
      ->check(CLI::IsMember({"dmy", "mdy"}));
}

void add_why_options(CLI::App& command, WhyOptions& options) {
  auto* job = command.add_option("JOB", options.job, "A job, or a task such as 12_3 (default: $SLURM_JOB_ID)");
  auto* attempt = add_value(command, "--attempt", options.attempt, "N",
                            "Which attempt of a requeued job, from 0 (default: the latest)");
  auto* node = add_value(command, "--node", options.node, "NODE", "Show a node's history instead of a job's")
                   ->excludes(job, attempt);
  add_value(command, "--days", options.days, "N", "Days of node history to show (default: 7)")->needs(node);
  auto* link = command.add_flag("--link", options.link, "Print a signed link to this diagnosis on the hub");
  auto* stacks = command.add_flag("--stacks", options.stacks, "Sample a running job's stacks even if it seems healthy")
                     ->excludes(node);
  add_value(command, "--from", options.files, "FILE",
            "One job's output, py-spy dumps, NCCL RAS answers, Flight Recorder dumps or CSV traces")
      ->excludes(job, attempt, node, link, stacks);
}

void add_run_options(CLI::App& command, RunOptions& options) {
  command.footer("After the options, give -- and the command, such as `srun python train.py`. It runs with no shell.");
  add_value(command, "--max-restarts", options.max_restarts, "N",
            "How often to restart the command, in all attempts of the job (default: 3)")
      ->check(CLI::Range(0, 1000));
  add_value(command, "--spares", options.spares, "N",
            "How many of the job's nodes to keep free, to replace bad ones (default: 0)")
      ->check(CLI::Range(0, 100'000));
  add_value(command, "--hang-after", options.hang_after_s, "SECONDS",
            "The shortest silence that can count as a hang (default: 300)")
      ->check(CLI::Range(1.0, 1e9));
  add_value(command, "--state-dir", options.state_dir, "DIR",
            "Where to keep earlier failures and saved stacks (default: ~/.local/state/gpuward/run)");
  command.add_option("--internal", options.internal_task)->check(CLI::IsMember({"stacks", "exclude"}))->group("");
}

void add_jobs_options(CLI::App& command, JobsOptions& options) {
  add_value(command, "--user", options.user, "NAME", "Only this user's jobs; others' are for operators");
  add_value(command, "--node", options.node, "NODE", "Only jobs that ran on this node");
  add_value(command, "--account", options.account, "NAME", "Only this account's jobs");
  add_value(command, "--state", options.state, "STATE",
            "running, finished, or a final state such as failed or timeout");
  add_value(command, "-n,--limit", options.limit, "N", "How many jobs to list (default: 20)")
      ->check(CLI::Range(1, 1'000'000));
}

void add_top_options(CLI::App& command, TopOptions& options) {
  command.add_option("NODE", options.node, "One node to show (default: the cluster, or a user's own jobs)");
  command.add_flag("--once", options.once, "Print one frame, as when the output is not a terminal");
  add_value(command, "--interval", options.interval_s, "SECONDS", "The time between frames (default: 2)")
      ->check(CLI::Range(0.1, 3600.0));
  add_value(command, "-n,--limit", options.limit, "N", "The most rows in a table (default: what fits, or 40)")
      ->check(CLI::Range(1, 1000));
}

void add_verify_options(CLI::App& command, VerifyOptions& options) {
  auto* fleet = command.add_flag("--fleet", options.fleet, "Verify every node's links, using the hub");
  auto* nodes = add_value(command, "--nodes", options.nodes, "NODES",
                          "Verify these nodes' links, using the hub, such as gpu[1-4]");
  const auto add = [&](const char* name, auto& value, const char* type, const char* description) {
    return add_value(command, name, value, type, description)->excludes(fleet, nodes);
  };
  add("FILE,--from", options.files, "FILE",
      "Saved output of mlnx_qos, dcb, ethtool -S or lldpctl -f json; an LLDP capture; an eAPI reply, EOS "
      "running-config or config_db.json");
  add("--device", options.device, "NAME", "Verify only this local NIC");
  add("--port", options.ports, "NAME", "Verify only this switch port in the files")
      ->allow_extra_args(false)
      ->needs("--from");
  add("--tos", options.tos, "BYTE", "The NCCL_IB_TC to verify for (default: the site's, and running jobs')")
      ->check(CLI::Range(0, 255));
  add("--mtu", options.mtu, "BYTES", "The host's MTU, if the files do not have it")->check(CLI::Range(68, 65535));
  add("--intent", options.intent, "KIND", "The fabric's intended flow control (default: fabric.intent)")
      ->check(CLI::IsMember({"pfc+ecn", "pfc-only", "lossy"}));
}

void add_scan_options(CLI::App& command, ScanOptions& options) {
  auto* files =
      command
          .add_option("FILE,--from", options.files,
                      "Saved output of ibnetdiscover, iblinkinfo or ibqueryerrors, oldest first (default: scan now)")
          ->type_name("FILE");
  auto* fleet = command.add_flag("--fleet", options.fleet, "Show the hub's latest scan")->excludes(files);
  command.add_flag("--send", options.send, "Scan from here, and have the hub judge and keep the result")
      ->excludes(files)
      ->excludes(fleet);
  command.add_flag("--accept", options.accept, "Stop reporting the links and switches that are gone now")
      ->excludes(files);
  command.add_flag("--ports", options.ports, "List each NIC's switch port");
}

void add_drops_options(CLI::App& command, DropsOptions& options) {
  auto* files =
      command
          .add_option(
              "FILE,--from", options.files,
              "pcap or pcapng captures of sFlow, mirrored or plain traffic (default: what the hub has received)")
          ->type_name("FILE");
  add_value(command, "--minutes", options.minutes, "N", "Minutes of the hub's history to show (default: 60)")
      ->excludes(files);
  command.add_flag("--packets", options.packets, "Print each RoCE packet's headers instead")->needs(files);
}

void add_silence_options(CLI::App& command, SilenceOptions& options) {
  // An empty value, as from an unset variable, would widen the silence.
  const auto add = [&](const char* name, std::string& value, const char* type, const char* description) {
    return add_value(command, name, value, type, description)->check([](const std::string& text) -> std::string {
      return text.empty() ? "it must not be empty" : "";
    });
  };
  SilenceRequest& request = options.request;
  add("--node", request.node, "NODES",
      "Nodes, such as gpu[1-4]. Alone, it covers only the findings that they have now");
  add("--job", request.job, "JOB", "The job whose --finding it is, if several jobs have that finding");
  auto* rule = add("--rule", request.rule, "RULE", "Every finding of this rule, even a new one, on --node or on all");
  add("--finding", request.finding, "ID", "One open finding, by the id in a notification or in `status --json`")
      ->excludes(rule);
  add("--for", options.duration, "DURATION", "How long, such as 30m, 12h or 7d; at most 90d")->required();
  add("--reason", request.reason, "TEXT", "Why, for whoever reads `gpuward status`")->required();
}

void add_period_options(CLI::App& command, FleetOptions& options) {
  auto* whole = add_value(
      command, "--period", options.period.whole, "WHEN",
      "A year, quarter, month or day, as 2025-Q3 or 2025-09 (default: the hub's last 30 days, or all of a file)");
  add_value(command, "--start", options.period.start, "TIME",
            "The start in local time, such as 2025-09-25 or 2025-09-25T14:00")
      ->excludes(whole);
  add_value(command, "--end", options.period.end, "TIME", "The end in local time (exclusive)")->excludes(whole);
}

void add_rate_option(CLI::App& command, FleetOptions& options) {
  add_value(command, "--rate", options.rates, "[TYPE=]PRICE",
            "The price of a GPU-hour, for one GPU type or for all (default: cost.rates)");
}

void add_grouping_option(CLI::App& command, FleetOptions& options) {
  command.add_option("--by", options.by, "What to group the totals by (default: account)")
      ->check(CLI::IsMember(fleet::kGroupings));
}

void add_goodput_options(CLI::App& command, FleetOptions& options) {
  add_period_options(command, options);
  add_grouping_option(command, options);
  add_value(command, "--account", options.account, "NAME", "Only the jobs of this account");
  add_value(command, "--job", options.job, "JOB", "One job, across all its attempts; its owner may ask for this too")
      ->check([](const std::string& id) { return id.empty() ? "name a job" : ""; })
      ->excludes("--period", "--start", "--end", "--by", "--account");
}

void add_bill_options(CLI::App& command, FleetOptions& options) {
  add_period_options(command, options);
  add_rate_option(command, options);
  add_grouping_option(command, options);
  auto* files = add_value(command, "--sacct,--from", options.sacct, "FILE",
                          "Saved output of `sacct -P`, instead of the hub; - is standard input");
  add_value(command, "--utilization", options.utilization, "FILE",
            "A table with the JobID and utilization of the --sacct jobs")
      ->needs(files);
  command
      .add_option("--date-order", options.date_order, "The day and month order of ambiguous dates such as 01/02/2024")
      ->check(CLI::IsMember({"dmy", "mdy"}))
      ->needs(files);
  command
      .add_flag("--skip-bad-rows", options.skip_bad_rows, "Skip unreadable rows, and mark the figures as incomplete")
      ->needs(files);
}

void add_reliability_options(CLI::App& command, FleetOptions& options) {
  add_period_options(command, options);
  auto* trace = add_value(command, "--from", options.trace, "FILE", "A fault trace, as JSON or CSV, instead of the hub")
                    ->excludes("--period", "--start", "--end");
  command.add_option("--nodes", options.fleet_nodes, "The number of nodes that the trace covers")
      ->check(CLI::Range(1, 10'000'000))
      ->needs(trace);
  command.add_option("--days", options.days, "The number of days that the trace covers")
      ->check(CLI::Range(0.001, 36600.0))
      ->needs(trace);
  command.add_option("--gpus-per-node", options.gpus_per_node, "GPUs per node, to compute the GPU-hours lost")
      ->check(CLI::Range(1, 1024))
      ->needs(trace);
}

void add_rollout_options(CLI::App& command, FleetOptions& options) {
  auto* nodes =
      command.add_option("NODES", options.nodes, "Nodes, such as gpu[1-64], or all (default: show the last rollout)");
  command.footer("After the options, give -- and the command that updates a node. It runs there with no shell.");
  add_value(command, "--expect", options.versions, "COMPONENT=VERSION",
            "The version required after the update, such as driver=570.124.06")
      ->allow_extra_args(false)
      ->needs(nodes);
  add_value(command, "--max-out", options.max_out, "N|N%",
            "The maximum out of service, including nodes already down (default: update one at a time)")
      ->needs(nodes);
  command.add_flag("--reboot", options.reboot, "Reboot each node after the command")->needs(nodes);
  auto* resume = command.add_flag("--resume", options.resume, "Continue the last rollout")->excludes(nodes);
  command.add_flag("--abort", options.abort, "Stop the rollout, and resume the nodes that it has not changed")
      ->excludes(nodes, resume);
}

void add_test_options(CLI::App& command, FleetOptions& options) {
  const std::vector<CLI::Option*> choices{
      command.add_option("NODES", options.nodes, "Nodes, such as gpu[1-64], or all (default: show the last test)"),
      add_value(command, "--job", options.job, "JOB", "Test the nodes of this job"),
      command.add_flag("--suspects", options.suspects, "Test the nodes that `why` has suspected in the last 30 days"),
      command.add_flag("--resume", options.resume, "Go on with a test that was cut off"),
      command.add_flag("--abort", options.abort, "Return the nodes of a test that was cut off")};
  for (size_t i = 0; i < choices.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) choices[i]->excludes(choices[earlier]);
  }
  add_value(command, "--duration", options.duration, "DURATION", "Burn the nodes in for this long, such as 30m or 12h")
      ->excludes("--resume")
      ->excludes("--abort");
}

void add_fleet_commands(CLI::App& parent, const Globals& globals, FleetOptions& options, CommandAction& chosen) {
  const auto add = [&](const char* name, const char* description, CommandAction action = nullptr) -> CLI::App& {
    auto* command = parent.add_subcommand(name, description);
    if (action) command->add_flag("--dry-run", options.dry_run, "Show what would be done, without doing it");
    if (!action)
      add_value(*command, "--html", options.html, "FILE", "Also write a self-contained page; - is standard output");
    if (!action) action = [&globals, &options, name] { return fleet_report(globals, name, options); };
    auto* csv = command->add_flag("--csv", options.csv, "Print the main table as CSV");
    add_value(*command, "--table", options.table, "KEY", "Print another table, named by its key in the JSON")
        ->needs(csv);
    return *command->callback([&chosen, action] { chosen = action; });
  };
  auto& inventory = add("inventory", "GPUs and NICs by serial number, their versions, drift and changes");
  inventory
      .add_option(
          "--want", options.versions,
          "The version to measure drift from, such as driver=570.124.06 (default: fleet.wanted, or the most common)")
      ->type_name("COMPONENT=VERSION");
  inventory.add_flag("--all", options.all_parts, "List every part");
  add_goodput_options(add("goodput", "Productive GPU-hours, and the rest by cause, node and job"), options);
  auto& chargeback = add("chargeback", "GPU-hours and their cost by account, user or partition");
  add_bill_options(chargeback, options);
  auto* credit = chargeback.add_flag_callback(
      "--credit-hardware", [&] { options.credit_hardware = true; },
      "Credit the GPU time that jobs lost to faulty hardware (default: cost.credit_hardware)");
  chargeback
      .add_flag_callback(
          "--no-credit", [&] { options.credit_hardware = false; }, "Bill that time, whatever the config says")
      ->excludes(credit);
  auto& usage = add("usage", "Allocated against used GPU time, and the largest waste");
  add_bill_options(usage, options);
  usage.add_option("--target", options.target, "The target utilisation, from 0 to 1 (default: cost.target)")
      ->check(CLI::Range(0.0, 1.0));
  auto& advise = add("advise", "Savings from MIG, time-slicing, spot capacity and power caps");
  add_period_options(advise, options);
  add_rate_option(advise, options);
  add_reliability_options(add("reliability", "Failure rates, MTBF, repair times, GPU-hours lost and lemon nodes"),
                          options);
  add_period_options(add("repairs", "Nodes that are out of service, their repair progress, and finished repairs"),
                     options);
  add_period_options(add("would-drain", "The drains that enforce mode would have made on nodes that only observe"),
                     options);
  add("cooling", "Inlet temperatures and fan speeds by rack");

  add_rollout_options(add("rollout", "Update nodes gradually, without disturbing jobs; exits 2 if it stops",
                          [&] { return fleet_rollout(globals, options); }),
                      options);
  auto& diag = add("diag", "Show which nodes are overdue for a DCGM diagnostic, or test them",
                   [&] { return fleet_diag(globals, options); });
  diag.add_option("NODES", options.nodes, "Nodes, such as gpu[1-64] (default: all)");
  auto* run = diag.add_flag("--run", options.run, "Test the idle nodes that are due, within fleet.windows");
  diag.add_flag("--now", options.now, "Test nodes even if they are not due or outside fleet.windows")->needs(run);
  diag.add_option("--level", options.level, "The DCGM level (default: fleet.diag_level)")
      ->check(CLI::Range(1, 4))
      ->needs(run);
  add_test_options(add("test", "Test idle nodes and the links between them against the fleet; exits 2 unless all pass",
                       [&] { return fleet_test(globals, options); }),
                   options);
  auto& hold = add("hold", "Take nodes out of service, letting their jobs finish",
                   [&] { return fleet_hold(globals, options, true); });
  hold.add_option("NODES", options.nodes, "Nodes, such as gpu[1-4]")->required();
  add_value(hold, "--reason", options.reason, "TEXT", "The reason, shown with the node's state");
  auto& release =
      add("release", "Resume nodes that gpuward drained or holds", [&] { return fleet_hold(globals, options, false); });
  release.add_option("NODES", options.nodes, "Nodes, such as gpu[1-4]")->required();
  release.add_flag("--verify", options.verify, "Resume them only if they pass the deep checks");
  auto& power =
      add("power", "Show the nodes' power caps, or set this node's", [&] { return fleet_power(globals, options); });
  auto* apply = power.add_flag("--apply", options.apply, "Cap or restore this node's GPUs according to power.windows");
  power.add_flag("--restore", options.restore, "Restore the original power limits of this node's GPUs")
      ->excludes(apply);
  add("bundle", "Print this node's evidence for a ticket or an RMA").callback([&] {
    chosen = [&] { return fleet_bundle(globals, options); };
  });
  parent.add_subcommand("work", "Internal: run one step of a fleet command on this node")->callback([&] {
    chosen = [&] { return fleet_work(globals); };
  });
}

Help help_of(const CLI::App& command, const std::string& path) {
  Help help{path, command.get_description(), command.get_footer()};
  for (const auto* option : command.get_options()) {
    if (option == command.get_help_ptr() || option->get_group().empty()) continue;
    Help::Option& own = help.options.emplace_back(Help::Option{.description = option->get_description()});
    for (const auto& name : option->get_lnames()) own.flags.push_back("--" + name);
    const std::string type = option->get_type_name();  // "TEXT:{a,b}" where there are choices.
    own.value = own.flags.empty()                 ? option->get_name()
                : option->get_expected_max() == 0 ? ""
                                                  : type.substr(0, type.find(':'));
    if (const auto choices = after(type, ":{")) {
      for (const auto choice : split(choices->substr(0, choices->find('}')), ',')) own.choices.emplace_back(choice);
    }
  }
  for (const auto* each : command.get_subcommands({}))
    help.commands.push_back(help_of(*each, path + " " + each->get_name()));
  return help;
}

// Finds the subcommand's name after any global options.
Strings::const_iterator find_command(const Strings& arguments) {
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-')) {
    const bool takes_value = *word == "--config" || *word == "--root" || *word == "--hub";
    if (++word != arguments.end() && takes_value) ++word;
  }
  return word;
}

Result<int> run(Strings arguments) {
  // A hook must not fail even for a mistake in its own arguments, so the usual parser never sees them.
  const auto command = find_command(arguments);
  if (command != arguments.end() && *command == "hook") {
    arguments.erase(command);
    if (std::erase(arguments, "--verbose") + std::erase(arguments, "-v") > 0) os::enable_debug_log();
    return hook::supervise(arguments);
  }

  CLI::App app("Finds failing GPU hardware, identifies the jobs that it affects, and drains the node.", "gpuward");
  Globals globals;
  app.fallthrough();
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", "gpuward " GPUWARD_VERSION);
  add_value(app, "--config", globals.config, "FILE",
            "The config file (default: /etc/gpuward/gpuward.toml, if it exists)");
  add_value(app, "--root", globals.root, "DIR", "Read and write all files under this directory instead of /");
  add_value(app, "--hub", globals.hub, "URL", "The hub's URL (default: hub.url in the config)");
  app.add_flag("--json", globals.json, "Print the result as JSON");
  app.add_flag("-v,--verbose", globals.verbose, "Log debug messages, and show notes on how results were reached");

  CommandAction chosen;
  const auto add_to = [&](CLI::App* parent, const char* name, const char* description, CommandAction action) {
    return parent->add_subcommand(name, description)->callback([&chosen, action] { chosen = action; });
  };
  const auto add = std::bind_front(add_to, &app);
  // A group runs `fallback` if none of its subcommands is named.
  const auto add_group = [&](const char* name, const char* description, CommandAction fallback) {
    return app.add_subcommand(name, description)->require_subcommand(0, 1)->callback([&chosen, fallback] {
      if (!chosen) chosen = fallback;
    });
  };

  InitOptions init_options;
  auto* init_command =
      add("init", "Write the config of this healthy node or of the head node, and list what is missing",
          [&] { return init(globals, init_options); });
  init_command->add_flag("--force", init_options.force, "Replace an existing config, even from a node with faults");
  init_command->add_flag("--manifest", init_options.manifest,
                         "Also write manifest.json beside it: PCI devices, InfiniBand, Ethernet and disks");
  init_command->add_flag("--dry-run", init_options.dry_run, "Show the config without writing it");
  init_command
      ->add_option("--role", init_options.role, "What this machine is (default: head on a controller with no GPU)")
      ->check(CLI::IsMember({"node", "head"}));
  init_command->add_flag("--strict", init_options.strict, "Exit 2 if anything is marked MISSING");

  CheckOptions check_options;
  auto* check_command = add("check", "Check this node's health, read-only; exits 0 ok, 1 warn, 2 critical, 3 unknown",
                            [&] { return check(globals, check_options); });
  check_command->add_option("NAME", check_options.names, "Checks to run (default: those of the profile)");
  check_command
      ->add_option("--profile", check_options.profile,
                   "The set of checks, timeout and DCGM level to use (default: periodic)")
      ->check(CLI::IsMember({"prolog", "epilog", "periodic", "deep"}));
  check_command->add_flag("--list", check_options.list, "List the checks");

  bool only_show = false;
  add("accept-hardware", "Accept the current GPUs, NVLinks and RDMA ports as expected, after a planned removal",
      with_config(globals, accept_hardware, only_show))
      ->add_flag("--dry-run", only_show, "Show which findings would clear, without changing anything");

  // These are declared only for --help. The supervisor parses a hook's arguments.
  auto* hook_command = app.add_subcommand("hook", "Check and act as Slurm's prolog, epilog or periodic health check");
  hook_command->add_flag("--dry-run")->description("Show what would be done, without doing it");
  hook_command->add_subcommand("prolog", "Run before a job; exits 1 only to requeue the job on another node");
  hook_command->add_subcommand("epilog", "Run after a job");
  hook_command->add_subcommand("periodic", "Run as Slurm's HealthCheckProgram");

  Strings files;
  add("logs", "Explain a kernel, Fabric Manager or NCCL log; same exit codes as check",
      [&] { return logs(globals, files); })
      ->add_option("FILE,--from", files, "Logs, plain or gzipped (default: standard input)")
      ->type_name("FILE");

  ReportOptions report_options;
  auto* report_command = add("report", "Show where a job's GPU time went, and what to do about it",
                             with_config(globals, report_card, report_options));
  auto* jobs = report_command->add_option("JOB", report_options.jobs,
                                          "Jobs, arrays or tasks such as 12_3 (default: $SLURM_JOB_ID)");
  auto* attempt = add_value(*report_command, "--attempt", report_options.attempt, "N",
                            "Which attempt of a requeued job, from 0 (default: the latest)");
  auto* html = add_value(*report_command, "--html", report_options.html, "FILE",
                         "Also write the card as one self-contained page");
  auto* link =
      report_command->add_flag("--link", report_options.link, "Print a signed link to the card on the hub's page")
          ->excludes(html);
  add_file_options(*report_command, report_options.from);
  report_command->get_option("--from")->excludes(jobs, attempt, link);
  report_command->add_flag("--compare", report_options.compare, "Compare each run with the first");

  WhyOptions why_options;
  add_why_options(*add("why", "Find the rank, the line of code or the hardware that made a job hang, slow down or fail",
                       with_config(globals, explain_why, why_options)),
                  why_options);

  RunOptions run_options;
  add_run_options(
      *add("run", "Run a job's command, explain its end in its own output, and restart it when that can help",
           [&] { return run_command(globals, run_options); }),
      run_options);

  auto* fabric_command =
      add_group("fabric", "Scan InfiniBand, verify PFC and ECN, explain dropped packets, and show GPU-to-NIC paths",
                [] { return failure("name what to do: `gpuward fabric scan`, `verify`, `drops` or `topology`"); });
  const auto add_fabric = std::bind_front(add_to, fabric_command);
  ScanOptions scan_options;
  add_scan_options(
      *add_fabric("scan", "Find the bad links and switches of an InfiniBand fabric; same exit codes as check",
                  with_config(globals, fabric_scan, scan_options)),
      scan_options);
  VerifyOptions verify_options;
  add_verify_options(*add_fabric("verify", "Compare each RoCE NIC with its switch port; same exit codes as check",
                                 [&] { return fabric_verify(globals, verify_options); }),
                     verify_options);
  DropsOptions drops_options;
  add_drops_options(
      *add_fabric("drops", "Group dropped packets and RoCE errors by port, reason and flow, and name their jobs",
                  [&] { return fabric_drops(globals, drops_options); }),
      drops_options);
  std::string topology_file;
  add_fabric("topology", "Show each GPU's nearest NIC, slow PCIe links, ACS and peer memory",
             with_config(globals, fabric_topology, topology_file))
      ->add_option("FILE,--from", topology_file, "NCCL's topology XML (default: this node)")
      ->type_name("FILE");

  FleetOptions fleet_options;
  auto* fleet_command =
      add_group("fleet", "Rolling updates, tests, diagnostics, inventory, repairs, goodput, chargeback and savings",
                [] { return failure("name what to do; `gpuward fleet --help` lists it all"); });
  add_fleet_commands(*fleet_command, globals, fleet_options, chosen);

  bool dry_run = false;
  add("agent", "Watch this node, act on faults, and serve /metrics", [&] {
    return run_agent(globals, dry_run);
  })->add_flag("--dry-run", dry_run, "Never drain or resume, whatever the config says");

  auto* hub_command =
      add_group("hub", "Collect the cluster's metrics, findings and jobs, and serve the web page and the API",
                [&] { return run_hub(globals); });
  TokenOptions token_options;
  for (const bool revoke : {false, true}) {
    auto* each = revoke
                     ? hub_command->add_subcommand("revoke", "Revoke all tokens and links of a node, operator or user")
                     : hub_command->add_subcommand("token", "Create a token; run it on the hub's machine");
    add_value(*each, "--node", token_options.nodes, "NODES", "For the agents of these nodes, such as gpu[1-4]");
    add_value(*each, "--operator", token_options.operator_name, "NAME", "For an operator or a dashboard");
    if (revoke) add_value(*each, "--user", token_options.user, "NAME", "For a user's signed links");
    each->add_flag("--enrolment", token_options.enrolment,
                   "For the key with which nodes enrol where there is no MUNGE");
    each->callback([&, revoke] {
      token_options.revoke = revoke;
      chosen = with_config(globals, tokens, token_options);
    });
  }

  std::string admitted;
  add_value(*add_to(hub_command, "admit", "Let nodes that were revoked, reinstalled or moved enrol again",
                    with_config(globals, admit_nodes, admitted)),
            "--node", admitted, "NODES", "The nodes, such as gpu[1-4]")
      ->required();

  std::string backup;
  add_to(hub_command, "backup", "Copy the hub's database to a file, while it runs",
         [&] { return back_up_hub(globals, backup); })
      ->add_option("FILE", backup, "The backup file; it is replaced once the copy is complete")
      ->required();
  add_to(hub_command, "restore", "Replace a stopped hub's database with a backup",
         with_config(globals, restore_hub, backup))
      ->add_option("FILE", backup, "A file written by `hub backup`")
      ->required();

  StatusOptions status_options;
  auto* status_command = add("status", "Show the cluster's health, and why each node is out of service",
                             with_config(globals, status, status_options));
  status_command->add_option("NODES", status_options.nodes,
                             "Nodes to show in full, such as gpu[1-4] (default: those that need attention)");
  status_command->add_flag("--link", status_options.link, "Print a signed link to the hub's page");

  JobsOptions jobs_options;
  add_jobs_options(*add("jobs", "List your jobs, or as an operator everyone's, each with its verdict",
                        with_config(globals, list_jobs, jobs_options)),
                   jobs_options);
  TopOptions top_options;
  add_top_options(*add("top", "Show the cluster, a node or your own jobs live", with_config(globals, top, top_options)),
                  top_options);

  SilenceOptions silence_options;
  const CommandAction list = with_config(globals, list_silences, silence_options);
  auto* silence_command =
      add_group("silence", "Stop notifications about a node, a rule or a finding for a while", list);
  add_silence_options(*add_to(silence_command, "add", "Add a silence; it drains and resumes no node",
                              with_config(globals, add_silence, silence_options)),
                      silence_options);
  add_to(silence_command, "list", "List the active silences", list);
  add_to(silence_command, "remove", "End silences now", with_config(globals, remove_silences, silence_options))
      ->add_option("ID", silence_options.ids, "Their numbers, from `silence list`")
      ->required();

  std::string rule;
  bool gathers = false;
  auto* runbook_command = add("runbook", "What a finding or a symptom means and what to do",
                              [&] { return runbook(globals, rule, gathers); });
  runbook_command->add_option("RULE", rule,
                              "A rule id, a symptom id, or an Xid code such as 79 (default: list the ids)");
  runbook_command->add_option_function<std::string>(
      "CODE", [&](const std::string& code) { rule += " " + code; }, "An Xid code, after `xid` or `gpu.xid`");
  runbook_command->add_flag("--gather", gathers, "Look for a symptom's cause on this node");

  std::string scenario;
  std::string demo_html = "gpuward-card.html";
  bool serve = false;
  auto* demo_command = add("demo", "Run a simulated cluster, inject faults, and write a job's card",
                           [&] { return run_demo(scenario, demo_html, serve); });
  demo_command->add_option("SCENARIO", scenario, "A scenario file (default: the built-in tour)");
  add_value(*demo_command, "--html", demo_html, "FILE", "Where to write the card (default: gpuward-card.html)");
  demo_command->add_flag("--serve", serve, "Keep the hub's page up until interrupted");

  add("completion", "Print the completion script for Bash", [&] {
    print(bash_completion(help_of(app, "gpuward")));
    return 0;
  });
  std::string manual;
  add("manual", "Write the man pages",
      [&] { return write_manual(help_of(app, "gpuward"), manual).map([] { return 0; }); })
      ->add_option("DIR", manual, "The directory that gets man1 and man5")
      ->required();

  Strings names;
  for (const auto* each : app.get_subcommands({})) names.push_back(each->get_name());
  if (command != arguments.end() && !has(names, *command)) {
    const std::string hint = suggestion(*command, names);
    return failure("there is no command \"{}\"{}", *command, hint.empty() ? "; see `gpuward --help`" : hint);
  }
  const std::string command_name = command == arguments.end() ? "" : *command;
  try {
    // What follows is another program's command line, which the parser would go on reading as ours.
    if (const auto rest = std::ranges::find(arguments, "--");
        rest != arguments.end() && command < rest &&
        (*command == "run" || (has(arguments, "rollout") && *command == "fleet"))) {
      (*command == "run" ? run_options.command : fleet_options.command).assign(rest + 1, arguments.end());
      arguments.erase(rest, arguments.end());
    }
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const bool lacks_separator = app.got_subcommand("run") && run_options.command.empty();
    if (lacks_separator && dynamic_cast<const CLI::ExtrasError*>(&error)) return run_command(globals, run_options);
    std::string_view message = error.what();
    take(message, "gpuward: ");
    return failure("{}; see `gpuward --help`", message);
  }
  if (!chosen) return failure("name a command: {}", join(names, ", "));
  if (!globals.root.empty() && !os::is_directory(globals.root))
    return failure("--root {} is not a directory", globals.root);
  if (globals.verbose) os::enable_debug_log();  // A reload runs the same command line, so it keeps the flag.
  // The other commands are servers, or show a screen or their own progress.
  if (has(Strings{"check", "logs", "why", "report", "status", "jobs", "fabric", "fleet", "init"}, command_name))
    os::start_progress();
  return chosen();
}

}  // namespace
}  // namespace gpuward::cli

int main(int argc, char** argv) {
  using namespace gpuward;
  Result<int> result;
  try {
    result = cli::run(Strings(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    result = failure("internal error: {}", error.what());
  }
  os::end_progress();
  if (!result) fmt::print(stderr, "gpuward: {}\n", printable(result.error(), 1000));
  fflush(nullptr);
  _exit(result.value_or(cli::kErrorExit));  // A reader's thread may still be stuck.
}
