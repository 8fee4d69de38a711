#include "upkeep/repair.hpp"

#include "gpu/release.hpp"
#include "os/log.hpp"
#include "os/paths.hpp"
#include "remediation/action_log.hpp"
#include "remediation/policy.hpp"
#include "upkeep/evidence.hpp"
#include "upkeep/proof.hpp"
#include "upkeep/site.hpp"

namespace gpuward::upkeep {
namespace {

constexpr double kRebootProofs = 15;

Result<> log_action(node::Monitor& monitor, const std::string& action, const std::string& summary) {
  os::log("{}", summary);
  return remediation::append_to_action_log(monitor.root(), monitor.node_name(), "agent", {action, summary});
}

}  // namespace

Repair next_repair(const remediation::Drain& drain, bool is_clear, const fleet::RepairSettings& settings, double now) {
  if (drain.held) return Repair::Nothing;
  if (is_clear) return drain.is_unverified() ? Repair::Verify : Repair::Nothing;
  Action needed = Action::None;
  for (const auto& cause : drain.causes) needed = std::max(needed, cause.finding.action);
  const bool has_rebooted = has(drain.repairs, "reboot");
  if (drain.is_unverified() && now - *drain.repaired_at < settings.proof_s * (has_rebooted ? kRebootProofs : 1))
    return Repair::Nothing;
  if (needed == Action::ResetGpu && settings.reset_gpus && drain.repairs.empty()) return Repair::Reset;
  // Someone else's reboot has had its chance too, and the node may only be starting.
  const bool is_fresh = std::ranges::any_of(drain.causes, &remediation::Cause::rebooted) && !drain.is_unverified();
  if ((needed == Action::ResetGpu || needed == Action::Reboot) && settings.reboot && !has_rebooted && !is_fresh)
    return Repair::Reboot;
  return drain.is_unverified() ? Repair::Hold : Repair::Nothing;
}

Result<> Repairer::log(const std::string& action, const std::string& summary) {
  return log_action(monitor_, action, summary);
}

Result<> Repairer::change(const remediation::Drain& drain, const std::function<void(remediation::Drain&)>& edit) {
  return monitor_.state().update([&](remediation::NodeState& state) {
    if (state.drain && state.drain->reason == drain.reason) edit(*state.drain);
  });
}

Result<> Repairer::step(const Assessment& latest) {
  const auto drain = monitor_.state().read().drain;
  if (!drain || !drain->confirmed) return {};
  if (!drain->is_bundled) return bundle(*drain);
  const Config& config = monitor_.config();
  const bool may_act = config.repair.reset_gpus || config.repair.reboot || drain->is_unverified();
  return may_act || config.remediation.is_on_kubernetes() ? repair(*drain, latest) : Result<>();
}

Result<> Repairer::bundle(const remediation::Drain& drain) {
  return keep_bundle(monitor_.root(), gather_evidence(monitor_))
      .and_then([&](const std::string& path) {
        return log(drain.held ? "rma-bundle" : "bundle",
                   fmt::format("{} is in {}", drain.held ? "the RMA bundle" : "the evidence", path));
      })
      .and_then([&] { return change(drain, [](remediation::Drain& own) { own.is_bundled = true; }); });
}

Result<> Repairer::repair(const remediation::Drain& drain, const Assessment& latest) {
  const auto node = scheduler_->node(latest.node, Site::patience());
  if (!node || !is_out_for(*node, drain.reason)) return node.map([](auto&&) {});
  const auto left = scheduler_->vacate(latest.node, Site::patience());
  if (!left || !left->empty()) return left.map([](auto&&) {});
  remediation::Drain as_verified = drain;
  as_verified.repaired_at.reset();
  const bool is_clear = !resume_obstacle(as_verified, monitor_.state().read(), latest);
  switch (next_repair(drain, is_clear, monitor_.config().repair, os::now().wall)) {
    case Repair::Reset:
      return begin(drain, "reset", latest).and_then([&] { return reset(); });
    case Repair::Reboot:
      return begin(drain, "reboot", latest).and_then([&] {
        return checks::Place{monitor_.root(), Site::patience()}
            .output_of(monitor_.config().repair.reboot_command)
            .map([](auto&&) {});
      });
    case Repair::Verify:
      return verify(drain);
    case Repair::Hold:
      return hold(drain, fmt::format("the {} did not help", drain.repairs.back()));
    default:
      return {};
  }
}

// From here the actor cannot return the node until it is verified, even after a crash.
Result<> Repairer::begin(const remediation::Drain& drain, const std::string& repair, const Assessment& latest) {
  const Strings users = gpu_users(gather_evidence(monitor_).snapshot.observed, monitor_.config(), monitor_.root());
  if (!users.empty()) return failure("no {} while a GPU is in use by {}", repair, users[0]);
  const auto lock = os::lock_file(monitor_.root() / os::paths::kActorLock, Site::patience());
  if (!lock) return failure(lock);
  const auto node = scheduler_->node(latest.node, Site::patience());
  if (!node) return failure(node);
  if (!is_out_for(*node, drain.reason)) return failure("no {}: the node is now {}", repair, standing_of(*node));
  return change(drain,
                [&](remediation::Drain& own) {
                  own.repairs.push_back(repair);
                  own.repaired_at = os::now().wall;
                })
      .and_then([&] { return log(repair, repair == "reset" ? "resetting the GPUs" : "rebooting"); });
}

// All the GPUs, since NVLink peers must be reset together.
Result<> Repairer::reset() {
  const auto release = gpu::DriverRelease::obtain(monitor_.root(), Site::patience());
  const auto done = release ? checks::Place{monitor_.root(), os::Deadline::in(10 * kMinute), true}.output_of(
                                  {"nvidia-smi", "--gpu-reset"})
                            : failure(release);
  if (!done) return log("reset-failed", "the reset failed: " + done.error());
  return monitor_.state().update([](remediation::NodeState& state) {
    std::erase_if(state.faults,
                  [](const remediation::Fault& fault) { return fault.finding.action == Action::ResetGpu; });
    if (state.drain) state.drain->repaired_at = os::now().wall;
  });
}

Result<> Repairer::verify(const remediation::Drain& drain) {
  const Proof proof = run_deep_checks(monitor_);
  if (!proof.faults.empty() || !proof.gaps.empty())
    return hold(drain, "the deep checks did not pass: " + (proof.faults.empty() ? proof.gaps : proof.faults)[0]);
  return log("verify", fmt::format("passed {} after the {}", proof.summary, drain.repairs.back())).and_then([&] {
    return change(drain, [](remediation::Drain& own) { own.repaired_at.reset(); });
  });
}

Result<> Repairer::hold(const remediation::Drain& drain, const std::string& why) {
  return log("hold", "held for a person: " + why).and_then([&] {
    return change(drain, [](remediation::Drain& own) {
      own.held = true;
      own.is_bundled = false;
    });
  });
}

Result<> NvlinkPool::step(const Assessment& latest) {
  const bool has_failed =
      std::ranges::any_of(latest.findings, [](const Finding& found) { return found.evidence.contains("single_gpu"); });
  if ((!has_failed && !latest.settles("gpu")) || (known_failed_ == has_failed && (!has_failed || !recheck_.passed())))
    return {};
  const auto marked = scheduler_->nodes_without_nvlink(Site::patience());
  if (!marked) return failure(marked);
  const bool must_change = has(*marked, latest.node) != has_failed;
  known_failed_ = has_failed;
  recheck_ = os::Deadline::in(6 * monitor_.config().fleet.poll_s);
  if (!must_change) return {};
  if (has_failed) {
    // A wrong gpu.nvlinks would otherwise empty the pool.
    const auto nodes = scheduler_->all_nodes(Site::patience());
    if (!nodes) return failure(nodes);
    const size_t limit = remediation::count_breaker(*nodes, "", monitor_.config().remediation).limit;
    if (marked->size() >= limit)
      return failure("it stays in the multi-GPU pool: the circuit breaker allows {} out of it", counted(limit, "node"));
  }
  auto done = scheduler_->mark_nvlink(latest.node, has_failed, Site::patience());
  if (!done) known_failed_.reset();
  return done.and_then([&] {
    return has_failed ? log_action(monitor_, "leave-pool", "left the multi-GPU pool: NVLink has failed")
                      : log_action(monitor_, "join-pool", "is back in the multi-GPU pool");
  });
}

}  // namespace gpuward::upkeep
