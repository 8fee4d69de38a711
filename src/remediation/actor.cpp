#include "remediation/actor.hpp"

#include <functional>

#include "os/paths.hpp"
#include "remediation/faults.hpp"
#include "remediation/policy.hpp"

namespace gpuward::remediation {
namespace {

// Slurm stamps a drain to the second. After this long, any drain that the recount misses has a later stamp than
// ours, and so is the one that must give way.
constexpr double kRecountDelay = 1.1;
constexpr double kLongestStagger = 5;
constexpr int kMostSteps = 4;

// Spreads nodes over 0 to 1 with no coordination.
double place_of(const std::string& node) { return static_cast<double>(std::hash<std::string>()(node) % 1000) / 1000; }

// One turn under the lock.
class Turn {
 public:
  Turn(const Actor& actor, const Assessment& assessment, Occasion occasion, os::Deadline deadline)
      : actor_(actor), assessment_(assessment), node_(assessment.node), occasion_(occasion), deadline_(deadline) {}

  Outcome run() {
    refresh();
    const bool observes = !actor_.settings.enforces() || !actor_.scheduler || actor_.dry_run;
    if (faults_.empty() && (observes || !state_.drain)) return {};
    if (actor_.dry_run) return {.entries = {{"would-drain", would_drain(), faults_}}};
    if (!observes && !state_.drain && !has_definite_fault() && os::uptime() < state_.breaker_retry_at) {
      return {.entries = {{"breaker-refused", "not drained: the circuit breaker refused a short while ago", faults_}}};
    }
    const auto lock = os::lock_file(actor_.root / os::paths::kActorLock, deadline_);
    refresh();
    if (!lock) {
      give_up(lock.error());
      // Others are queueing on a slow Slurm for the same fault, and one of them has already put it on record.
      if (!observes && has_definite_fault() && state_.drain && (state_.drain->confirmed || state_.drain->hook_failed))
        divert_job();
    } else if (observes) {
      if (!faults_.empty()) log_once("would-drain", would_drain());
    } else {
      for (int steps = 0; steps < kMostSteps && take_step(); ++steps) refresh();
    }
    return outcome_;
  }

 private:
  void refresh() {
    state_ = actor_.state.read();
    faults_ = due_faults(assessment_, state_, occasion_, actor_.settings);
  }

  bool has_definite_fault() const { return !faults_.empty() && is_definite(faults_.front()); }
  Drain planned() const { return plan_drain(faults_, state_, actor_.settings, assessment_.time); }
  void divert_job() { outcome_.fail_hook = occasion_ == Occasion::Prolog && !faults_.empty(); }

  Findings causes() const {
    Findings findings;
    for (const auto& cause : state_.drain->causes) findings.push_back(cause.finding);
    return findings;
  }

  bool give_up(const std::string& why) {
    outcome_.retry_soon = true;
    outcome_.entries.push_back({"error", "cannot act: " + why, faults_});
    return false;
  }

  bool save(const std::function<void(NodeState&)>& change) {
    const auto saved = actor_.state.update(change);
    state_ = actor_.state.read();
    return saved ? true : give_up(saved.error());
  }

  bool log(const Entry& entry) {
    const auto logged = append_to_action_log(actor_.root, node_, name(occasion_), entry);
    if (!entry.action.ends_with("-intent")) outcome_.entries.push_back(entry);
    return logged ? true : give_up(logged.error());
  }

  // For what would otherwise be logged again by every hook while the fault lasts.
  void log_once(const std::string& action, const std::string& summary) {
    if (std::ranges::all_of(faults_, [&](const Finding& fault) { return is_marked(state_, action, fault); })) {
      outcome_.entries.push_back({action, summary, faults_});
    } else if (save([&](NodeState& state) {
                 for (const auto& fault : faults_) mark(state, action, fault);
               })) {
      log({action, summary, faults_});
    }
  }

  std::string would_drain() const {
    return fmt::format("would drain {}{}, reason \"{}\"", node_,
                       has_definite_fault() ? "" : " if the circuit breaker allowed", planned().reason);
  }

