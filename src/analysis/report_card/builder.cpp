#include "analysis/report_card/builder.hpp"

#include <numeric>
#include <set>

#include "analysis/report_card/balance.hpp"
#include "analysis/report_card/findings.hpp"
#include "analysis/report_card/verdict.hpp"
#include "analysis/report_card/words.hpp"
#include "base/natural_order.hpp"

namespace gpuward::report {
namespace {

using enum Channel;

constexpr std::string_view kSignalNames[] = {"utilization", "engine_active", "sm_active"};  // By Channel.

// Returns the only value, or `otherwise` if there are several.
std::string common(const std::set<std::string>& values, const std::string& otherwise) {
  return values.size() > 1 ? otherwise : values.empty() ? "" : *values.begin();
}

bool comes_before(const GpuIdentity& a, const GpuIdentity& b) {
  const auto place = [](const GpuIdentity& gpu) {
    return std::tie(gpu.id.index, gpu.id.pci, gpu.id.uuid, gpu.mig_instance);
  };
  return a.node == b.node ? place(a) < place(b) : NaturalOrder()(a.node, b.node);
}

// Sorting makes the card independent of which GPU's rows came first.
std::vector<size_t> in_closing_order(const std::vector<std::unique_ptr<GpuTally>>& tallies) {
  std::vector<size_t> order;
  for (size_t i = 0; i < tallies.size(); ++i) {
    if (tallies[i] && tallies[i]->samples > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, comes_before, [&](size_t i) -> const auto& { return tallies[i]->watch.gpu(); });
  return order;
}

}  // namespace

struct CardBuilder::State {
  State(Subject about, Settings thresholds)
      : subject(std::move(about)),
        settings(std::move(thresholds)),
        by_utilization(settings.idle_ratio),
        by_sm(settings.idle_ratio),
        communication(subject.origin) {}

  void close(const GpuTally& tally, double end);
  GpuCard describe(const GpuTally& tally, const Symptoms& found) const;
  void summarize(Summary& summary) const;
  void judge_balance(Card& card);
  Roofs roofs_of(const GpuIdentity& gpu) const {
    return gpu.mig_instance ? Roofs{} : report::roofs_of(gpu.model, settings);
  }
  bool is_timed() const { return subject.clock != Clock::None; }

  Subject subject;
  Settings settings;
  JobMinutes minutes;

