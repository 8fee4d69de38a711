#include "analysis/report_card/watch.hpp"

#include "model/gpu/nvidia/clock_events.hpp"

namespace gpuward::report {

using enum Channel;

void SymptomDetector::EpisodeTracker::add(const Episode& sample, bool holds, double longest_interval, double shortest) {
  const double step = sample.from - last_judged;
  const double margin = step <= longest_interval ? step : 0;
  if (open && (!holds || step > longest_interval)) {
    open->margins_s += margin;
    if (open->seconds() >= shortest) long_enough.push_back(*open);
    open.reset();
  }
  last_judged = sample.from;
  if (!holds) return;
  if (!open) {
    open = sample;
    open->margins_s = margin;
  }
  open->to = sample.to;
  open->memory_mib = larger(open->memory_mib, sample.memory_mib);
  open->power_ratio = larger(open->power_ratio, sample.power_ratio);
  open->profiled = open->profiled || sample.profiled;
}

std::vector<Episode> SymptomDetector::EpisodeTracker::all(double shortest) const {
  auto episodes = long_enough;
  if (open && open->seconds() >= shortest) episodes.push_back(*open);
  return episodes;
}

SymptomDetector::SymptomDetector(GpuIdentity gpu, const Settings& settings)
    : settings_(&settings), found_{std::move(gpu)} {
  const Roofs roofs = found_.gpu.mig_instance ? Roofs{} : roofs_of(found_.gpu.model, settings);
  capacity_mib_ = roofs.memory_mib.value_or(kMissing);
  limit_w_ = roofs.watts.value_or(kMissing);
}

void SymptomDetector::add(const Row& row) {
  if (row[MemoryTotalMib] > 0) capacity_mib_ = row[MemoryTotalMib];
  if (row[PowerLimitW] > 0) limit_w_ = row[PowerLimitW];
  if (is_valid(row[MemoryUsedMib])) memory_.add(row.time, row[MemoryUsedMib]);
  if (row[ClockEvents] >= 0) judge_clocks(row);
  const double utilization = utilization_of(row);
  if (!is_valid(utilization)) return;

  found_.ever_busy = found_.ever_busy || utilization >= settings_->idle_ratio;
  if (found_.samples++ == 0) {
    found_.first = row.time;
  } else {
    intervals_.add(row.time - found_.last);
  }
  found_.last = row.time;
  if (found_.samples == kMinSamples || found_.samples % 64 == 0)
    longest_interval_ = Intervals::kGapFactor * intervals_.median().value_or(0);
  if (found_.samples < kMinSamples) return first_rows_.push_back(row);
  if (found_.samples == kMinSamples) {
    for (const Row& waiting : std::vector(std::move(first_rows_))) judge(waiting);
  }
  judge(row);
}

void SymptomDetector::judge(const Row& row) {
  const double utilization = utilization_of(row);
  const Episode sample{.from = row.time,
                       .to = row.time,
                       .memory_mib = row[MemoryUsedMib],
                       .power_ratio = row[PowerW] / limit_w_,
                       .profiled = is_valid(row[DramActive])};
  idle_.add(sample, utilization < settings_->idle_ratio, longest_interval_, settings_->idle_s);
  if (!is_valid(sample.power_ratio)) return;

  // SM activity is no evidence either way: a kernel that waits for a peer can spin on every SM.
  found_.could_see_hang = true;
  const auto works = [&] {
    return std::ranges::any_of(std::array{DramActive, Fp64Active, Fp32Active, Fp16Active, TensorActive},
                               [&](Channel channel) { return row[channel] >= 0.01; }) ||
           communication_rate(row) >= settings_->communication_mb_per_s * 1e6;
  };
  spinning_.add(sample, utilization >= 0.95 && sample.power_ratio <= settings_->hang_power_ratio && !works(),
                longest_interval_, settings_->hang_s);
}

void SymptomDetector::judge_clocks(const Row& row) {
  const auto events = static_cast<uint64_t>(std::min(row[ClockEvents], 1e18));
  const bool slowed = (events & kSlowdowns) != 0;
  power_capped_.add((events & kPowerCap) != 0 ? 1.0 : 0.0);
  if (const auto before = std::exchange(clocks_read_at_, row.time))
    throttled_.add(row.time - *before, slowed ? row.time - *before : 0);
  if (!slowed) return;
  if (found_.throttle_reasons == 0) found_.throttled.from = row.time;
  found_.throttled.to = row.time;
  found_.throttle_reasons |= events & kSlowdowns;
}

Symptoms SymptomDetector::symptoms() const {
  Symptoms symptoms = found_;
  symptoms.held_memory = memory_.was_used();
  symptoms.idle = idle_.all(settings_->idle_s);
  symptoms.spinning = spinning_.all(settings_->hang_s);
  symptoms.could_see_leak = memory_.is_long_enough();
  symptoms.leak = memory_.leak(if_valid(capacity_mib_));
  if (throttled_.count() + 1 >= kMinSamples) symptoms.throttled_s = throttled_.without_gaps().amount;
  symptoms.power_capped_ratio = power_capped_.value();
  return symptoms;
}

}  // namespace gpuward::report
