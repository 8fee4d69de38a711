#include "analysis/report_card/gpu_tally.hpp"

namespace gpuward::report {

using enum Channel;

GpuTally::GpuTally(const GpuIdentity& gpu, double origin, const Settings& settings)
    : watch(gpu, settings), roofs_(roofs_of(gpu.model, settings)), settings_(&settings), origin_(origin) {
  peaks_.fill(-std::numeric_limits<double>::infinity());
}

void GpuTally::add(const Row& as_read, JobMinutes& job) {
  const Row& row = profiling_.cleaned(as_read);
  if (samples++ == 0) {
    first = row.time;
  } else {
    intervals_.add(row.time - last);
  }
  last = row.time;
  const auto values = row.values;  // A copy cannot alias the sums, so the loops vectorise.
  means_.add(values);
  for (size_t i = 0; i < values.size(); ++i) peaks_[i] = values[i] > peaks_[i] ? values[i] : peaks_[i];
  peak_nvlink = larger(peak_nvlink, sum_of(row[NvlinkTransmitRate], row[NvlinkReceiveRate]));

  const auto minute = static_cast<int64_t>((row.time - origin_) / kMinute);
  if (minute != minute_) {
    add_open_minute(job);
    for (size_t i = 0; i < this_minute_.size(); ++i)
      earlier_minutes_[i].add(std::exchange(this_minute_[i], {}).value());
    minute_ = minute;
  }
  for (size_t i = 0; i < this_minute_.size(); ++i) this_minute_[i].add(row.values[i]);

  if (is_valid(row[PowerW])) {
    const Reading before = std::exchange(power_, {row.time, row[PowerW]});
    const double seconds = row.time - before.time;
    if (is_valid(before.value)) joules_by_interval_.add(seconds, seconds * (before.value + row[PowerW]) / 2);
  }
  if (is_valid(row[EnergyJ])) {
    const Reading before = std::exchange(counter_, {row.time, row[EnergyJ]});
    if (row[EnergyJ] >= before.value) {  // This is false at the first value and after a counter reset.
      counted_.joules += row[EnergyJ] - before.value;
      counted_.seconds += row.time - before.time;
    }
  }

  watch.add(row);
  load.add(row);
  roofline.add(row, roofs_);
  activity.add(row, *settings_);
  timeline.add(row.time - origin_, row);
}

Channel GpuTally::utilization_channel() const {
  if (valid(Utilization) > 0) return Utilization;
  const bool is_mig_parent = peak(EngineActive) == 0 && peak(SmActive) > 0;
  return valid(EngineActive) > 0 && !is_mig_parent ? EngineActive : SmActive;
}

void GpuTally::add_open_minute(JobMinutes& job) const {
  for (const auto& [channel, into] :
       {std::pair(utilization_channel(), &job.utilization), std::pair(SmActive, &job.sm_active)}) {
    if (const auto mean = this_minute_.at(static_cast<size_t>(channel)).value()) (*into)[minute_].add(mean);
  }
}

Spread GpuTally::minutes(Channel channel) const {
  Spread all = earlier_minutes_.at(static_cast<size_t>(channel));
  all.add(this_minute_.at(static_cast<size_t>(channel)).value());
  return all;
}

std::optional<Energy> GpuTally::energy() const {
  if (counted_.joules > 0) return counted_;
  const auto [seconds, joules] = joules_by_interval_.without_gaps();
  return seconds > 0 ? std::optional(Energy{joules, seconds, false}) : std::nullopt;
}

}  // namespace gpuward::report
