#include "analysis/fleet_reports/chargeback.hpp"

#include <memory>

#include "analysis/fleet_reports/goodput.hpp"

namespace gpuward::fleet {
namespace {

constexpr size_t kWastefulJobsShown = 20;

template <class Map>
auto& entry_of(Map& map, std::string_view key) {
  const auto found = map.find(key);
  return (found != map.end() ? found : map.try_emplace(std::string(key)).first)->second;
}

}  // namespace

Column grouping_column(const std::string& by) { return {by, upper(by.substr(0, 1)) + by.substr(1)}; }

std::string group_name(const std::string& name) { return name.empty() ? "(none)" : name; }

void Bill::Sum::add(const Sum& other) {
  all += other.all;
  node_fail += other.node_fail;
  preempted += other.preempted;
  measured += other.measured;
  used_hours += other.used_hours;
  hardware_hours += other.hardware_hours;
  cost += other.cost;
  hardware_cost += other.hardware_cost;
  idle_cost += other.idle_cost;
  jobs += other.jobs;
  lacks_rate = lacks_rate || other.lacks_rate;
}

// Returns for how much of the allocation's time in the period hardware made its GPUs useless.
double Bill::hardware_seconds(const Allocation& held) const {
  const auto start = static_cast<double>(std::max(held.start, period_.start));
  const auto end = static_cast<double>(std::min(held.end, period_.end));
  const auto overlap = [&](double from, double to) { return std::max(0.0, std::min(to, end) - std::max(from, start)); };
  double seconds = 0;
  bool is_judged = false;
  if (const auto found = losses_.find(held.job); found != losses_.end()) {
    for (const HardwareLoss& loss : found->second) {
      seconds += loss.share * overlap(loss.from, loss.to);
      is_judged = is_judged || (loss.from < static_cast<double>(held.end) && loss.to > static_cast<double>(held.start));
    }
  }
  // Saved accounting, and that from before the hub, has only the scheduler's word.
  if (!is_judged && held.state == "NODE_FAIL")
    seconds = overlap(static_cast<double>(held.end) - kAssumedLostWork, static_cast<double>(held.end));
  return std::min(seconds, end - start);
}

void Bill::add(const Allocation& held) {
  Sum sum{PartSeconds{held.parts} * period_.overlap(held.start, held.end)};
  if (sum.all == 0) return;
  sum.jobs = held.is_new_job;
  if (held.state == "NODE_FAIL") sum.node_fail = sum.all;
  if (held.state == "PREEMPTED") sum.preempted = sum.all;
  sum.hardware_hours = gpu_hours(held.parts) * hardware_seconds(held);
  const auto group = by_[0] == 'a' ? held.account : by_[0] == 'u' ? held.user : held.partition;
  if (const auto utilization = utilization_of_ ? utilization_of_(held) : std::nullopt) {
    sum.measured = sum.all;
    sum.used_hours = gpu_hours(sum.all) * *utilization;
    const std::string job(held.job);
    // The hub gives jobs in order, so the hint saves a search.
    measured_jobs_.try_emplace(measured_jobs_.end(), job, JobUse{job, std::string(group), std::string(held.user)})
        ->second.sum.add(priced(sum, held.type));
  }
  entry_of(entry_of(sums_, group), held.type).add(sum);
}

Bill::Sum Bill::priced(Sum sum, std::string_view type) const {
  const auto rate = rate_of(type, settings_);
  sum.lacks_rate = !rate;
  sum.cost = gpu_hours(sum.all) * rate.value_or(0);
  sum.hardware_cost = sum.hardware_hours * rate.value_or(0);
  sum.idle_cost = sum.idle().value_or(0) * rate.value_or(0);
  return sum;
}

Bill::Totals Bill::totals() const {
  Totals totals;
  Sums types;
  for (const auto& [group, by_type] : sums_) {
    Sum& of_group = totals.groups.emplace_back(group_name(group), Sum{}).second;
    for (const auto& [type, sum] : by_type) {
      for (Sum* into : {&of_group, &types[type], &totals.all}) into->add(priced(sum, type));
    }
  }
  totals.types.assign(types.begin(), types.end());
  for (Ranking* each : {&totals.groups, &totals.types})
    std::ranges::stable_sort(*each, [](const auto& a, const auto& b) { return a.second.all > b.second.all; });
  return totals;
}

std::string Bill::money_title(std::string_view what) const {
  return settings_.currency.empty() ? std::string(what) : fmt::format("{} ({})", what, settings_.currency);
}

View Bill::chargeback() const {
  const auto [groups, types, all] = totals();
  Zone zone;
  const Kind money = has_rates() ? Kind::Money : Kind::Exact;
  const double credited = settings_.credit_hardware ? 1 : 0;
  const auto credit = [&](const Sum& sum) { return sum.known(credited * sum.hardware_cost); };
  const auto due = [&](const Sum& sum) { return sum.known(std::max(0.0, sum.cost - credited * sum.hardware_cost)); };
  const bool has_hardware = all.hardware_hours > 0;
  const Column hardware_hours{"hardware_gpu_hours", "Lost to hardware", has_hardware ? Kind::Hours : Kind::Exact};
  const Column hardware_cost{"hardware_cost", money_title("Its cost"), has_hardware ? money : Kind::Exact};
  const Column credit_column{"credit", money_title("Credit"),
                             has_hardware && settings_.credit_hardware ? money : Kind::Exact};
  View view{fmt::format("{} GPU-hours for {}{}{}.", shown(Kind::Hours, gpu_hours(all.all)), counted(groups.size(), by_),
                        period_text(period_, zone),
                        has_rates() && !all.lacks_rate
                            ? fmt::format(", costing {}", trim(shown(money, due(all)) + " " + settings_.currency)) +
                                  (settings_.credit_hardware ? " after credits" : "")
                            : "")};
  view.figure({"gpu_hours", "GPU-hours", Kind::Hours}, gpu_hours(all.all));
  view.figure({"gpu_seconds", "GPU-seconds", Kind::Exact}, gpu_seconds(all.all));
  view.figure({"cost", money_title("Cost"), money}, has_rates() ? due(all) : std::nullopt);
  view.figure(hardware_hours, all.hardware_hours);
  view.figure(hardware_cost, has_rates() ? all.known(all.hardware_cost) : std::nullopt);
  view.figure(credit_column, has_rates() ? credit(all) : std::nullopt);
  view.figure({"currency", "Currency", Kind::Exact}, settings_.currency);
  view.figure({"jobs", "Jobs", Kind::Count}, all.jobs);

  Sheet& rows = view.sheet("rows", "By " + by_,
                           {grouping_column(by_),
                            {"jobs", "Jobs", Kind::Count},
                            {"gpu_hours", "GPU-hours", Kind::Hours},
                            {"gpu_seconds", "GPU-seconds", Kind::Exact},
                            {"share", "Share", Kind::Ratio},
                            {"cost", money_title("Cost"), money},
                            {"used_gpu_hours", "Used GPU-hours", Kind::Hours},
                            {"node_fail_gpu_hours", "In NODE_FAIL", all.node_fail > 0 ? Kind::Hours : Kind::Exact},
                            {"preempted_gpu_hours", "Preempted", all.preempted > 0 ? Kind::Hours : Kind::Exact},
                            hardware_hours,
                            hardware_cost,
                            credit_column});
  for (const auto& [name, sum] : groups) {
    rows.add({name, sum.jobs, gpu_hours(sum.all), gpu_seconds(sum.all), gpu_hours(sum.all) / gpu_hours(all.all),
              due(sum), sum.used(), gpu_hours(sum.node_fail), gpu_hours(sum.preempted), sum.hardware_hours,
              sum.known(sum.hardware_cost), credit(sum)});
  }
  Sheet& by_type = view.sheet("types", "By GPU type",
                              {{"type", "Type"},
                               {"gpu_hours", "GPU-hours", Kind::Hours},
                               {"rate", "Rate", Kind::Number},
                               {"cost", money_title("Cost"), money}});
  Strings unpriced;
  for (const auto& [type, sum] : types) {
    by_type.add({group_name(type), gpu_hours(sum.all), rate_of(type, settings_), due(sum)});
    if (!rate_of(type, settings_)) unpriced.push_back(group_name(type));
  }
  if (!has_rates()) {
    view.notes.emplace_back("There is no cost without a price: give a rate, or set cost.rate or cost.rates.");
  } else if (!unpriced.empty()) {
    view.notes.push_back(
        fmt::format("These types have no rate, so a cost that includes them is left empty: {}.", join(unpriced, ", ")));
  }
  if (all.node_fail + all.preempted > 0)
    view.notes.emplace_back("The hours of runs that lost a node or were preempted are part of the GPU-hours.");
  if (has_hardware) {
    view.notes.emplace_back(
        settings_.credit_hardware
            ? "The GPU-hours that were lost to hardware are credited, and each cost is net of that."
            : "The GPU-hours that were lost to hardware are billed. --credit-hardware credits them.");
  }
  return view;
}

View Bill::usage() const {
  auto [groups, types, all] = totals();
  Zone zone;
  const auto utilization = all.utilization();
  const Kind money = has_rates() ? Kind::Money : Kind::Exact;
  const auto short_of_target = [&](const Sum& sum) {
    return sum.measured > 0 ? Cell(std::max(0.0, settings_.target * gpu_hours(sum.measured) - sum.used_hours)) : Cell();
  };
  View view{utilization ? fmt::format("Allocated GPUs were {} used{}, {} the target of {:g}%.",
                                      shown(Kind::Ratio, *utilization), period_text(period_, zone),
                                      *utilization < settings_.target ? "below" : "which meets", 100 * settings_.target)
                        : fmt::format("No job{} has a measured utilisation.", period_text(period_, zone))};

  std::vector<const JobUse*> jobs;
  double job_means = 0;
  Sum unused;
  for (const auto& [id, use] : measured_jobs_) {
    job_means += *jobs.emplace_back(&use)->sum.utilization();
    if (use.sum.used_hours == 0) unused.add(use.sum);
  }
  const std::vector<Column> shared{
      {"gpu_hours", "Allocated GPU-hours", Kind::Hours},
      {"measured_gpu_hours", "Measured", all.measured < all.all ? Kind::Hours : Kind::Exact},
      {"used_gpu_hours", "Used", Kind::Hours},
      {"utilization", "Utilisation", Kind::Ratio},
      {"idle_gpu_hours", "Idle", Kind::Hours},
      {"below_target_gpu_hours", "Short of target", Kind::Hours},
      {"idle_cost", money_title("Idle cost"), money}};
  const auto with_figures = [&](std::vector<Cell> row, const Sum& sum) {
    row.insert(row.end(), {gpu_hours(sum.all), gpu_hours(sum.measured), sum.used(), sum.utilization(), sum.idle(),
                           short_of_target(sum), sum.measured > 0 ? Cell(sum.known(sum.idle_cost)) : Cell()});
    return row;
  };
  const auto with_columns = [&](std::vector<Column> columns) {
    columns.insert(columns.end(), shared.begin(), shared.end());
    return columns;
  };
  for (size_t i = 0; const auto& cell : with_figures({}, all)) view.figure(shared[i++], cell);
  view.figure({"target", "Target", Kind::Exact}, settings_.target);
  view.figure({"mean_job_utilization", "Mean of jobs", Kind::Ratio},
              jobs.empty() ? Cell() : Cell(job_means / static_cast<double>(jobs.size())));
  view.figure({"unused_jobs", "Jobs at exactly 0", Kind::Exact}, unused.jobs);
  view.figure({"unused_gpu_hours", "Their GPU-hours", Kind::Exact}, gpu_hours(unused.all));

  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.second.idle(); });
  Sheet& rows =
      view.sheet("rows", fmt::format("By {}, the largest waste first", by_), with_columns({grouping_column(by_)}));
  for (const auto& [name, sum] : groups) rows.add(with_figures({name}, sum));

  const size_t shown_jobs = std::min(jobs.size(), kWastefulJobsShown);
  std::ranges::partial_sort(jobs, jobs.begin() + static_cast<ptrdiff_t>(shown_jobs), {}, [](const JobUse* use) {
    return std::pair<double, std::string_view>(-use->sum.idle().value_or(0), use->job);
  });
  jobs.resize(shown_jobs);
  Sheet& worst = view.sheet("jobs", "The jobs that wasted most",
                            with_columns({{"job", "Job", Kind::Job}, grouping_column(by_), {"owner", "Owner"}}));
  for (const JobUse* use : jobs)
    worst.add(with_figures({use->job, use->group, by_ == "user" ? "" : use->user}, use->sum));

  if (utilization)
    view.notes.emplace_back(
        "Utilisation is weighted by GPU-hours, over the jobs that were measured. A GPU that waits in a hung collective "
        "counts as used; `gpuward fleet goodput` does not count it.");
  if (unused.jobs > 0) {
    view.notes.push_back(
        fmt::format("Utilisation is exactly 0 for {} ({} GPU-hours), which can also mean that it was not measured.",
                    counted(unused.jobs, "job"), shown(Kind::Hours, gpu_hours(unused.all))));
  }
  return view;
}

}  // namespace gpuward::fleet
