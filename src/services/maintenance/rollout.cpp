#include "services/maintenance/rollout.hpp"

#include <future>
#include <set>

#include "analysis/fleet_reports/inventory.hpp"
#include "analysis/fleet_reports/reasons.hpp"
#include "base/os/condition.hpp"
#include "base/os/daemon.hpp"
#include "base/os/log.hpp"
#include "services/maintenance/verification.hpp"

namespace gpuward::maintenance {
namespace {

using fleet::Rollout;
using fleet::RolloutNode;
using fleet::Stage;

constexpr std::string_view kRollout = "rollout";

size_t gpus_among(const Parts& parts) { return static_cast<size_t>(std::ranges::count(parts, "gpu", &Part::kind)); }

// Takes nodes through their stages, each on a thread of its own.
class RolloutRun {
 public:
  RolloutRun(const Context& context, Remote remote, Rollout rollout)
      : context_(context),
        scheduler_(*context.scheduler),
        remote_(std::move(remote)),
        plan_(rollout),
        rollout_(std::move(rollout)) {}

  Result<Rollout> run() {
    if (auto saved = context_.save_record(kRollout, fleet::encode_rollout(rollout_)); !saved) return failure(saved);
    std::vector<std::future<void>> workers;
    const auto launch = [&](size_t index) {
      using namespace std::chrono_literals;
      std::erase_if(workers, [](const auto& each) { return each.wait_for(0s) == std::future_status::ready; });
      workers.push_back(std::async(std::launch::async, [this, index] { work(index); }));
    };
    for (size_t i = 0; i < plan_.nodes.size(); ++i) {
      if (plan_.nodes[i].is_in_flight()) launch(i);
    }
    std::string last_reason;
    for (Rollout now = snapshot(); !has_stopped() && !now.is_over(); now = snapshot()) {
      const auto cluster = scheduler_.all_nodes(Context::timeout());
      if (cluster && skip_unavailable(now, *cluster)) continue;
      if (const auto next = cluster ? next_to_start(now, *cluster) : std::nullopt) {
        RolloutNode node = now.nodes[*next];
        if (record(*next, node, Stage::Draining)) launch(*next);
        continue;
      }
      const bool is_stuck = std::ranges::none_of(now.nodes, &RolloutNode::is_in_flight);
      const std::string why = !cluster   ? cluster.error()
                              : is_stuck ? "the nodes that are already out of service reach the --max-out limit"
                                         : "";
      if (std::exchange(last_reason, why) != why && !why.empty()) os::log_warning("waiting: {}", why);
      std::unique_lock lock(mutex_);
      if (!std::exchange(has_changed_, false))
        changed_.wait_until(lock, os::Deadline::in(context_.config.fleet.poll_s));
    }
    workers.clear();
    if (!unsaved_.empty()) return tl::unexpected(unsaved_);
    return rollout_;
  }

 private:
  struct Next {
    Stage stage;
    std::string note{};
  };

  Rollout snapshot() {
    const std::lock_guard lock(mutex_);
    return rollout_;
  }

  bool has_stopped() {
    const std::lock_guard lock(mutex_);
    return !unsaved_.empty() || std::ranges::count(rollout_.nodes, Stage::Failed, &RolloutNode::stage) > 0;
  }

  // Returns whether the stage is on disk. No stage begins until it is.
  bool record(size_t index, RolloutNode& node, Stage stage, const std::string& note = "") {
    if (node.stage == stage && node.note == note) return true;
    if (std::exchange(node.stage, stage) != stage) node.since = os::now().wall;
    node.note = note;
    const std::lock_guard lock(mutex_);
    rollout_.nodes[index] = node;
    if (const auto saved = context_.save_record(kRollout, fleet::encode_rollout(rollout_)); !saved)
      unsaved_ = saved.error();
    os::log_info("[{}/{}] {} {}{}", std::ranges::count(rollout_.nodes, Stage::Done, &RolloutNode::stage),
                 rollout_.nodes.size(), node.name, fleet::kStageNames[static_cast<size_t>(stage)],
                 note.empty() ? "" : ": " + note);
    has_changed_ = has_changed_ || !node.is_in_flight();
    if (has_changed_) changed_.notify_one();
    return unsaved_.empty();
  }

