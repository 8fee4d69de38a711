#include "services/job_tracking/watcher.hpp"

#include "analysis/report_card/balance.hpp"
#include "analysis/report_card/findings.hpp"
#include "analysis/report_card/usage.hpp"
#include "analysis/report_card/verdict.hpp"
#include "io/hub_db/diagnoses.hpp"

namespace gpuward::hub {

namespace {

// What a running job's tally shows at one moment.
struct Observed {
  std::vector<report::Symptoms> symptoms;
  report::Figures utilizations;
  report::Figures sm_activities;
  std::vector<report::HostMemory> memory;
};

Observed observe(const JobTally& tally, const JobRecord& job) {
  Observed observed{.memory = tally.host().latest_memory(job)};
  tally.builder().for_each_open_gpu([&](const report::GpuTally& gpu) {
    observed.symptoms.push_back(gpu.watch.symptoms());
    observed.utilizations.push_back(gpu.mean(gpu.utilization_channel()));
    observed.sm_activities.push_back(gpu.mean(report::Channel::SmActive));
  });
  return observed;
}

// Computes the part of a card that a verdict needs.
report::Usage usage_so_far(const Observed& observed, const report::Subject& subject, const Findings& open,
                           const report::Settings& settings) {
  const auto balance_of = [&](const report::Figures& means) {
    report::Balance balance(settings.idle_ratio);
    for (const report::Figure mean : means) {
      report::Spread whole;
      whole.add(mean.value_or(0));
      balance.add_gpu(mean, whole);
    }
    return balance;
  };
  const report::Balance by_utilization = balance_of(observed.utilizations), by_sm = balance_of(observed.sm_activities);
  const auto& symptoms = observed.symptoms;
  report::Mean<> utilization;
  for (const report::Figure mean : observed.utilizations) utilization.add(mean);
  const report::Balance& balance = by_sm.is_usable() ? by_sm : by_utilization;
  report::Card card{.findings = report::judge_symptoms(symptoms, subject, settings, report::Horizon::WholeJob)};
  card.summary.utilization = utilization.value();
  card.summary.load_balance = balance.load_balance();
  card.summary.balance_source = by_sm.is_usable() ? "sm_active" : "utilization";
  for (const auto& gpu : symptoms)
    card.summary.duration_s = std::max(card.summary.duration_s, report::Figure(gpu.last - gpu.first));
  report::judge_imbalance(balance.means(), symptoms, subject, settings, card);

  report::Usage usage = report::usage_of(card, 0);
  for (auto& symptom : usage.symptoms) {
    if (!find_by_id(open, symptom.id)) symptom.closed_at = symptom.last_seen;
  }
  return usage;
}

}  // namespace

Result<> Watcher::update() {
  const auto unfinished = context_.database.read(store::jobs_without_card);
  std::vector<std::function<void(store::Sqlite&)>> updates;
  const auto before = std::exchange(watched_, {});
  std::set<int64_t> keys;
  for (const auto& job : unfinished) keys.insert(job.key);
  tallies_.keep_only(keys);
  warnings_.clear();
  Result<> outcome;
  for (const auto& job : unfinished) {
    if (job.record().end && before.contains(job.key))
      updates.emplace_back(
          [&](store::Sqlite& sql) { store::sync_findings(sql, store::owner_of(job), {}, job.record().end->seconds); });
    if (job.record().end || job.record().gpus == 0) continue;
    watched_.insert(job.key);
    const auto running = tallies_.open(job);
    if (const auto read = running->catch_up(job, context_.settled_until(context_.now()), 0, [] {}); !read) {
      outcome = read;
      continue;
    }
    const Observed observed = running->read([&](const JobTally& tally) { return observe(tally, job.record()); });
    const report::Subject subject{.job = job.record(), .origin = job.record().start.seconds, .allocation_known = true};
    Findings open = report::judge_symptoms(observed.symptoms, subject, context_.config.report, report::Horizon::Now);
    const report::Usage usage = usage_so_far(observed, subject, open, context_.config.report);
    diagnoses_.set_usage(job, usage);
    for (auto& warning :
         owners::warnings_for(job.record(), open, observed.memory, context_.now(), context_.config.owners))
      warnings_.push_back({job.key, job.record(), std::move(warning)});
    updates.emplace_back([&, found = std::move(open), utilization = usage.utilization](store::Sqlite& sql) {
      // The job may have become final meanwhile, and nothing would then close these findings.
      if (store::put_job_utilization(sql, job.key, utilization))
        store::sync_findings(sql, store::owner_of(job), found, context_.now());
    });
  }
  if (!updates.empty()) {
    context_.database.write([&](store::Sqlite& sql) {
      for (const auto& apply : updates) apply(sql);
    });
  }
  return outcome;
}

}  // namespace gpuward::hub
