#include "sim/parallel/trial.hpp"

#include <algorithm>
#include <utility>

#include "sim/parallel/cluster.hpp"

namespace gpuward::sim::parallel {
namespace {

using namespace diagnosis;

Ending ending_of(Fault fault) {
  constexpr std::array kEndings{Ending::NeverLaunched, Ending::Dead,       Ending::Dead,     Ending::Frozen,
                                Ending::StreamStuck,   Ending::LeftBehind, Ending::Mismatch, Ending::Deadlock,
                                Ending::InTransport,   Ending::Unreachable};
  return kEndings[static_cast<size_t>(fault) - static_cast<size_t>(Fault::Sleeps)];
}

Said said_of(Pattern pattern) {
  return static_cast<Said>(static_cast<int>(Said::Straggler) + static_cast<int>(pattern));
}

size_t count_faulty(const Plan& plan, const std::vector<Who>& ranks) {
  return std::ranges::count_if(ranks, [&](const Who& who) { return plan.is_faulty(who.rank); });
}

// A cycle, a stuck operation and a mismatch of two have others in them too.
bool names_the_fault(const Plan& plan, const Root& root) {
  const bool may_have_others =
      root.ending == Ending::Deadlock || root.ending == Ending::InTransport ||
      (root.ending == Ending::Mismatch && root.ranks.size() == 2 && (plan.tensor == 2 || plan.replicas == 2));
  const size_t faulty = count_faulty(plan, root.ranks);
  return faulty > 0 && (may_have_others || faulty == root.ranks.size());
}

class Judge {
 public:
  explicit Judge(const Plan& plan) : trial{plan} {}

  void hear(const Analysis& analysis, std::optional<double> since_fault_s) {
    const Plan& plan = trial.plan;
    is_right_ = false;
    if (!trial.has_accused_falsely)
      trial.said = analysis.slowness.empty() ? Said::Nothing : said_of(analysis.slowness[0].pattern);
    for (const auto& slowness : analysis.slowness) hear(slowness, since_fault_s.has_value());
    if (analysis.stall) hear(*analysis.stall, is_hang(plan.fault) && since_fault_s);
    trial.stalls += was_stalled_ && !analysis.stall;
    was_stalled_ = analysis.stall.has_value();
    if (is_right_ && !trial.latency_s) trial.latency_s = since_fault_s;
    trial.is_right = (is_right_ || plan.fault == Fault::None) && !trial.has_accused_falsely;
  }

  Trial trial;

 private:
  void accuse(Said said) {
    if (!std::exchange(trial.has_accused_falsely, true)) trial.said = said;
  }

  void hear(const Slowness& slowness, bool has_begun) {
    const Plan& plan = trial.plan;
    if (slowness.pattern > Pattern::SlowTransfer) return;
    const size_t faulty = count_faulty(plan, slowness.ranks);
    const bool is_right = slowness.pattern == Pattern::Straggler
                              ? is_straggler(plan.fault) && faulty == slowness.ranks.size()
                              : plan.fault == Fault::SlowLink && faulty > 0;
    if (!is_right || !has_begun) return accuse(said_of(slowness.pattern));
    is_right_ = true;
    trial.told_slowdown = slowness.slowdown;
  }

  void hear(const Stall& stall, bool has_hung) {
    const Plan& plan = trial.plan;
    for (const auto& root : stall.roots) {
      const bool is_alarm =
          root.ending == Ending::Dead || root.ending == Ending::Mismatch || stall.seconds >= Settings{}.hang_s;
      if (has_hung ? root.ending < Ending::Unreachable && !names_the_fault(plan, root) : is_alarm)
        accuse(static_cast<Said>(root.ending));
    }
    if (!has_hung || stall.roots.empty()) return;
    const Root& root = stall.roots.front();
    is_right_ = stall.roots.size() == 1 && root.ending == ending_of(plan.fault) && names_the_fault(plan, root);
    if (!trial.has_accused_falsely) trial.said = static_cast<Said>(root.ending);
  }

  bool is_right_ = false;
  bool was_stalled_ = false;
};

}  // namespace

Trial run_trial(const Plan& plan) {
  Cluster cluster(plan, {});
  Judge judge(plan);
  const double watch_s = watch_seconds(plan);
  const auto began = [&] { return plan.fault == Fault::None ? 0 : cluster.job().fault_at(); };
  while (cluster.now() < began() + watch_s) {
    cluster.tick();
    const double since_fault_s = cluster.now() - cluster.job().fault_at();
    judge.hear(cluster.analyse(), since_fault_s >= 0 ? std::optional(since_fault_s) : std::nullopt);
  }
  if (plan.fault >= Fault::SlowRank) judge.trial.slowdown = true_slowdown(plan);
  judge.trial.reports_per_node_s =
      static_cast<double>(cluster.reports()) * kRanksPerNode / plan.ranks() / cluster.now();
  return judge.trial;
}

}  // namespace gpuward::sim::parallel