  bool skip_unavailable(Rollout& now, const std::vector<NodeStatus>& cluster) {
    std::map<std::string_view, const NodeStatus*> by_name;
    for (const auto& node : cluster) by_name[node.name] = &node;
    // Nodes are skipped only at the end, because one that is out of service may still come back.
    const auto can_start = [&](const RolloutNode& node) {
      return by_name.contains(node.name) && is_available(*by_name[node.name]);
    };
    if (std::ranges::any_of(now.nodes, [&](const RolloutNode& node) {
          return node.is_in_flight() || (node.stage == Stage::Waiting && can_start(node));
        }))
      return false;
    for (size_t i = 0; i < now.nodes.size(); ++i) {
      RolloutNode& node = now.nodes[i];
      if (node.stage == Stage::Waiting)
        record(i, node, Stage::LeftAlone,
               by_name.contains(node.name) ? describe_state(*by_name[node.name]) : "no longer listed");
    }
    return true;
  }

  void work(size_t index) {
    RolloutNode node = snapshot().nodes[index];
    auto limit = os::Deadline::in(context_.config.fleet.work_s);
    while (node.is_in_flight()) {
      auto next = step(node);
      // Waiting for jobs has no time limit. A node or a scheduler that does not answer gets fleet.work_s.
      if (next && (next->stage != node.stage || node.stage == Stage::Emptying))
        limit = os::Deadline::in(context_.config.fleet.work_s);
      if (!next) next = Next{node.stage, next.error()};
      if (next->stage == node.stage && limit.passed()) next->stage = Stage::Failed;
      const bool waits = next->stage == node.stage;
      if (!record(index, node, next->stage, next->note)) return;
      if (waits) os::sleep_for(context_.config.fleet.poll_s);
    }
    const auto status = scheduler_.node(node.name, Context::timeout());
    if (node.stage == Stage::Failed && status && is_out_for(*status, fleet::kRolloutReason))
      (void)scheduler_.drain(node.name, std::string(fleet::kRolloutFailedReason), Context::timeout());
  }

  // The caller retries after an error.
  Result<Next> step(RolloutNode& node) {
    if (node.stage == Stage::Draining) return drain(node);
    const auto status = scheduler_.node(node.name, Context::timeout());
    if (!status) return failure(status);
    if (!is_out_for(*status, fleet::kRolloutReason)) return after_outside_change(node, *status);
    // Power saving can switch a node off as soon as its last job has ended. Nothing has been done to it yet.
    if (!status->is_powered_up() && node.stage == Stage::Emptying && node.attempt == 0)
      return scheduler_.resume(node.name, Context::timeout()).map([] {
        return Next{Stage::LeftAlone, "powered down"};
      });
    switch (node.stage) {
      case Stage::Emptying:
        return empty(node);
      case Stage::Updating:
        return update(node);
      case Stage::Rebooting:
        return reboot(node);
      case Stage::Verifying:
        return verify(node);
      default:
        return scheduler_.resume(node.name, Context::timeout()).map([&] { return Next{Stage::Done, node.note}; });
    }
  }

  // Someone else has resumed the node, or written their own reason.
  static Next after_outside_change(const RolloutNode& node, const NodeStatus& status) {
    if (node.stage == Stage::Returning)
      return {Stage::Done, status.is_out_of_service() ? "updated, and " + describe_state(status) : node.note};
    if (node.stage == Stage::Emptying)
      return {Stage::LeftAlone, "someone changed it meanwhile; it is " + describe_state(status)};
    return {Stage::Failed, "someone changed it during its update; it is " + describe_state(status)};
  }

  Result<Next> drain(RolloutNode& node) {
    // The node is contacted before it is drained, so that a wrong fleet.remote costs nothing.
    const auto answer = remote_.ask(node.name, {"look"});
    const auto status = scheduler_.node(node.name, Context::timeout());
    if (!status) return failure(status);
    const bool is_ours = is_out_for(*status, fleet::kRolloutReason) || is_out_for(*status, fleet::kRolloutFailedReason);
    if (!status->is_powered_up() || (status->is_out_of_service() && !is_ours))
      return Next{Stage::LeftAlone, describe_state(*status)};
    if (!answer) return Next{Stage::Failed, "cannot reach it: " + answer.error()};
    const bool has_it = !plan_.expected.empty() && fleet::mismatches(answer->parts, plan_.expected).empty();
    if (has_it && !is_ours && node.attempt == 0) return Next{Stage::Done, "it had the version already"};
    node.boot_id = answer->boot_id;
    node.gpus = std::max(node.gpus, gpus_among(answer->parts));
    const auto drained = scheduler_.drain(node.name, std::string(fleet::kRolloutReason), Context::timeout());
    return drained.map([] { return Next{Stage::Emptying}; });
  }

