#include "hub/inquests.hpp"

#include "store/diagnoses.hpp"

namespace gpuward::hub {
namespace {

constexpr double kSuspicionLasts = 30 * kDay;

}  // namespace

std::shared_ptr<Inquest> Inquests::find_or_open(const JobId& job, const std::string& node) {
  const Run run(job.id, job.attempt);
  std::unique_lock lock(mutex_);
  if (const auto known = keys_.find(run); known != keys_.end()) return open_.at(known->second);
  lock.unlock();
  // A job that the hub has yet to learn of loses nothing: its ranks' counts only grow.
  auto runs = context_.database.read([&](store::Sqlite& sql) {
    auto all = store::runs_of_job(sql, job.id);
    // After a restart, the last words of its ranks must not replace what was made from all of them.
    std::erase_if(all,
                  [&](const store::StoredJob& each) { return each.is_final || store::get_diagnosis(sql, each.key); });
    return all;
  });
  std::erase_if(runs, [&](const store::StoredJob& each) {
    // The node may have missed the prolog that would have told it the attempt.
    const bool may_be_it =
        each.record().attempt == job.attempt || (each.record().attempt > job.attempt && !each.record().end);
    return !may_be_it || !has(each.record().nodes, node);
  });
  if (runs.empty()) return nullptr;
  lock.lock();
  auto& inquest = open_[keys_.try_emplace(run, runs[0].key).first->second];
  if (!inquest) inquest = std::make_shared<Inquest>(context_, runs[0]);
  return inquest;
}

std::vector<why::Charge> Inquests::hear(NodeRanks ranks) {
  std::vector<why::Charge> charges;
  for (auto& job : ranks.jobs) {
    if (const auto inquest = find_or_open(job.job, ranks.node))
      std::ranges::move(inquest->hear(ranks.node, std::move(job), ranks.interval_s), std::back_inserter(charges));
  }
  return charges;
}

std::string Inquests::diagnosis_of(const store::StoredJob& job) {
  std::unique_lock lock(mutex_);
  const auto inquest = open_.contains(job.key) ? open_.at(job.key) : nullptr;
  lock.unlock();
  const auto stored =
      inquest ? std::nullopt
              : context_.database.read([&](store::Sqlite& sql) { return store::get_diagnosis(sql, job.key); });
  diagnosis::Diagnosis told;
  if (inquest) {
    told = inquest->diagnose(job);
  } else if (stored) {
    auto decoded = diagnosis::decode_diagnosis(*stored);
    if (!decoded) throw store::Error("a stored diagnosis is unusable: " + decoded.error());
    told = std::move(*decoded);
  } else {
    told = why::explain(gather_case(context_, job, {}, os::now().wall), context_.config.why).diagnosis;
  }
  told.is_final = job.is_final;
  return diagnosis::encode_diagnosis(told);
}

// A job that ended while the hub was away, or whose agents have gone, has nobody else to close its findings.
void Inquests::tidy_up() {
  const double now = os::now().wall;
  const auto ended = context_.database.read(store::ended_with_open_findings);
  if (!ended.empty()) {
    context_.database.write([&](store::Sqlite& sql) {
      for (const auto& [owner, end] : ended) store::sync_findings(sql, owner, {}, end);
    });
  }
  context_.fleet.set_suspicions(
      context_.database.read([&](store::Sqlite& sql) { return store::count_suspicions(sql, now - kSuspicionLasts); }));
}

Result<> Inquests::look() {
  std::unique_lock lock(mutex_);
  const auto all = open_;
  lock.unlock();
  Result<> outcome;
  for (const auto& [key, inquest] : all) {
    try {
      if (inquest->look()) continue;
    } catch (const std::exception& error) {
      outcome = failure("{}", error.what());  // One job's trouble must not blind the hub to the others'.
      continue;
    }
    const std::lock_guard guard(mutex_);
    std::erase_if(keys_, [key = key](const auto& entry) { return entry.second == key; });
    open_.erase(key);
  }
  if (tidy_until_.passed()) {
    tidy_until_ = os::Deadline::in(context_.config.hub.poll_s);
    tidy_up();
  }
  return outcome;
}

}  // namespace gpuward::hub
