#include "services/maintenance/repair.hpp"

#include "analysis/drain_policy/policy.hpp"
#include "base/os/log.hpp"
#include "base/os/paths.hpp"
#include "protocol/hub_client.hpp"
#include "services/maintenance/burn_in.hpp"
#include "services/maintenance/context.hpp"
#include "services/maintenance/evidence.hpp"
#include "services/maintenance/proof.hpp"
#include "services/maintenance/verification.hpp"
#include "services/remediation/action_log.hpp"
#include "sources/gpu/nvidia/release.hpp"

namespace gpuward::maintenance {
namespace {

constexpr double kRebootWaitFactor = 15;  // A reboot has this many times repair.proof_s to show that it worked.

Result<> systemctl(const checks::Context& context, const std::string& verb, Strings units) {
  if (units.empty()) return {};
  units.insert(units.begin(), {"systemctl", verb, "--"});
  return context.output_of(std::move(units)).map([](auto&&) {});
}

// A log that cannot be written keeps the line under /run, and stops no repair.
void log_action(node::Monitor& monitor, const std::string& action, const std::string& summary) {
  const auto logged =
      remediation::append_to_action_log(monitor.root(), monitor.node_name(), "agent", {action, summary});
  const auto level = action == "hold" || action.ends_with("-failed") ? os::LogLevel::Error
                     : logged                                        ? os::LogLevel::Info
                                                                     : os::LogLevel::Warning;
  os::write_log_line(level, summary + (logged ? "" : "; " + logged.error()));
}

}  // namespace

Repair next_repair(const remediation::Drain& drain, bool is_clear, const fleet::RepairSettings& settings, double now) {
  if (drain.held) return Repair::Nothing;
  if (is_clear) return drain.is_unverified() ? Repair::Verify : Repair::Nothing;
  Action needed = Action::None;
  for (const auto& cause : drain.causes) needed = std::max(needed, cause.finding.action);
  const bool has_rebooted = has(drain.repairs, "reboot");
  if (drain.is_unverified() && now - *drain.repaired_at < settings.proof_s * (has_rebooted ? kRebootWaitFactor : 1))
    return Repair::Nothing;
  if (needed == Action::ResetGpu && settings.reset_gpus && drain.repairs.empty()) return Repair::Reset;
  // A reboot by someone else counts as an attempt too, and the node may still be starting.
  const bool is_fresh = std::ranges::any_of(drain.causes, &remediation::Cause::rebooted) && !drain.is_unverified();
  if ((needed == Action::ResetGpu || needed == Action::Reboot) && settings.reboot && !has_rebooted && !is_fresh)
    return Repair::Reboot;
  return drain.is_unverified() ? Repair::Hold : Repair::Nothing;
}

Result<> Repairer::change(const remediation::Drain& drain, const std::function<void(remediation::Drain&)>& edit) {
  return monitor_.state().update([&](remediation::NodeState& state) {
    if (state.drain && state.drain->reason == drain.reason) edit(*state.drain);
  });
}

Result<> Repairer::step(const Assessment& latest) {
  const auto drain = monitor_.state().read().drain;
  if (!drain || !drain->confirmed) return {};
  // An agent that ended in the middle of a reset left them stopped.
  if (!drain->stopped_services.empty()) return restart_services(*drain, drain->stopped_services);
  // A full disk has no room for the evidence, which is no reason to leave the node broken.
  const Result<> bundled = drain->is_bundled ? Result<>() : bundle(*drain);
  if (!drain->is_bundled && bundled) return {};
  return repair(*drain, latest).and_then([&] { return bundled; });
}

Result<> Repairer::bundle(const remediation::Drain& drain) {
  const auto path = keep_bundle(monitor_.root(), gather_evidence(monitor_));
  if (!path) return failure(path);
  log_action(monitor_, drain.held ? "rma-bundle" : "bundle",
             fmt::format("{} is in {}", drain.held ? "the RMA bundle" : "the evidence", *path));
  return change(drain, [](remediation::Drain& own) { own.is_bundled = true; });
}

Result<> Repairer::repair(const remediation::Drain& drain, const Assessment& latest) {
  const auto state = monitor_.state().read();
  remediation::Drain as_verified = drain;
  as_verified.repaired_at.reset();
  const bool is_clear = !resume_obstacle(as_verified, state, latest);
  const Repair next = next_repair(drain, is_clear, monitor_.config().repair, os::now().wall);
  if (next == Repair::Nothing) return {};
  const auto node = scheduler_->node(latest.node, Context::timeout());
  if (!node || !remediation::is_our_drain(state, *node)) return node.map([](auto&&) {});
  if (next == Repair::Hold) return hold(drain, fmt::format("the {} did not help", drain.repairs.back()));
  const auto is_ready = make_room(latest.node, next);
  if (!is_ready || !*is_ready) return is_ready.map([](bool) {});
  if (next == Repair::Verify) return verify(drain);
  if (next == Repair::Reset) return begin(drain, "reset", latest).and_then([&] { return reset(drain); });
  return begin(drain, "reboot", latest).and_then([&] {
    const checks::Context context{monitor_.root(), Context::timeout()};
    return context.output_of(monitor_.config().repair.reboot_command).map([](auto&&) {});
  });
}

Result<bool> Repairer::make_room(const std::string& node, Repair repair) {
  const auto left = scheduler_->vacate(node, Context::timeout());
  if (!left) return failure(left);
  for (const auto& occupant : *left) {
    if (occupant.was_evicted) log_action(monitor_, "evict", fmt::format("evicted {} for the repair", occupant.name));
  }
  // Only a reboot disturbs work that has no GPU.
  return repair == Repair::Reboot ? left->empty() : std::ranges::none_of(*left, &scheduler::Occupant::may_use_gpus);
}

// From here the actor cannot return the node until it is verified, even after a crash. A repair that cannot be
// recorded is not begun, or a node that forgets its reboots would reboot for ever.
Result<> Repairer::begin(const remediation::Drain& drain, const std::string& repair, const Assessment& latest) {
  const Strings users = gpu_users(gather_evidence(monitor_).snapshot.observed, monitor_.config(), monitor_.root());
  if (!users.empty()) return failure("cannot {} while a GPU is in use by {}", repair, users[0]);
  const auto lock = os::lock_file(monitor_.root() / os::paths::kActorLock, Context::timeout());
  if (!lock) return failure(lock);
  const auto node = scheduler_->node(latest.node, Context::timeout());
  if (!node) return failure(node);
  if (!remediation::is_our_drain(monitor_.state().read(), *node))
    return failure("cannot {}: the node is now {}", repair, describe_state(*node));
  const auto saved = change(drain, [&](remediation::Drain& own) {
    own.repairs.push_back(repair);
    own.repaired_at = os::now().wall;
  });
  if (!saved) {
    (void)change(drain, [&](remediation::Drain& own) {
      own.repairs = drain.repairs;
      own.repaired_at = drain.repaired_at;
    });
    return failure("cannot {}, since the attempt cannot be recorded: {}", repair, saved.error());
  }
  log_action(monitor_, repair, repair == "reset" ? "resetting the GPUs" : "rebooting");
  return {};
}

// It resets all the GPUs, since NVLink peers must be reset together.
Result<> Repairer::reset(const remediation::Drain& drain) {
  const checks::Context context{monitor_.root(), os::Deadline::in(10 * kMinute), true};
  // Monitoring services keep the GPUs open, and an open GPU cannot be reset.
  Strings services = monitor_.config().repair.stop_services;
  std::erase_if(services, [&](const std::string& unit) { return !systemctl(context, "is-active", {unit}); });
  (void)change(drain, [&](remediation::Drain& own) { own.stopped_services = services; });
  if (!services.empty()) log_action(monitor_, "stop-services", "stopping for the reset: " + join(services, ", "));
  const auto done = systemctl(context, "stop", services).and_then([&]() -> Result<std::string> {
    const auto release = gpu::DriverRelease::obtain(monitor_.root(), Context::timeout());
    return release ? context.output_of({"nvidia-smi", "--gpu-reset"}) : failure(release);
  });
  const auto restarted = restart_services(drain, services);
  if (!done) {
    log_action(monitor_, "reset-failed", "the reset failed: " + done.error());
    return restarted;
  }
  const auto saved = monitor_.state().update([](remediation::NodeState& state) {
    std::erase_if(state.faults,
                  [](const remediation::Fault& fault) { return fault.finding.action == Action::ResetGpu; });
    if (state.drain) state.drain->repaired_at = os::now().wall;
  });
  return saved ? restarted : saved;
}

Result<> Repairer::restart_services(const remediation::Drain& drain, const Strings& services) {
  const auto started = systemctl({monitor_.root(), Context::timeout(), true}, "start", services);
  if (!started) log_action(monitor_, "start-services-failed", started.error());
  return change(drain, [](remediation::Drain& own) { own.stopped_services.clear(); });
}

Result<> Repairer::verify(const remediation::Drain& drain) {
  Proof proof = run_deep_checks(monitor_);
  const NodeConfig& config = monitor_.config();
  if (proof.faults.empty() && !proof.measurements.empty() && !config.hub.url.empty()) {
    const auto usual = protocol::Client::for_node(config.hub, monitor_.root(), config.agent.token_file)
                           .get("usual-speeds", os::Deadline::in(30))
                           .and_then(fleet::UsualSpeeds::decode);
    if (usual)
      proof.faults =
          confirm_shortfalls(*usual, proof.measurements, [&] { return measure_speeds(monitor_, false).measurements; });
    if (!usual) proof.summary += fmt::format(", with no speeds to compare with ({}),", usual.error());
  }
  if (!proof.faults.empty() || !proof.gaps.empty())
    return hold(drain, "the deep checks did not pass: " + (proof.faults.empty() ? proof.gaps : proof.faults)[0]);
  log_action(monitor_, "verify", fmt::format("passed {} after the {}", proof.summary, drain.repairs.back()));
  return change(drain, [](remediation::Drain& own) { own.repaired_at.reset(); });
}

Result<> Repairer::hold(const remediation::Drain& drain, const std::string& why) {
  log_action(monitor_, "hold", "held for a person: " + why);
  return change(drain, [](remediation::Drain& own) {
    own.held = true;
    own.is_bundled = false;
  });
}

Result<> NvlinkPool::step(const Assessment& latest) {
  const bool has_failed = std::ranges::any_of(
      latest.findings, [](const Finding& found) { return found.has(evidence::kServesSingleGpuJobs); });
  if ((!has_failed && !latest.has_conclusive_check("gpu")) ||
      (known_failed_ == has_failed && (!has_failed || !recheck_.passed())))
    return {};
  const auto marked = scheduler_->nodes_without_nvlink(Context::timeout());
  if (!marked) return failure(marked);
  const bool must_change = has(*marked, latest.node) != has_failed;
  known_failed_ = has_failed;
  recheck_ = os::Deadline::in(6 * monitor_.config().fleet.poll_s);
  if (!must_change) return {};
  if (has_failed) {
    // A wrong gpu.nvlinks would otherwise empty the pool.
    const auto nodes = scheduler_->all_nodes(Context::timeout());
    if (!nodes) return failure(nodes);
    const size_t limit = remediation::count_breaker(*nodes, "", monitor_.config().remediation).limit;
    if (marked->size() >= limit)
      return failure("it stays in the multi-GPU pool: the circuit breaker allows {} out of it", counted(limit, "node"));
  }
  auto done = scheduler_->mark_nvlink(latest.node, has_failed, Context::timeout());
  if (!done) known_failed_.reset();
  if (done && has_failed) log_action(monitor_, "leave-pool", "left the multi-GPU pool: NVLink has failed");
  if (done && !has_failed) log_action(monitor_, "join-pool", "rejoined the multi-GPU pool");
  return done;
}

}  // namespace gpuward::maintenance