  Result<Next> empty(const RolloutNode& node) {
    const auto untouched = [] { return Next{Stage::Waiting, "returned untouched"}; };
    if (has_stopped() && node.attempt == 0) return scheduler_.resume(node.name, Context::timeout()).map(untouched);
    return scheduler_.vacate(node.name, Context::timeout()).map([](const scheduler::Occupants& left) {
      if (left.empty()) return Next{Stage::Updating};
      return Next{Stage::Emptying, fmt::format("waiting for {}{}", left[0].name,
                                               left.size() > 1 ? fmt::format(" and {} more", left.size() - 1) : "")};
    });
  }

  Result<Next> update(const RolloutNode& node) {
    const Order order{.step = "update",
                      .id = fmt::format("{}/{}", plan_.id, node.attempt),
                      .command = plan_.command,
                      .timeout_s = context_.config.fleet.work_s};
    return remote_.ask(node.name, order).map([&](const Answer& answer) {
      if (!answer.faults.empty()) return Next{Stage::Failed, answer.faults[0]};
      return Next{plan_.reboots ? Stage::Rebooting : Stage::Verifying};
    });
  }

  Result<Next> reboot(const RolloutNode& node) {
    constexpr std::string_view kAsked = "waiting for it to come back";
    const auto answer =
        remote_.ask(node.name, {.step = node.note == kAsked ? "look" : "reboot", .boot_id = node.boot_id});
    if (answer && !answer->faults.empty()) return Next{Stage::Failed, answer->faults[0]};
    if (!answer && node.note != kAsked) return failure(answer);
    // Its driver, too, must be up before the checks.
    const bool is_back = answer && answer->boot_id != node.boot_id && node.note == kAsked && answer->gaps.empty();
    return is_back ? Next{Stage::Verifying} : Next{Stage::Rebooting, std::string(kAsked)};
  }

  Result<Next> verify(const RolloutNode& node) {
    const double timeout_s = std::max(context_.config.fleet.work_s, context_.config.deep.deadline_s);
    return verify_nodes(context_, remote_, {node.name}, timeout_s)[0].map([&](const Answer& answer) {
      Strings faults = answer.faults;
      for (const auto& more : {answer.gaps, fleet::mismatches(answer.parts, plan_.expected)})
        faults.insert(faults.end(), more.begin(), more.end());
      if (gpus_among(answer.parts) < node.gpus)
        faults.push_back(
            fmt::format("it has {} of the {} it had", gpus_among(answer.parts), counted(node.gpus, "GPU")));
      return faults.empty() ? Next{Stage::Returning, "checks: " + answer.summary}
                            : Next{Stage::Failed, printable(join(faults, "; "), 600)};
    });
  }