  // Whether to look at the node again and take another.
  bool take_step() {
    const auto node = actor_.scheduler->node(node_, deadline_);
    if (!node) return without_slurm(node.error());
    const auto obstacle = state_.drain ? resume_obstacle(*state_.drain, state_, assessment_) : std::nullopt;
    const bool may_resume = actor_.settings.resume && occasion_ != Occasion::Prolog;
    switch (next_step(state_.drain, faults_, *node, may_resume && !obstacle)) {
      case Step::Nothing:
        return false;
      case Step::Drain:
        return drain() && confirm();
      case Step::AskBreaker:
        return ask_breaker() && drain() && recount();
      case Step::LeaveAlone:
        return leave_alone(*node);
      case Step::Forget:
        if (state_.drain->confirmed)
          log({"hand-over", fmt::format("the drain is now someone else's, reason \"{}\"", printable(node->reason, 200)),
               causes()});
        return forget();
      case Step::Acknowledge:
        return acknowledge();
      case Step::Relabel:
        return relabel(*node);
      case Step::Confirm:
        return confirm();
      case Step::Recount:
        return recount();
      case Step::Stay:
        return stay(obstacle);
      case Step::Resume:
        return resume("resume", "resumed: the repair is proved and the checks pass");
    }
    return false;
  }

  // Slurm drains a node whose prolog or epilog fails, as soon as it can. That needs no command, but it also passes no
  // breaker, so it is for definite faults alone.
  bool without_slurm(const std::string& why) {
    outcome_.retry_soon = true;
    if (!has_definite_fault() || (occasion_ != Occasion::Prolog && occasion_ != Occasion::Epilog)) {
      log_once("slurm-unreachable", "cannot act: " + why);
      return false;
    }
    Drain intent = state_.drain.value_or(planned());
    if (!intent.confirmed) intent = planned();
    intent.hook_failed = true;
    outcome_.fail_hook =
        save([&](NodeState& state) { state.drain = intent; }) &&
        log({"fail-hook", fmt::format("failing the {} so that Slurm drains the node: {}", name(occasion_), why),
             faults_});
    return false;
  }

  bool drain() {
    Drain intent = planned();
    intent.hook_failed = state_.drain && state_.drain->hook_failed;  // Slurm may yet act on that failure.
    if (!save([&](NodeState& state) { state.drain = intent; })) return false;
    if (!log({"drain-intent", fmt::format("draining, reason \"{}\"", intent.reason), faults_})) return false;
    const auto drained = actor_.scheduler->drain(node_, intent.reason, deadline_);
    return drained ? true : without_slurm(drained.error());
  }

  bool confirm() {
    divert_job();
    if (save([&](NodeState& state) {
          if (!state.drain) return;
          state.drain->confirmed = true;
          add_to_history(state, state.drain->causes.at(0).finding, assessment_.time.wall);
        }) &&
        state_.drain) {
      log({"drain", fmt::format("drained {}, reason \"{}\"", node_, state_.drain->reason), causes()});
    }
    return false;
  }

  bool back_off() {
    const double wait = actor_.settings.breaker_retry_s * (1 + place_of(node_));
    return save([&](NodeState& state) { state.breaker_retry_at = os::uptime() + wait; });
  }

  static std::string at_limit(const BreakerCount& count) {
    if (!count.refusal.empty()) return count.refusal;
    return fmt::format("the circuit breaker allows {} drained for judged faults, and {} got there first",
                       counted(count.limit, "node"), count.ahead);
  }

  bool ask_breaker() {
    const auto spare = [&] { return deadline_.remaining() - kRecountDelay - 0.5; };
    if (spare() < 0) return give_up("too little time is left to pass the circuit breaker");
    // A granted node still recounts: one that could not reach the hub may have taken the place meanwhile.
    if (const auto count = count_by_hub()) return hub_limit_ = count->limit, admits(*count);
    const double longest = occasion_ == Occasion::Prolog ? 1 : kLongestStagger;
    os::sleep_for(place_of(node_) * std::min(longest, spare() / 4));
    const auto nodes = actor_.scheduler->all_nodes(deadline_);
    if (!nodes) return without_slurm(nodes.error());
    const auto own = std::ranges::find(*nodes, node_, &slurm::NodeStatus::name);
    if (own == nodes->end()) return give_up(fmt::format("{} does not list this node", actor_.scheduler->name()));
    if (own->is_out_of_service()) return leave_alone(*own);
    return admits(count_breaker(*nodes, node_, actor_.settings));
  }

  // It leaves time to count without the hub.
  std::optional<BreakerCount> count_by_hub() const {
    if (!actor_.ask_hub) return std::nullopt;
    const double patience = std::clamp(deadline_.remaining() - kRecountDelay - 1, 0.2, 3.0);
    const auto count = actor_.ask_hub(node_, faults_.front().rule, deadline_.at_most(patience));
    return count ? std::optional(*count) : std::nullopt;
  }

  bool admits(const BreakerCount& count) {
    if (count.admits()) return true;
    if (state_.drain) forget();
    if (back_off()) log_once("breaker-refused", "not drained: " + at_limit(count));
    return false;
  }

