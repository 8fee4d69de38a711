#include "report/activity.hpp"

#include <numeric>

#include "report/watch.hpp"

namespace gpuward::report {
namespace {

constexpr unsigned kCompute = 1;
constexpr unsigned kCommunication = 2;
constexpr unsigned kIo = 4;

}  // namespace

void ActivityTally::Pair::add(bool is_first, bool is_second) {
  first += is_first;
  second += is_second;
  both += is_first && is_second;
}

void ActivityTally::Pair::merge(const Pair& other, double weight) {
  first += other.first * weight;
  second += other.second * weight;
  both += other.both * weight;
}

Figure ActivityTally::Pair::co_activity() const {
  const double rarer = std::min(first, second);
  return rarer > 0 ? Figure(both / rarer) : std::nullopt;
}

void ActivityTally::add(const Row& row, const Settings& settings) {
  using enum Channel;
  const double work = is_valid(row[SmActive]) ? row[SmActive] : utilization_of(row);
  if (!is_valid(work)) return;
  const double traffic = communication_rate(row);
  const bool computes = work >= settings.compute_ratio;
  const bool communicates = traffic >= settings.communication_mb_per_s * 1e6;
  const bool does_io = row[IoRate] >= settings.io_mb_per_s * 1e6;
  ++by_classes_[(computes ? kCompute : 0) | (communicates ? kCommunication : 0) | (does_io ? kIo : 0)];
  measured_ |= kCompute | (is_valid(traffic) ? kCommunication : 0) | (is_valid(row[IoRate]) ? kIo : 0);
  if (is_valid(traffic)) communication_.add(communicates, computes);
  if (is_valid(row[CpuBusy])) cpu_.add(row[CpuBusy] >= settings.cpu_ratio, computes);
}

void ActivityTally::merge_gpu(const ActivityTally& gpu, double seconds) {
  for (size_t i = 0; i < by_classes_.size(); ++i) by_classes_[i] += gpu.by_classes_[i] * seconds;
  measured_ |= gpu.measured_;
  communication_.merge(gpu.communication_, seconds);
  cpu_.merge(gpu.cpu_, seconds);
}

Activity ActivityTally::activity() const {
  const double total = std::accumulate(by_classes_.begin(), by_classes_.end(), 0.0);
  if (total <= 0) return {};
  const auto only = [&](unsigned bit) {
    return (measured_ & bit) != 0 ? Figure(by_classes_[bit] / total) : std::nullopt;
  };
  const double mixed = by_classes_[3] + by_classes_[5] + by_classes_[6] + by_classes_[7];
  Activity activity{only(kCompute),
                    only(kCommunication),
                    only(kIo),
                    measured_ == kCompute ? std::nullopt : Figure(mixed / total),
                    by_classes_[0] / total,
                    measured_ == (kCompute | kCommunication | kIo) ? "idle" : "GPU idle",
                    communication_.co_activity(),
                    cpu_.co_activity()};
  if (activity.communication_with_compute || activity.cpu_with_gpu) {
    activity.notes.emplace_back(
        "Co-activity is not overlap: a job that alternates faster than it is sampled looks like one that overlaps "
        "perfectly. A low figure shows serial phases, and a high one shows nothing.");
  }
  return activity;
}

}  // namespace gpuward::report
