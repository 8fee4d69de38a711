#include "analysis/report_card/job_nccl.hpp"

namespace gpuward::hub {
namespace {

using enum Metric;
using report::is_valid;
using report::kMissing;
using report::Operations;
using series::label_of;

constexpr std::pair<Metric, double Operations::*> kByFunction[] = {{NcclOperations, &Operations::count},
                                                                   {NcclTimedOperations, &Operations::timed},
                                                                   {NcclOperationTime, &Operations::seconds},
                                                                   {NcclBytes, &Operations::bytes},
                                                                   {NcclBusBytes, &Operations::bus_bytes}};

void for_each_of_job(const series::Block& block, std::string_view job_id, const std::vector<Metric>& metrics,
                     const auto& visit) {
  std::vector<std::optional<Metric>> wanted;
  for (const auto& family : block.families) {
    const auto found = std::ranges::find(metrics, family.name, [](Metric each) { return info(each).name; });
    wanted.push_back(found == metrics.end() ? std::nullopt : std::optional(*found));
  }
  for (const auto& column : block.columns) {
    if (wanted[column.family] && label_of(block.parts[column.part], "job_id") == job_id)
      visit(*wanted[column.family], block.parts[column.part], column);
  }
}

void add_to(std::vector<double>& sums, const std::vector<double>& values) {
  sums.resize(values.size(), kMissing);
  std::ranges::transform(sums, values, sums.begin(), report::sum_of);
}

double total_of(const std::vector<double>& rises) {
  double total = 0;
  for (const double rise : rises) total = report::sum_of(total, rise);
  return total;
}

}  // namespace

std::vector<double> Rises::of(uint64_t counter, std::span<const int64_t> times_ms, std::span<const double> values) {
  // A store that keeps fewer digits than a large counter has may give it back a little smaller than before.
  constexpr double kMinFall = 1e-6;
  auto& [last_ms, last] = last_[counter];
  std::vector<double> rises(times_ms.size(), kMissing);
  for (size_t i = 0; i < rises.size(); ++i) {
    const double value = values[i];
    if (!(value >= 0) || times_ms[i] <= last_ms) continue;
    if (value < last * (1 - kMinFall)) last = 0;
    rises[i] = std::max(0.0, value - last);
    last = std::max(last, value);
    last_ms = times_ms[i];
  }
  return rises;
}

const std::vector<Metric>& NcclWaits::metrics() {
  static const std::vector<Metric> kAll{NcclInstrumented, NcclLost, NcclTimedTime, NcclWaitTime};
  return kAll;
}

std::map<std::string, std::vector<double>> NcclWaits::shares(const series::Block& block, std::string_view job_id) {
  std::map<std::string, std::vector<double>> timed, waited;
  for_each_of_job(block, job_id, metrics(), [&](Metric metric, const auto& labels, const series::Column& column) {
    is_instrumented = is_instrumented || metric != NcclInstrumented || total_of(column.values) > 0;
    if (metric != NcclTimedTime && metric != NcclWaitTime) return;
    add_to((metric == NcclTimedTime ? timed : waited)[std::string(label_of(labels, "uuid"))],
           rises_.of(series::hash_with(series::hash_of(labels), info(metric).name), block.times_ms, column.values));
  });
  for (auto& [uuid, shares] : waited) {
    const std::vector<double>& seconds = timed.try_emplace(uuid, shares.size(), kMissing).first->second;
    for (size_t i = 0; i < shares.size(); ++i)
      shares[i] = seconds[i] > 0 && is_valid(shares[i]) ? std::min(1.0, shares[i] / seconds[i]) : kMissing;
  }
  return waited;
}

const std::vector<Metric>& NcclTotals::metrics() {
  static const std::vector<Metric> kAll{NcclOperations, NcclTimedOperations, NcclOperationTime, NcclBytes,
                                        NcclBusBytes,   NcclSizeBucket,      NcclLost,          NcclStepTime};
  return kAll;
}

void NcclTotals::add(const series::Block& block, report::CommunicationTally& into) {
  struct Counter {
    Metric metric;
    const series::LabelSet* labels;
    std::vector<double> values{};
  };
  std::map<uint64_t, Counter> counters;
  for_each_of_job(block, job_id_, metrics(),
                  [&](Metric metric, const series::LabelSet& labels, const series::Column& column) {
                    if (metric == NcclStepTime) {
                      for (const double seconds : column.values) into.add_step_time(seconds);
                      return;
                    }
                    // A rank's counters continue under new labels when its GPU becomes known or changes, so those
                    // labels are left out.
                    uint64_t hash = series::hash_with(0, info(metric).name);
                    for (const auto& [name, value] : labels) {
                      if (name != "gpu" && name != "uuid") hash = series::hash_with(hash, value);
                    }
                    add_to(counters.try_emplace(hash, Counter{metric, &labels}).first->second.values, column.values);
                  });
  std::map<Function, std::vector<Operations>> by_function;
  for (const auto& [hash, counter] : counters) {
    const Metric metric = counter.metric;
    const series::LabelSet& labels = *counter.labels;
    if (const auto rank = label_of(labels, "rank"); !ranks_.contains(rank)) ranks_.emplace(rank);
    const std::vector<double> rises = rises_.of(hash, block.times_ms, counter.values);
    if (metric == NcclLost) {
      into.lost += total_of(rises);
    } else if (metric == NcclSizeBucket) {
      up_to_size_[to_number<double>(label_of(labels, "le")).value_or(INFINITY)] += total_of(rises);
    } else {
      const auto member = std::ranges::find(kByFunction, metric, [](const auto& each) { return each.first; })->second;
      auto& steps =
          by_function[from_name<Function>(kFunctionNames, label_of(labels, "function")).value_or(Function::Other)];
      steps.resize(rises.size());
      for (size_t i = 0; i < rises.size(); ++i) steps[i].*member = report::sum_of(steps[i].*member, rises[i]);
    }
  }
  for (const auto& [function, steps] : by_function) {
    for (size_t i = 0; i < steps.size(); ++i)
      into.add(function, static_cast<double>(block.times_ms[i]) / 1000, steps[i]);
  }
}

void NcclTotals::finish(report::CommunicationTally& into) const {
  into.is_instrumented = true;
  into.ranks += static_cast<int>(ranks_.size());
  double smaller = 0;
  for (const auto& [max_bytes, count] : up_to_size_)
    into.add_sizes(max_bytes, std::max(0.0, count - std::exchange(smaller, count)));
}

}  // namespace gpuward::hub