  bool recount() {
    os::sleep_until(deadline_.at_most(kRecountDelay));
    const auto nodes = actor_.scheduler->all_nodes(deadline_);
    if (!nodes) return without_slurm(nodes.error());  // The drain stays unconfirmed, and the next turn recounts.
    const auto own = std::ranges::find(*nodes, node_, &slurm::NodeStatus::name);
    if (own == nodes->end() || !state_.drain || own->written_reason() != state_.drain->reason) return true;
    auto count = count_breaker(*nodes, node_, actor_.settings);
    count.limit = hub_limit_.value_or(count.limit);
    if (count.admits()) return confirm();
    return back_off() && resume("undo", "drain undone: " + at_limit(count));
  }

  bool resume(const std::string& action, const std::string& summary) {
    const Findings findings = causes();
    if (!log({action + "-intent", fmt::format("lifting the drain \"{}\"", state_.drain->reason), findings}))
      return false;
    if (const auto resumed = actor_.scheduler->resume(node_, deadline_); !resumed) return give_up(resumed.error());
    if (save([](NodeState& state) { state.drain.reset(); })) log({action, summary, findings});
    return false;
  }

  bool relabel(const slurm::NodeStatus& node) {
    const std::string reason = state_.drain->reason;
    if (!log({"relabel-intent",
              fmt::format("replacing \"{}\", which our hook caused, with \"{}\"", node.reason, reason), causes()})) {
      return false;
    }
    const auto relabelled = actor_.scheduler->drain(node_, reason, deadline_);
    return relabelled ? true : without_slurm(relabelled.error());
  }

  // While the node is out of service, whoever resumes it answers for everything found until then.
  void update_causes() {
    save([&](NodeState& state) {
      if (!state.drain) return;
      auto& known = state.drain->causes;
      for (const auto& fault : faults_) {
        const auto cause = std::ranges::find(known, fault.id, [](const Cause& each) { return each.finding.id; });
        if (cause == known.end()) {
          known.push_back({fault, assessment_.time.uptime});
        } else if (cause->rebooted || cause->finding.recurrences != fault.recurrences) {
          *cause = {fault, assessment_.time.uptime};
        }
      }
    });
  }

  bool stay(const std::optional<std::string>& obstacle) {
    update_causes();
    if (state_.drain && state_.drain->hook_failed) {
      save([](NodeState& state) {
        if (state.drain) state.drain->hook_failed = false;  // Our reason is in place, so a later one is another hook's.
      });
    }
    divert_job();
    outcome_.entries.push_back(
        {"stay", fmt::format("{} stays drained{}", node_, obstacle ? ": " + *obstacle : ""), faults_});
    return false;
  }

  bool leave_alone(const slurm::NodeStatus& node) {
    update_causes();
    if (has_definite_fault()) divert_job();
    log_once("leave-alone", fmt::format("{} is already out of service for someone else's reason, \"{}\"", node_,
                                        printable(node.reason, 200)));
    return false;
  }

  bool forget() {
    save([](NodeState& state) { state.drain.reset(); });
    return false;
  }

  bool acknowledge() {
    const Findings findings = causes();
    return save([&](NodeState& state) {
             if (!state.drain) return;
             // What shows again after a reboot or a repair is a new event, whoever resumed the node.
             for (const auto& cause : state.drain->causes) {
               const Finding* now = find_by_id(assessment_.findings, cause.finding.id);
               const bool gone =
                   assessment_.settles(cause.finding.check) && (!now || now->severity != Verdict::Critical);
               if (!cause.rebooted && !gone) mark(state, kAcknowledged, cause.finding);
             }
             state.drain.reset();
           }) &&
           log({"acknowledge", "someone else resumed the node, so these findings will not drain it again", findings});
  }

  const Actor& actor_;
  const Assessment& assessment_;
  const std::string& node_;
  const Occasion occasion_;
  const os::Deadline deadline_;
  NodeState state_;
  Findings faults_;
  std::optional<size_t> hub_limit_;
  Outcome outcome_;
};

}  // namespace

std::string_view name(Occasion occasion) {
  constexpr std::string_view kNames[] = {"prolog", "epilog", "periodic", "agent"};
  return kNames[static_cast<size_t>(occasion)];
}

Findings due_faults(const Assessment& assessment, const NodeState& state, Occasion occasion, const Settings& settings) {
  Findings faults = actionable(assessment, state);
  std::erase_if(faults, [&](const Finding& fault) {
    return occasion == Occasion::Agent && !is_definite(fault) && info(fault.rule).lifetime == Lifetime::Condition &&
           assessment.time.wall - fault.first_seen.value_or(0) < settings.settle_s;
  });
  return faults;
}

Outcome Actor::act(const Assessment& assessment, Occasion occasion, os::Deadline deadline) const {
  return Turn(*this, assessment, occasion, deadline).run();
}

}  // namespace gpuward::remediation
