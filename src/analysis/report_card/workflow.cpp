#include <fmt/core.h>

#include <map>
#include <set>

#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/communication.hpp"
#include "analysis/report_card/resources.hpp"
#include "analysis/report_card/roofline.hpp"
#include "analysis/report_card/verdict.hpp"
#include "analysis/report_card/words.hpp"

namespace gpuward::report {
namespace {

constexpr size_t kMaxFindings = 100;

using Cards = std::span<const Card>;

template <class Get>
Spread spread_of(Cards cards, Get get) {
  Spread spread;
  for (const auto& card : cards) spread.add(get(card));
  return spread;
}

// Weights cards by GPU-hours or, if some card has no times, by samples.
std::vector<double> weights_of(Cards cards) {
  const bool timed = std::ranges::all_of(cards, [](const Card& each) {
    return each.summary.gpu_hours > 0 || each.summary.samples <= each.summary.gpus.value_or(0);
  });
  std::vector<double> weights;
  for (const auto& card : cards)
    weights.push_back(timed ? card.summary.gpu_hours.value_or(0) : static_cast<double>(card.summary.samples));
  return weights;
}

class Merger {
 public:
  explicit Merger(Cards cards) : cards_(cards), weights_(weights_of(cards)) {}

  Summary summary() const {
    Summary all;
    for (const auto member :
         {&Summary::utilization, &Summary::sm_active, &Summary::tensor_active, &Summary::dram_active,
          &Summary::fp64_active, &Summary::fp32_active, &Summary::fp16_active, &Summary::load_balance,
          &Summary::spatial_imbalance, &Summary::power_w, &Summary::energy_coverage, &Summary::nccl_wait}) {
      all.*member = mean([&](const Card& card) { return card.summary.*member; });
    }
    for (const auto member : {&Summary::gpu_hours, &Summary::used_gpu_hours, &Summary::energy_j, &Summary::duration_s})
      all.*member = spread_of(cards_, [&](const Card& card) { return card.summary.*member; }).total();
    for (const auto member :
         {&Summary::temporal_imbalance, &Summary::peak_memory_mib, &Summary::memory_total_mib, &Summary::interval_s,
          &Summary::peak_nvlink_bytes_per_s, &Summary::peak_pcie_receive_bytes_per_s}) {
      all.*member = spread_of(cards_, [&](const Card& card) { return card.summary.*member; }).maximum();
    }
    for (const auto member :
         {&Summary::gpu_model, &Summary::utilization_source, &Summary::balance_source, &Summary::energy_source}) {
      std::set<std::string> values;
      for (const auto& card : cards_) values.insert(card.summary.*member);
      values.erase("");
      all.*member = values.size() == 1                                ? *values.begin()
                    : values.empty() || member == &Summary::gpu_model ? ""
                                                                      : "mixed";
    }
    Spread times;
    for (const auto& card : cards_) {
      all.samples += card.summary.samples;
      if (card.summary.gpus) all.gpus = all.gpus.value_or(0) + *card.summary.gpus;
      if (!card.job || !card.summary.duration_s) continue;
      times.add(card.job->start.seconds);
      times.add(card.job->start.seconds + *card.summary.duration_s);
    }
    if (times.maximum()) all.duration_s = times.max - times.min;
    return all;
  }

  Activity activity() const {
    Activity all;
    for (const auto member :
         {&Activity::compute, &Activity::communication, &Activity::io, &Activity::mixed, &Activity::idle}) {
      // A class that one job lacks counts as nothing there, so that the shares still add up to 1.
      if (!spread_of(cards_, [&](const Card& card) { return card.activity.*member; }).maximum()) continue;
      all.*member = mean([&](const Card& card) {
        return card.activity.idle ? Figure((card.activity.*member).value_or(0)) : std::nullopt;
      });
    }
    for (const auto member :
         {&Activity::communication_with_compute, &Activity::cpu_with_gpu, &Activity::communication_measured})
      all.*member = mean([&](const Card& card) { return card.activity.*member; });
    for (const auto& card : cards_) {
      if (card.activity.idle_label != "idle") all.idle_label = card.activity.idle_label;
      add_new(card.activity.notes, all.notes);
    }
    return all;
  }

  Roofline roofline(const Summary& summary) const {
    Roofline all;
    double plotted = 0;
    std::map<std::string, std::map<std::pair<int, int>, double>> cells;
    for (size_t i = 0; i < cards_.size(); ++i) {
      const Roofline& own = cards_[i].roofline;
      if (own.pipes.empty()) continue;
      const auto active = static_cast<double>(own.memory_side_samples + own.compute_side_samples);
      const double weight = weights_[i] * active / (active + static_cast<double>(own.inactive_samples));
      all.memory_side_samples += own.memory_side_samples;
      all.compute_side_samples += own.compute_side_samples;
      all.inactive_samples += own.inactive_samples;
      if (!summary.gpu_model.empty()) all.bandwidth_gb_per_s = own.bandwidth_gb_per_s;
      add_new(own.notes, all.notes);
      plotted += weight;
      for (const auto& pipe : own.pipes) {
        if (!cells.contains(pipe.pipe))
          all.pipes.push_back({pipe.pipe, all.bandwidth_gb_per_s ? pipe.peak_tflops : std::nullopt});
        auto& own_cells = cells[pipe.pipe];
        for (const auto& cell : pipe.cells) own_cells[{cell.x, cell.y}] += cell.share * weight;
      }
    }
    if (all.pipes.empty()) return all;
    all.bound = "inactive";
    if (plotted <= 0) return all;
    for (auto& pipe : all.pipes) {
      for (const auto& [place, weight] : cells[pipe.pipe]) {
        pipe.cells.push_back({place.first, place.second, weight / plotted});
        pipe.share += weight / plotted;
      }
      const double activity = mean([&](const Card& card) { return activity_in(card, pipe.pipe); }).value_or(0);
      pipe.point =
          point_at(pipe.pipe, activity, summary.dram_active.value_or(0), pipe.peak_tflops, all.bandwidth_gb_per_s);
      if (pipe.point && (!all.point || pipe.point->fraction_of_peak > all.point->fraction_of_peak))
        all.point = pipe.point;
    }
    all.bound = bound_of(summary.dram_active.value_or(0), all.point ? all.point->fraction_of_peak : 0);
    return all;
  }