  // The remaining members accumulate the closed GPUs.
  std::vector<GpuCard> gpus;
  std::vector<Symptoms> symptoms;
  std::array<Spread, kChannels> means;
  std::array<Spread, kChannels> peaks;
  Spread utilization, times, intervals, nvlink, joules, utilization_p95, sm_p95, dram_p95;
  std::vector<int64_t> power_histogram;
  double gpu_seconds = 0, used_seconds = 0, covered_seconds = 0, metered_seconds = 0;
  std::set<std::string> nodes, models, utilization_sources, energy_sources;
  Balance by_utilization, by_sm;
  RooflineTally roofline;
  ActivityTally activity;
  CommunicationTally communication;
  std::optional<TimelineBuilder> timeline;
};

GpuCard CardBuilder::State::describe(const GpuTally& tally, const Symptoms& found) const {
  const Channel signal = tally.utilization_channel();
  const auto energy = tally.energy();
  return {.label = gpu_label(found.gpu),
          .node = found.gpu.node,
          .index = found.gpu.id.index,
          .uuid = found.gpu.id.uuid,
          .model = found.gpu.model,
          .samples = tally.samples,
          .valid_samples = {.utilization = tally.valid(signal),
                            .sm_active = tally.valid(SmActive),
                            .tensor_active = tally.valid(TensorActive),
                            .dram_active = tally.valid(DramActive),
                            .memory = tally.valid(MemoryUsedMib),
                            .power = tally.valid(PowerW)},
          .utilization = tally.mean(signal),
          .sm_active = tally.mean(SmActive),
          .tensor_active = tally.mean(TensorActive),
          .dram_active = tally.mean(DramActive),
          .peak_memory_mib = tally.peak(MemoryUsedMib),
          .power_w = tally.mean(PowerW),
          .energy_j = energy && (energy->from_counter || is_timed()) ? Figure(energy->joules) : std::nullopt,
          .peak_temperature_c = tally.peak(TemperatureC),
          .throttled_s = is_timed() ? found.throttled_s : std::nullopt,
          .power_capped_ratio = found.power_capped_ratio,
          .roofline = tally.roofline.point(roofs_of(found.gpu)),
          .nccl_wait = tally.mean(NcclWait)};
}

void CardBuilder::State::close(const GpuTally& tally, double end) {
  const Symptoms& found = symptoms.emplace_back(tally.watch.symptoms());
  const GpuCard& gpu = gpus.emplace_back(describe(tally, found));
  const Channel signal = tally.utilization_channel();
  for (size_t i = 0; i < kChannels; ++i) {
    means[i].add(tally.mean(static_cast<Channel>(i)));
    peaks[i].add(tally.peak(static_cast<Channel>(i)));
  }
  utilization.add(gpu.utilization);
  utilization_p95.add(tally.load.p95(signal));
  sm_p95.add(tally.load.p95(SmActive));
  dram_p95.add(tally.load.p95(DramActive));
  tally.load.add_power_to(power_histogram);
  times.add(tally.first);
  times.add(tally.last);
  intervals.add(tally.interval());
  nvlink.add(if_valid(tally.peak_nvlink));
  gpu_seconds += tally.last - tally.first;
  used_seconds += (tally.last - tally.first) * gpu.utilization.value_or(0);
  covered_seconds += tally.covered_s();
  nodes.insert(gpu.node);
  models.insert(gpu.model);
  if (gpu.utilization) utilization_sources.emplace(kSignalNames[static_cast<size_t>(signal)]);
  if (gpu.energy_j) {
    joules.add(gpu.energy_j);
    metered_seconds += tally.energy()->seconds;
    energy_sources.insert(tally.energy()->from_counter ? "counter" : "power");
  }

  tally.add_open_minute(minutes);
  by_utilization.add_gpu(gpu.utilization, tally.minutes(signal));
  by_sm.add_gpu(gpu.sm_active, tally.minutes(SmActive));
  const double interval = tally.interval() > 0 ? *tally.interval() : 1;
  roofline.merge_gpu(tally.roofline, interval);
  activity.merge_gpu(tally.activity, interval);
  if (!timeline) timeline.emplace(end - subject.origin, interval);
  timeline->add(tally.timeline);
}

void CardBuilder::State::summarize(Summary& summary) const {
  const auto mean = [&](Channel channel) { return means[static_cast<size_t>(channel)].mean.value(); };
  const auto peak = [&](Channel channel) { return peaks[static_cast<size_t>(channel)].maximum(); };
  summary = {
      .gpu_model = common(models, ""),
      .utilization = utilization.mean.value(),
      .utilization_source = common(utilization_sources, "mixed"),
      .sm_active = mean(SmActive),
      .tensor_active = mean(TensorActive),
      .dram_active = mean(DramActive),
      .fp64_active = mean(Fp64Active),
      .fp32_active = mean(Fp32Active),
      .fp16_active = mean(Fp16Active),
      .peak_memory_mib = peak(MemoryUsedMib),
      .memory_total_mib = peak(MemoryTotalMib),
      .power_w = mean(PowerW),
      .energy_j = joules.total(),
      .energy_source = common(energy_sources, "mixed"),
      .peak_nvlink_bytes_per_s = nvlink.maximum(),
      .peak_pcie_receive_bytes_per_s = peak(PcieReceiveRate),
      .nccl_wait = mean(NcclWait),
      .utilization_p95 = utilization_p95.maximum(),
      .sm_active_p95 = sm_p95.maximum(),
      .dram_active_p95 = dram_p95.maximum(),
      .power_limit_w = peak(PowerLimitW),
      .power_histogram = power_histogram,
      .mig = std::ranges::any_of(symptoms, [](const Symptoms& each) { return each.gpu.mig_instance.has_value(); })};
  for (const auto& gpu : gpus) summary.samples += gpu.samples;
  if (gpus.empty()) return;
  if (!subject.averaged) summary.gpus = static_cast<int>(gpus.size());
  if (!subject.averaged && !nodes.contains("")) summary.nodes = static_cast<int>(nodes.size());
  if (summary.energy_j && gpu_seconds > 0) summary.energy_coverage = std::min(1.0, metered_seconds / gpu_seconds);
  if (!is_timed()) return;
  summary.duration_s = times.max - times.min;
  summary.interval_s = intervals.mean.value();
  if (subject.averaged) return;
  summary.gpu_hours = gpu_seconds / kHour;
  if (summary.utilization) summary.used_gpu_hours = used_seconds / kHour;
}

// SM activity is the better signal: a rank that waits in a collective still reads 100% utilisation.
void CardBuilder::State::judge_balance(Card& card) {
  const Balance& balance = by_sm.is_usable() ? by_sm : by_utilization;
  if (!balance.is_busy()) return;
  Summary& summary = card.summary;
  summary.balance_source = &balance == &by_sm ? "sm_active" : summary.utilization_source;
  summary.load_balance = balance.load_balance();
  if (is_timed()) {
    summary.spatial_imbalance = balance.spatial_imbalance(&balance == &by_sm ? minutes.sm_active : minutes.utilization);
    summary.temporal_imbalance = std::ranges::max(balance.temporal_imbalances());
    for (size_t i = 0; i < gpus.size(); ++i) gpus[i].temporal_imbalance = balance.temporal_imbalances()[i];
  }
  judge_imbalance(balance.means(), symptoms, subject, settings, card);
}

CardBuilder::CardBuilder(Subject subject, Settings settings)
    : state_(std::make_unique<State>(std::move(subject), std::move(settings))) {}
CardBuilder::CardBuilder(CardBuilder&&) noexcept = default;
CardBuilder::~CardBuilder() = default;

size_t CardBuilder::open_gpu(GpuIdentity identity) {
  tallies_.push_back(std::make_unique<GpuTally>(identity, state_->subject.origin, state_->settings));
  return tallies_.size() - 1;
}

void CardBuilder::add(size_t gpu, const Row& row) { tallies_[gpu]->add(row, state_->minutes); }

void CardBuilder::close_gpus(double end) {
  for (const size_t gpu : in_closing_order(tallies_)) state_->close(*std::exchange(tallies_[gpu], nullptr), end);
}

void CardBuilder::for_each_open_gpu(const std::function<void(const GpuTally&)>& visit) const {
  for (const auto& tally : tallies_) {
    if (tally) visit(*tally);
  }
}

CardBuilder CardBuilder::closed_copy(Subject subject, double end) const {
  CardBuilder copy({}, {});
  *copy.state_ = *state_;
  copy.state_->subject = std::move(subject);
  for (const size_t gpu : in_closing_order(tallies_)) copy.state_->close(*tallies_[gpu], end);
  return copy;
}

CommunicationTally& CardBuilder::communication() { return state_->communication; }

Card CardBuilder::finish() {
  State& all = *state_;
  double end = all.subject.origin;
  for (const auto& tally : tallies_) end = tally && tally->samples > 0 ? std::max(end, tally->last) : end;
  close_gpus(end);

  Card card{.title = all.subject.title, .job = all.subject.job, .is_final = all.subject.is_final};
  all.summarize(card.summary);
  std::vector<size_t> order(all.gpus.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, comes_before, [&](size_t gpu) -> const auto& { return all.symptoms[gpu].gpu; });
  std::vector<Symptoms> symptoms;
  symptoms.reserve(order.size());
  for (const size_t gpu : order) symptoms.push_back(all.symptoms[gpu]);
  card.findings = judge_symptoms(symptoms, all.subject, all.settings, Horizon::WholeJob);
  all.judge_balance(card);
  card.findings.insert(card.findings.end(), all.subject.events.begin(), all.subject.events.end());
  std::ranges::stable_sort(card.findings, std::greater(), [](const Finding& each) {
    return std::tuple(each.severity, is_definite(each), !each.closed_at);
  });

  if (all.timeline) card.timeline = all.timeline->finish(order, card.summary.energy_j);
  if (all.subject.clock == Clock::Wall) card.timeline.start = Instant{all.subject.origin};
  if (!all.is_timed()) card.timeline.unit = "sample";
  if (all.subject.averaged) card.timeline.heatmaps.clear();
  for (const size_t gpu : order) {
    if (!all.subject.averaged) card.gpus.push_back(std::move(all.gpus[gpu]));
  }

  const Roofs roofs = card.summary.mig ? Roofs{} : roofs_of(card.summary.gpu_model, all.settings);
  card.roofline = all.roofline.roofline(roofs);
  if (!card.summary.memory_total_mib) card.summary.memory_total_mib = roofs.memory_mib;
  card.activity = all.activity.activity();
  card.communication = all.communication.finish(card);
  list_unmeasured({symptoms, all.subject, all.gpu_seconds > 0 ? all.covered_seconds / all.gpu_seconds : 1,
                   all.communication.is_instrumented},
                  card);
  set_verdict(card);
  return card;
}

}  // namespace gpuward::report
