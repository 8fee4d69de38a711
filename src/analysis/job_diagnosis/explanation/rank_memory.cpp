#include "analysis/job_diagnosis/explanation/rank_memory.hpp"

#include "analysis/job_diagnosis/explanation/explain.hpp"

namespace gpuward::why {
namespace {

// The analysis needs a few times `why.slow_s` to judge a job's speed from nothing.
constexpr double kRelearningPeriods = 3;

bool is_same_slowness(const diagnosis::Slowness& a, const diagnosis::Slowness& b) {
  return a.pattern == b.pattern && a.ranks.empty() == b.ranks.empty() &&
         (a.ranks.empty() || a.ranks[0].rank == b.ranks[0].rank);
}

}  // namespace

void RankMemory::resume(double now) {
  if (latest_.expected > 0) before_restart_ = {latest_, seen_at_, now};
}

// The earlier finding stands until the new analysis has had time to judge for itself. One that rests on a rise in step
// time cannot be found again without the earlier steps, so it stands for as long as the steps stay that long.
void RankMemory::carry_over(diagnosis::Analysis& analysis, double now, const diagnosis::Settings& settings) {
  diagnosis::Analysis& before = before_restart_->analysis;
  const bool is_relearning = now - before_restart_->resumed_at < kRelearningPeriods * settings.slow_s;
  bool is_still_slow = is_relearning && !before.slowness.empty();
  if (!before.slowness.empty() && analysis.step_s && before.step_s) {
    const diagnosis::Slowness& slow = before.slowness[0];
    // The stored step time is a median, which may not have caught up with the slowdown.
    before.step_s = std::max(*before.step_s, *analysis.step_s);
    const bool needs_earlier_steps =
        slow.signal || slow.pattern == diagnosis::Pattern::Slowdown || slow.pattern == diagnosis::Pattern::SlowTransfer;
    is_still_slow =
        (is_relearning || needs_earlier_steps) && *analysis.step_s > *before.step_s / (1 + slow.slowdown / 2);
  }
  if (is_relearning) {
    analysis.is_timed = analysis.is_timed || before.is_timed;
    analysis.has_step_baseline = analysis.has_step_baseline || before.has_step_baseline;
    if (!analysis.step_s) analysis.step_s = before.step_s;
  }
  if (!is_still_slow) {
    before_restart_->analysis.slowness.clear();
    if (!is_relearning) before_restart_.reset();
    return;
  }
  std::vector<diagnosis::Slowness> all = before.slowness;
  for (auto& slow : all) slow.seconds += now - before_restart_->seen_at;
  for (const auto& slow : analysis.slowness) {
    if (std::ranges::none_of(all, [&](const auto& old) { return is_same_slowness(old, slow); })) all.push_back(slow);
  }
  analysis.slowness = std::move(all);
}

void RankMemory::observe(diagnosis::Analysis analysis, int alive, double now, const diagnosis::Settings& settings) {
  if (before_restart_) {
    // Ranks that ended before the restart are not reported again.
    if (analysis.expected == 0) return;
    carry_over(analysis, now, settings);
  }
  if (latest_.silent_mismatch) analysis.silent_mismatch = latest_.silent_mismatch;
  // A slowness keeps the start that it was first given.
  for (auto& slow : analysis.slowness) {
    for (const auto& old : latest_.slowness) {
      if (is_same_slowness(old, slow)) slow.seconds = old.seconds + now - seen_at_;
    }
  }
  stall_.observe(std::exchange(analysis.stall, std::nullopt), alive, now);
  if (alive > 0) last_wait_.reset();
  if (alive > 0 && alive >= analysis.expected) last_whole_ = analysis;
  latest_ = std::move(analysis);
  seen_at_ = now;
}

diagnosis::Analysis RankMemory::of_running_job(double now) const {
  diagnosis::Analysis analysis = latest_;
  analysis.stall = stall_.current();
  const double since_seen = now - seen_at_;
  if (analysis.stall) analysis.stall->seconds += since_seen;
  for (auto& slow : analysis.slowness) slow.seconds += since_seen;
  // Once every rank has gone nobody waits, but the batch script may still be running, and asking why.
  if (!analysis.stall && has_lost_all_ranks(analysis)) {
    analysis.stall = stall_.at_end(now, 0);
    if (!analysis.stall) analysis.stall = last_wait_;
  }
  return analysis;
}

diagnosis::Analysis RankMemory::of_ended_job(const JobRecord& job, const diagnosis::Settings& settings) const {
  diagnosis::Analysis analysis = last_whole_;
  // A past straggler is explained from its stored findings. An imbalance or a slowdown has none, so it is kept.
  std::erase_if(analysis.slowness, [](const diagnosis::Slowness& slow) {
    return !is_imbalance(slow) && slow.pattern != diagnosis::Pattern::Slowdown;
  });
  if (job.state != "COMPLETED") analysis.stall = stall_.at_end(job.end->seconds, settings.stall_s);
  if (!analysis.stall && has_failed(job)) analysis.stall = last_wait_;
  return analysis;
}

}  // namespace gpuward::why