  static void add_new(const Strings& texts, Strings& into) {
    for (const auto& text : texts) {
      if (!has(into, text)) into.push_back(text);
    }
  }

 private:
  template <class Get>
  Figure mean(Get get) const {
    Mean<> mean;
    for (size_t i = 0; i < cards_.size(); ++i) mean.add(get(cards_[i]), weights_[i]);
    return mean.value();
  }

  static Figure activity_in(const Card& card, const std::string& name) {
    const auto pipe = std::ranges::find(card.roofline.pipes, name, &Pipe::pipe);
    if (pipe == card.roofline.pipes.end()) return std::nullopt;
    return pipe->point ? pipe->point->fraction_of_peak : 0;
  }

  Cards cards_;
  std::vector<double> weights_;
};

// Returns `not_measured` without the job's id, so that equal entries of many jobs merge.
Strings for_any_job(const Card& card, const Card& workflow) {
  const std::string own = why_command(card);
  Strings texts = card.not_measured;
  for (auto& text : texts) {
    if (const size_t at = text.find(own); at != text.npos) text.replace(at, own.size(), why_command(workflow));
  }
  return texts;
}

double unused_hours(const Card& card) {
  return card.summary.used_gpu_hours ? *card.summary.gpu_hours - *card.summary.used_gpu_hours : 0;
}

}  // namespace

Card abridged(Card card) {
  card.gpus = {};
  card.timeline = {};
  if (!card.communication) return card;
  for (auto& each : card.communication->functions) each.latency_s_by_step = each.bus_bytes_per_s_by_step = Figures();
  return card;
}

Run run_of(const Card& card) {
  return {.title = card.title,
          .job = card.job,
          .verdict = card.verdict,
          .headline = card.headline,
          .bound = card.roofline.bound,
          .summary = card.summary};
}

Card workflow_of(Cards cards, std::string title) {
  const Merger merger(cards);
  Card all{.kind = "workflow", .title = std::move(title), .summary = merger.summary(), .activity = merger.activity()};
  all.roofline = merger.roofline(all.summary);
  size_t troubled = 0;
  CommunicationTally communication;
  all.runs.reserve(cards.size());
  for (const auto& card : cards) {
    all.runs.push_back(run_of(card));
    all.is_final = all.is_final && card.is_final;
    troubled += !card.findings.empty();
    if (card.communication) communication.merge(*card.communication);
    for (Finding found : card.findings) {
      found.summary += fmt::format(" ({})", card.title);
      all.findings.push_back(found.qualified(card.title));
    }
    if (card.summary.samples == 0) {
      all.notes.push_back(card.title + " has no GPU samples.");
    } else {
      Merger::add_new(for_any_job(card, all), all.not_measured);
    }
  }
  all.communication = communication.finish(all);
  std::ranges::stable_sort(all.findings, std::greater(), &Finding::severity);
  if (all.findings.size() > kMaxFindings) {
    all.notes.push_back(
        fmt::format("{} more findings are on the jobs' own cards.", all.findings.size() - kMaxFindings));
    all.findings.resize(kMaxFindings);
  }
  all.resources = merged_resources(cards);
  set_verdict(all);
  const auto critical = std::ranges::count(cards, name(Verdict::Critical), &Card::verdict);
  if (critical > 0) {
    all.verdict = name(Verdict::Critical);
  } else if (std::ranges::count(cards, name(Verdict::Warn), &Card::verdict) > 0) {
    all.verdict = name(Verdict::Warn);
  }
  const std::string failures =
      critical == 0 ? ""
                    : fmt::format("{} of {} failed, hung or met a fault. ", critical, counted(cards.size(), "job"));
  all.headline.insert(0, failures);

  if (!all.summary.used_gpu_hours) return all;
  all.headline = fmt::format(
      "{}{} held {} and used {} of them; {}.", failures, counted(cards.size(), "job"),
      hours_text(all.summary.gpu_hours), percent_text(all.summary.utilization),
      troubled == 0 ? "none has a finding" : fmt::format("{} {} findings", troubled, troubled == 1 ? "has" : "have"));
  const Card& wasteful = *std::ranges::max_element(cards, {}, unused_hours);
  if (unused_hours(wasteful) > *all.summary.gpu_hours / 10) {
    all.advice.insert(all.advice.begin(), fmt::format("Start with {}, which left {} unused.", wasteful.title,
                                                      hours_text(unused_hours(wasteful))));
  }
  return all;
}

size_t keep_most_wasteful(std::vector<Run>& runs, size_t count) {
  if (runs.size() <= count) return 0;
  std::vector<std::pair<double, size_t>> order;
  order.reserve(runs.size());
  for (const Run& run : runs)
    order.emplace_back(run.summary.used_gpu_hours.value_or(0) - run.summary.gpu_hours.value_or(0), order.size());
  std::ranges::sort(order);
  std::vector<Run> kept;
  kept.reserve(count);
  for (size_t i = 0; i < count; ++i) kept.push_back(std::move(runs[order[i].second]));
  runs = std::move(kept);
  return order.size() - count;
}

}  // namespace gpuward::report
