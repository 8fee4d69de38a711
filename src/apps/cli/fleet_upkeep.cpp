#include <sys/resource.h>

#include <csignal>

#include "analysis/alerts/silences.hpp"
#include "apps/cli/fabric.hpp"
#include "apps/cli/fleet.hpp"
#include "apps/cli/hub_calls.hpp"
#include "base/os/log.hpp"
#include "base/os/text_source.hpp"
#include "protocol/hub_client.hpp"
#include "services/maintenance/diag.hpp"
#include "services/maintenance/evidence.hpp"
#include "services/maintenance/fleet_test.hpp"
#include "services/maintenance/holds.hpp"
#include "services/maintenance/power.hpp"
#include "services/maintenance/rollout.hpp"

namespace gpuward::cli {
namespace {

constexpr int kNotDoneExit = 2;

Result<int> show_outcome(const Globals& globals, const FleetOptions& options,
                         const Result<maintenance::Outcome>& outcome) {
  return outcome ? show(globals, options, outcome->view, outcome->undone > 0 ? kNotDoneExit : 0) : failure(outcome);
}

// The hub only displays progress, so the work continues without it.
auto publisher_for(const Config& config, const os::Root& root) {
  return [settings = config.hub, is_wanted = root.is_real() || !config.hub.url.empty(), has_failed = false](
             std::string_view name, const std::string& record) mutable {
    if (!is_wanted) return;
    const auto kept =
        protocol::Client::for_user(settings).post(fmt::format("fleet/{}/record", name), record, os::Deadline::in(3));
    if (!std::exchange(has_failed, !kept) && !kept)
      os::log_warning("cannot send progress to the hub, so its page will not show it: {}", kept.error());
  };
}

Result<maintenance::Context> site_of(const Globals& globals, const FleetOptions& options) {
  const os::Root root(globals.root);
  auto config = config_of(globals);
  if (!config) return failure(config);
  config->fleet.diag_level = options.level.value_or(config->fleet.diag_level);
  const auto scheduler = open_scheduler(*config, root, kMinute);
  if (!scheduler) return failure("under --root, Slurm is reached only if slurm.bin_dir names its commands");
  return maintenance::Context{*config, root, scheduler, publisher_for(*config, root), options.dry_run};
}

Result<fleet::Rollout> begin_rollout(const maintenance::Context& site, const FleetOptions& options) {
  if (options.command.empty())
    return failure("give the command that updates a node, as `gpuward fleet rollout gpu[1-8] -- /opt/update`");
  if (!options.max_out.empty() && !fleet::limit_of(options.max_out, 1))
    return failure("--max-out takes a number of nodes or a percentage, as 4 or 10%");
  return versions_in(options.versions).and_then([&](const Versions& expected) {
    return maintenance::start_rollout(site, {"", options.command, expected, options.reboot, options.max_out},
                                      options.nodes);
  });
}

Result<std::string> nodes_to_test(const Config& config, const FleetOptions& options) {
  if (!options.nodes.empty()) return options.nodes;
  auto hub = protocol::Client::for_user(config.hub);
  if (!options.job.empty()) {
    return check_job_id(options.job)
        .and_then([&] { return ask_hub(hub, "jobs/" + os::url_encoded(options.job)); })
        .and_then(decode_as<protocol::JobView>)
        .and_then([](const protocol::JobView& view) -> Result<std::string> {
          if (view.job.nodes.empty()) return failure("the hub knows no node of that job");
          return join(view.job.nodes, ",");
        });
  }
  const auto nodes = all_pages<protocol::NodeView>(hub, "nodes");
  if (!nodes) return failure(nodes);
  Strings names;
  for (const auto& node : *nodes) {
    if (node.suspected_in > 0) names.push_back(node.name);
  }
  if (names.empty()) return failure("no node has been a suspect in the last 30 days");
  return join(names, ",");
}

Result<maintenance::Outcome> run_test(const maintenance::Context& site, const Config& config,
                                      const FleetOptions& options) {
  constexpr double kLongestBurnIn = 7 * kDay;
  if (options.abort) return maintenance::abort_test(site);
  const auto duration = options.duration.empty() ? 0 : alerts::parse_duration(options.duration);
  if (!duration) return failure("--duration: {}", duration.error());
  if (*duration > kLongestBurnIn) return failure("--duration is at most 7d");
  maintenance::TestRequest request{.duration_s = *duration};
  for (const auto& port : known_switch_ports(site.root, config))
    request.switches[{port.node, port.nic}] = port.switch_name;
  // Every node has a connection of its own at once.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  if (options.resume) return maintenance::resume_test(site, request);
  return nodes_to_test(config, options).and_then([&](const std::string& nodes) {
    request.nodes = nodes;
    return maintenance::start_test(site, request);
  });
}

}  // namespace

Result<int> fleet_test(const Globals& globals, const FleetOptions& options) {
  if (options.nodes.empty() && options.job.empty() && !options.suspects && !options.resume && !options.abort) {
    if (!options.duration.empty() || options.dry_run)
      return failure("name the nodes, as gpu[1-4], or use --job or --suspects");
    return show_outcome(globals, options, maintenance::last_test({.root = os::Root(globals.root)}));
  }
  return show_outcome(globals, options, site_of(globals, options).and_then([&](const maintenance::Context& site) {
    return config_of(globals).and_then([&](const Config& config) { return run_test(site, config, options); });
  }));
}

Result<int> fleet_rollout(const Globals& globals, const FleetOptions& options) {
  if (options.nodes.empty() && !options.resume && !options.abort) {
    const auto rollout =
        maintenance::Context{.root = os::Root(globals.root)}.load_record("rollout", fleet::decode_rollout);
    return show(globals, options, rollout.map([](const fleet::Rollout& last) { return fleet::view_of(last); }));
  }
  const auto site = site_of(globals, options);
  if (!site) return failure(site);
  const auto rollout = options.abort    ? maintenance::abort_rollout(*site)
                       : options.resume ? maintenance::resume_rollout(*site)
                                        : begin_rollout(*site, options);
  if (!rollout) return failure(rollout);
  fleet::View view = fleet::view_of(*rollout);
  if (options.dry_run) view.headline = "This was a dry run, and changed nothing.";
  return show(globals, options, view, rollout->is_over() || options.dry_run ? 0 : kNotDoneExit);
}

Result<int> fleet_diag(const Globals& globals, const FleetOptions& options) {
  return show_outcome(globals, options, site_of(globals, options).and_then([&](const maintenance::Context& site) {
    return maintenance::diagnose(site, {options.nodes, options.run, options.now});
  }));
}

Result<int> fleet_hold(const Globals& globals, const FleetOptions& options, bool holds) {
  if (trim(options.nodes).empty()) return failure("name the nodes, as gpu[1-4]");
  const auto outcome = site_of(globals, options).and_then([&](const maintenance::Context& site) {
    return holds ? maintenance::hold(site, options.nodes, options.reason)
                 : maintenance::release(site, options.nodes, options.verify);
  });
  return show_outcome(globals, options, outcome);
}

Result<int> fleet_power(const Globals& globals, const FleetOptions& options) {
  if (!options.apply && !options.restore) return fleet_report(globals, "power", options);
  // A mistake in the config must not keep a cap in place.
  const auto config = config_of(globals);
  if (!config && !options.restore) return failure(config);
  const os::Root root(globals.root);
  const checks::Context place{root, os::Deadline::in(kMinute), !options.dry_run,
                              node::Monitor(config.value_or(Config{}), root, false).node_name()};
  const bool caps = options.apply && maintenance::is_off_peak(config->power);
  return show(globals, options,
              maintenance::set_power(place, caps ? std::optional(config->power.ratio) : std::nullopt));
}

Result<int> fleet_bundle(const Globals& globals, const FleetOptions& options) {
  return show(globals, options, config_of(globals).map([&](const Config& config) {
    node::Monitor monitor(config, os::Root(globals.root), false);
    return maintenance::bundle_of(maintenance::gather_evidence(monitor));
  }));
}

Result<int> fleet_work(const Globals& globals) {
  const auto config = config_of(globals);
  if (!config) return failure(config);
  const auto order = os::read_text("-", size_t{1} << 20).and_then(maintenance::decode_order);
  if (!order)
    return failure("`fleet work` takes an order from another fleet command on standard input; {}", order.error());
  signal(SIGHUP, [](int) {});  // A lost connection must not end an update half way.
  print(maintenance::encode_answer(maintenance::carry_out(*order, *config, os::Root(globals.root))));
  return 0;
}

}  // namespace gpuward::cli
