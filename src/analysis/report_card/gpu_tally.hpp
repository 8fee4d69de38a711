#pragma once

#include <map>

#include "analysis/report_card/activity.hpp"
#include "analysis/report_card/load_tally.hpp"
#include "analysis/report_card/roofline.hpp"
#include "analysis/report_card/stuck_profiling.hpp"
#include "analysis/report_card/timeline.hpp"
#include "analysis/report_card/watch.hpp"

namespace gpuward::report {

// How the GPUs' means are spread in each minute of a job.
using MinuteSpreads = std::map<int64_t, Spread>;
struct JobMinutes {
  MinuteSpreads utilization;
  MinuteSpreads sm_active;
};

struct Energy {
  double joules;
  double seconds;  // The time that `joules` covers.
  bool from_counter;
};

// Accumulates all that a card needs of one GPU. Rows must come in time order. Not thread-safe.
class GpuTally {
 public:
  // `settings` must outlive it.
  GpuTally(const GpuIdentity& gpu, double origin, const Settings& settings);

  // Adds each minute to `job` as it ends.
  void add(const Row& row, JobMinutes& job);
  void add_open_minute(JobMinutes& job) const;

  Figure mean(Channel channel) const { return means_[static_cast<size_t>(channel)].value(); }
  Figure peak(Channel channel) const {
    return valid(channel) > 0 ? Figure(peaks_[static_cast<size_t>(channel)]) : std::nullopt;
  }
  int64_t valid(Channel channel) const { return static_cast<int64_t>(means_[static_cast<size_t>(channel)].count); }
  // The channel that stands for utilisation, whether or not it has values.
  Channel utilization_channel() const;
  // How its minutes' means are spread. `channel` must be the utilisation channel or SmActive.
  Spread minutes(Channel channel) const;
  std::optional<Energy> energy() const;
  Figure interval() const { return intervals_.median(); }
  double covered_s() const { return intervals_.without_gaps().seconds; }

  int64_t samples = 0;
  double first = 0;
  double last = 0;
  double peak_nvlink = kMissing;
  SymptomDetector watch;
  RooflineTally roofline;
  ActivityTally activity;
  GpuTimeline timeline;
  LoadTally load;

 private:
  struct Reading {
    double time = 0;
    double value = kMissing;
  };

  StuckProfiling profiling_;
  Roofs roofs_;
  const Settings* settings_;
  double origin_;
  Means<double, kPaddedChannels> means_;
  std::array<double, kPaddedChannels> peaks_;
  int64_t minute_ = 0;
  std::array<Mean<>, 3> this_minute_{};  // Both have the first three channels.
  std::array<Spread, 3> earlier_minutes_{};
  Intervals intervals_;
  Reading power_;
  Intervals joules_by_interval_;
  Reading counter_;
  Energy counted_{0, 0, true};
};

}  // namespace gpuward::report
