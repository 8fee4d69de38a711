#include "analysis/fleet_reports/advice.hpp"

#include <numeric>

#include "analysis/fleet_reports/allocation.hpp"

namespace gpuward::fleet {
namespace {

constexpr double kMemoryMargin = 1.15;
constexpr double kShortestJob = 30 * kMinute;
constexpr double kBurstyUtilization = 0.2;
constexpr int kMaxReplicas = 4;
constexpr size_t kMaxAdviceRows = 100;

std::vector<MigProfile> profiles_of(const std::string& model, double total_gib) {
  struct Card {
    std::array<int, 5> gb;
    std::array<double, 5> usable{};  // 0 where no listing gives it.
  };
  const auto is = [&](std::string_view part) { return contains(model, part); };
  std::optional<Card> card;
  if (is("A100") || is("A800") || is("H100") || is("H800")) {
    card = total_gib < 50   ? Card{{5, 10, 10, 20, 20}, {4.75, 9.62, 9.62, 19.5, 19.5}}
           : total_gib < 85 ? Card{{10, 20, 20, 40, 40}, {9.5, 19.5, 19.5, 39.25, 39.25}}
                            : Card{{12, 24, 24, 47, 47}, {0, 0, 0, 0, 46.38}};
  } else if (is("H200") && total_gib > 130) {
    card = Card{{18, 35, 35, 71, 71}, {16}};
  } else if (is("B200")) {
    card = Card{{23, 45, 45, 90, 90}};
  }
  constexpr std::pair<int, int> kSlices[] = {{1, 1}, {1, 2}, {2, 2}, {3, 4}, {4, 4}};
  std::vector<MigProfile> profiles;
  for (size_t i = 0; card && !is("MIG") && i < card->gb.size(); ++i) {
    const auto [compute, memory] = kSlices[i];
    profiles.push_back({fmt::format("{}g.{}gb", compute, card->gb[i]), compute, memory,
                        card->usable[i] > 0 ? card->usable[i] : 0.88 * card->gb[i]});
  }
  return profiles;
}

std::string percent_text(double ratio) { return fmt::format("{:.0f}%", 100 * ratio); }

using Amounts = Advisor::Amounts;
// Takes a saving. The last argument gives its change and its evidence, and is called only if they will be shown.
using Texts = std::pair<std::string, std::string>;
using Offer = std::function<void(std::string_view kind, const Amounts&, const std::function<Texts()>&)>;

// `share` of the job's price would be saved.
Amounts share_of(const JobLoad& load, const CostSettings& cost, double share) {
  const double hours = share * *load.summary.gpu_hours;
  const auto rate = rate_of(load.summary.gpu_model, cost);
  return {.money = rate ? std::optional(hours * *rate) : std::nullopt, .gpu_hours = hours};
}

void offer_smaller_gpu(const JobLoad& load, const CostSettings& cost, const Offer& offer) {
  const report::Summary& s = load.summary;
  if (s.gpus != 1 || s.duration_s < kShortestJob || !s.peak_memory_mib || !s.memory_total_mib || s.mig) return;
  const auto peak = [&] {
    return fmt::format("peak {:.1f} of {:.0f} GiB", *s.peak_memory_mib / 1024, *s.memory_total_mib / 1024);
  };
  if (const auto profile = right_size(s)) {
    return offer("mig", share_of(load, cost, 1 - std::max(profile->compute / 7.0, profile->memory / 8.0)), [&] {
      return Texts(
          "use a " + profile->name,
          fmt::format("{}; {} at most {} for 95% of the time", peak(), s.sm_active_p95 ? "SMs active" : "utilisation",
                      percent_text(s.sm_active_p95 ? *s.sm_active_p95 : *s.utilization_p95)));
    });
  }
  const double fitting = *s.memory_total_mib / std::max(kMemoryMargin * *s.peak_memory_mib, 1.0);
  const int replicas = static_cast<int>(std::min<double>(kMaxReplicas, fitting));
  if (!s.utilization || *s.utilization >= kBurstyUtilization || replicas < 2) return;
  offer("time-slicing", share_of(load, cost, 1 - 1.0 / replicas), [&] {
    return Texts(fmt::format("share a GPU {} ways", replicas),
                 fmt::format("{}; utilisation {} on average", peak(), percent_text(*s.utilization)));
  });
}

void offer_spot(const JobLoad& load, const CostSettings& cost, const Offer& offer) {
  const bool is_declared =
      matches_any(cost.restartable, load.job.account) || matches_any(cost.restartable, load.job.name);
  if (!is_declared || cost.checkpoint_s > cost.spot_warning_s || load.summary.duration_s < kShortestJob) return;
  // The warning leaves time for a checkpoint, so no work is lost.
  const double between = cost.spot_lifetime_h * kHour / std::max(1, load.summary.nodes.value_or(1));
  const double productive = 1 - (cost.checkpoint_s + cost.restart_s) / between;
  if (productive <= 1 - cost.spot_discount) return;
  // Spot capacity lowers the price, not the hours.
  offer("spot", {.money = share_of(load, cost, 1 - (1 - cost.spot_discount) / productive).money}, [&] {
    return Texts("run on spot capacity",
                 fmt::format("declared restartable; interrupted every {}, it stays {} productive",
                             duration_text(between), percent_text(productive)));
  });
}

void offer_power_cap(const JobLoad& load, const CostSettings& cost, double ratio, const Offer& offer) {
  const report::Summary& s = load.summary;
  const auto samples = static_cast<double>(std::reduce(s.power_histogram.begin(), s.power_histogram.end()));
  if (!s.power_limit_w || samples == 0 || s.mig) return;
  const double cap = ratio * *s.power_limit_w;
  double time_above = 0, watts_above = 0;
  for (size_t bin = 0; bin < s.power_histogram.size(); ++bin) {
    const double excess = (static_cast<double>(bin) + 0.5) * report::kPowerBinWatts - cap;
    const double share = excess > 0 ? static_cast<double>(s.power_histogram[bin]) / samples : 0;
    time_above += share;
    watts_above += share * excess;
  }
  if (time_above < 0.05) return;
  const double kwh = watts_above * *s.gpu_hours / 1000;
  offer("power-cap", {.money = cost.kwh ? std::optional(kwh * *cost.kwh) : std::nullopt, .kwh = kwh}, [&] {
    return Texts(fmt::format("cap at {:.0f} W", cap), fmt::format("above it {} of the time, with a limit of {:.0f} W",
                                                                  percent_text(time_above), *s.power_limit_w));
  });
}

std::vector<std::pair<std::string, std::string>> assumptions(const CostSettings& cost, const PowerSettings& power) {
  return {
      {"mig",
       "for single-GPU jobs of 30 min or more. The profile has 1.15 times the peak memory, and its shares of the SMs "
       "and of the memory bandwidth cover 95% of the time. The job takes no longer, and others use the rest."},
      {"time-slicing",
       "for single-GPU jobs under 20% utilisation that no MIG profile holds. Jobs that share a GPU also share its "
       "memory and its faults, and slow each other when their bursts meet."},
      {"spot", fmt::format("for jobs named in cost.restartable: a discount of {}, a node interrupted every {:g} h, {} "
                           "to write a checkpoint and {} to restart. Telemetry cannot show that a job checkpoints.",
                           percent_text(cost.spot_discount), cost.spot_lifetime_h, duration_text(cost.checkpoint_s),
                           duration_text(cost.restart_s))},
      {"power-cap", fmt::format("at {} of the limit. The energy above the cap is an upper bound: on a V100 and an A40, "
                                "training at about 70% took 5 to 6% longer for 13 to 15% less energy.",
                                percent_text(power.ratio))}};
}

}  // namespace

std::optional<MigProfile> right_size(const report::Summary& s) {
  const auto compute = s.sm_active_p95 ? s.sm_active_p95 : s.utilization_p95;
  if (!compute || !s.peak_memory_mib || !s.memory_total_mib) return std::nullopt;
  // A fleet has few models and many jobs.
  thread_local std::map<std::pair<std::string, double>, std::vector<MigProfile>> known;
  const auto [entry, is_new] = known.try_emplace({s.gpu_model, std::round(*s.memory_total_mib)});
  if (is_new) entry->second = profiles_of(s.gpu_model, *s.memory_total_mib / 1024);
  for (const auto& profile : entry->second) {
    if (profile.usable_gib * 1024 >= kMemoryMargin * *s.peak_memory_mib && profile.compute / 7.0 >= *compute &&
        profile.memory / 8.0 >= s.dram_active_p95.value_or(0))
      return profile;
  }
  return std::nullopt;
}

void Advisor::add(const JobLoad& load) {
  ++jobs_;
  if (!load.summary.gpu_hours) return;
  const Offer offer = [&](std::string_view kind, const Amounts& amounts, const std::function<Texts()>& describe) {
    auto& [count, total] = totals_[kind];
    ++count;
    for (const auto member : {&Amounts::money, &Amounts::gpu_hours, &Amounts::kwh}) {
      if (amounts.*member) total.*member = (total.*member).value_or(0) + *(amounts.*member);
    }
    if (largest_.size() == kMaxAdviceRows && amounts <= largest_.back().amounts) return;
    auto [change, evidence] = describe();
    largest_.insert(std::ranges::upper_bound(largest_, amounts, std::greater(), &Saving::amounts),
                    {kind, amounts, std::move(change), std::move(evidence), load.job.display_id(), load.job.account});
    if (largest_.size() > kMaxAdviceRows) largest_.pop_back();
  };
  offer_smaller_gpu(load, cost_, offer);
  offer_spot(load, cost_, offer);
  offer_power_cap(load, cost_, power_.ratio, offer);
}

View Advisor::view(const Period& period) const {
  size_t savings = 0;
  for (const auto& [kind, total] : totals_) savings += static_cast<size_t>(total.first);
  Zone zone;
  View view{fmt::format("{} among {} that ended{}.", savings == 0 ? "No saving" : counted(savings, "possible saving"),
                        counted(jobs_, "job"), period_text(period, zone))};
  view.figure({"jobs", "Jobs", Kind::Exact}, jobs_);
  const Column saved[] = {{"saved_gpu_hours", "Saves GPU-hours", Kind::Hours},
                          {"saved_kwh", "Saves kWh, at most", Kind::Hours},
                          {"saved_cost", std::string(trim("Saves " + cost_.currency)), Kind::Money}};
  Sheet& rows = view.sheet("rows", "The largest savings",
                           {{"job", "Job", Kind::Job},
                            {"account", "Account"},
                            {"kind", "Kind"},
                            {"change", "Change"},
                            saved[0],
                            saved[1],
                            saved[2],
                            {"evidence", "Evidence"}});
  for (const auto& [kind, amounts, change, evidence, job, account] : largest_)
    rows.add({job, account, kind, change, amounts.gpu_hours, amounts.kwh, amounts.money, evidence});

  Sheet& kinds = view.sheet("kinds", "Total by kind",
                            {{"kind", "Kind"}, {"jobs", "Jobs", Kind::Count}, saved[0], saved[1], saved[2]});
  for (const auto& [kind, text] : assumptions(cost_, power_)) {
    if (const auto found = totals_.find(kind); found != totals_.end()) {
      const auto& [count, total] = found->second;
      kinds.add({kind, count, total.gpu_hours, total.kwh, total.money});
    }
    view.notes.push_back(fmt::format("{}: {}", kind, text));
  }
  if (kinds.rows.size() > 1)
    view.notes.emplace_back("Savings of different kinds on one job overlap, and do not add up.");
  return view;
}

}  // namespace gpuward::fleet