  const Context& context_;
  const scheduler::Scheduler& scheduler_;
  const Remote remote_;
  const Rollout plan_;
  std::mutex mutex_;  // Guards the rest.
  os::Condition changed_;
  bool has_changed_ = false;
  Rollout rollout_;
  std::string unsaved_;
};

Result<Rollout> run_rollout(const Context& context, Rollout rollout) {
  if (const auto safe = context.check_drains_are_safe(); !safe) return failure(safe);
  for (auto& node : rollout.nodes) {
    if (node.stage == Stage::LeftAlone) node = {.name = node.name, .attempt = node.attempt, .gpus = node.gpus};
    if (node.stage == Stage::Failed)
      node = {.name = node.name,
              .stage = Stage::Draining,
              .since = os::now().wall,
              .attempt = node.attempt + 1,
              .gpus = node.gpus};
  }
  auto remote = Remote::open(context.config, context.root);
  if (!remote) return failure(remote);
  return context.dry_run ? rollout : RolloutRun(context, std::move(*remote), std::move(rollout)).run();
}

Result<Rollout> last_rollout(const Context& context) {
  auto rollout = context.load_record(kRollout, fleet::decode_rollout);
  if (rollout && (rollout->nodes.empty() || rollout->is_abandoned)) return failure("no rollout is under way here");
  return rollout;
}

}  // namespace

std::optional<size_t> next_to_start(const Rollout& rollout, std::span<const NodeStatus> cluster) {
  std::set<std::string_view> out;
  for (const auto& node : rollout.nodes) {
    // A node that failed must pass before another is put at risk.
    if (node.stage == Stage::Failed || (node.is_in_flight() && (node.attempt > 0 || rollout.max_out.empty())))
      return std::nullopt;
    if (node.is_in_flight()) out.insert(node.name);
  }
  std::map<std::string_view, bool> is_busy;
  for (const auto& node : cluster) {
    if (!node.is_powered_up()) continue;
    if (node.is_out_of_service()) {
      out.insert(node.name);
    } else {
      is_busy[node.name] = node.is_busy();
    }
  }
  const size_t limit = fleet::limit_of(rollout.max_out, count_gpu_nodes(cluster)).value_or(0);
  if (!rollout.max_out.empty() && out.size() >= limit) return std::nullopt;
  std::optional<size_t> first;
  for (size_t i = 0; i < rollout.nodes.size(); ++i) {
    const auto node = is_busy.find(rollout.nodes[i].name);
    if (rollout.nodes[i].stage != Stage::Waiting || node == is_busy.end()) continue;
    if (!node->second) return i;
    if (!first) first = i;
  }
  return first;
}

Result<Rollout> start_rollout(const Context& context, Rollout plan, const std::string& nodes) {
  const auto lock = context.lock_record(kRollout);
  if (!lock) return failure(lock);
  const auto chosen = context.select(nodes);
  if (!chosen) return failure(chosen);
  plan.id = os::random_hex(8);
  for (const auto& node : *chosen) {
    plan.nodes.push_back({node.name});
    if (context.dry_run)
      plan.nodes.back().note = is_available(node) ? "would be updated" : "would be left alone: " + describe_state(node);
  }
  auto last = context.load_record(kRollout, fleet::decode_rollout);
  if (!last) return last;
  if (last->is_over()) return run_rollout(context, std::move(plan));
  const bool is_same =
      std::tie(last->command, last->expected, last->reboots) == std::tie(plan.command, plan.expected, plan.reboots) &&
      std::ranges::equal(last->nodes, plan.nodes, {}, &RolloutNode::name, &RolloutNode::name);
  if (!is_same)
    return failure("another rollout is unfinished; see `gpuward fleet rollout`, and --resume or --abort it");
  last->max_out = plan.max_out;
  return run_rollout(context, std::move(*last));
}

Result<Rollout> resume_rollout(const Context& context) {
  const auto lock = context.lock_record(kRollout);
  if (!lock) return failure(lock);
  return last_rollout(context).and_then([&](Rollout rollout) { return run_rollout(context, std::move(rollout)); });
}

Result<Rollout> abort_rollout(const Context& context) {
  const auto lock = context.lock_record(kRollout);
  if (!lock) return failure(lock);
  auto rollout = last_rollout(context);
  if (!rollout || context.dry_run) return rollout;
  for (auto& node : rollout->nodes) {
    if (!node.is_in_flight()) continue;
    const auto status = context.scheduler->node(node.name, Context::timeout());
    if (!status) return failure(status);
    const bool is_untouched = node.stage <= Stage::Emptying && node.attempt == 0;
    const bool may_return = is_untouched || node.stage == Stage::Returning;
    if (is_out_for(*status, fleet::kRolloutReason)) {
      const auto done = may_return ? context.scheduler->resume(node.name, Context::timeout())
                                   : context.scheduler->drain(node.name, std::string(fleet::kRolloutFailedReason),
                                                              Context::timeout());
      if (!done) return failure(done);
    }
    node.stage = is_untouched ? Stage::Waiting : may_return ? Stage::Done : Stage::Failed;
    node.note = may_return ? "" : "aborted during its update; check it, and `gpuward fleet release` it";
  }
  rollout->is_abandoned = true;
  return context.save_record(kRollout, fleet::encode_rollout(*rollout)).map([&] { return *rollout; });
}

}  // namespace gpuward::maintenance
