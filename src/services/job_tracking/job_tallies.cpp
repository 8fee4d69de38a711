#include "services/job_tracking/job_tallies.hpp"

namespace gpuward::hub {

Claim claim_of(Context& context, const store::StoredJob& job, const std::string& node) {
  const JobRecord& record = job.record();
  Claim claim{record.id, {}, static_cast<size_t>(record.gpus.value_or(0)) / record.nodes.size()};
  if (!context.has_remote_store()) return claim;
  const std::string indices =
      context.database.read([&](store::Sqlite& sql) { return store::get_gpu_indices(sql, job.key, node); })
          .value_or("");
  for (const auto index : split(indices, ',')) {
    if (!index.empty()) claim.indices.emplace_back(index);
  }
  return claim;
}

Result<> RunningTally::catch_up(const store::StoredJob& job, double until, double max_age_s,
                                const std::function<void()>& interrupt) {
  // A remote store is not asked again and again for a silent node's samples. Later ones still reach the final card.
  constexpr int64_t kLongestWaitMs = 3'600'000;
  const int64_t until_ms = std::llround(until * 1000);
  const double started = os::uptime();
  std::vector<store::SeriesQuery> queries;
  for (const auto& node : job.record().nodes) {
    const std::lock_guard lock(mutex_);
    const Position& position = nodes_.try_emplace(node, Position{std::llround(tally_.origin() * 1000)}).first->second;
    if (position.read_at > started - max_age_s) continue;
    if (!tally_.has_found_gpus(node)) tally_.claim(node, claim_of(context_, job, node));
    if (position.next_ms <= until_ms) queries.push_back({node, position.next_ms, until_ms, JobTally::metrics()});
  }
  // Another thread may be reading the same samples, so each block is checked against the position once more.
  const auto read = context_.read_series(queries, [&](size_t query, const series::Block& block) {
    interrupt();
    const std::string& node = queries[query].node;
    const auto [first_ms, last_ms] = std::ranges::minmax(block.times_ms);
    const std::lock_guard lock(mutex_);
    int64_t& next_ms = nodes_.at(node).next_ms;
    if (last_ms < next_ms) return;
    if (first_ms >= next_ms) {
      tally_.add(node, block);
    } else {
      tally_.add(node, series::clipped(block, next_ms, last_ms));
    }
    if (!tally_.awaits_claim(node)) next_ms = last_ms + 1;
  });
  if (!read) return read;
  const std::lock_guard lock(mutex_);
  for (const auto& query : queries) {
    Position& position = nodes_.at(query.node);
    position.read_at = started;
    if (context_.has_remote_store()) position.next_ms = std::max(position.next_ms, until_ms - kLongestWaitMs);
  }
  return {};
}

std::shared_ptr<RunningTally> JobTallies::open(const store::StoredJob& job) {
  const std::lock_guard lock(mutex_);
  auto& [start, tally] = tallies_[job.key];
  if (std::exchange(start, job.record().start) != job.record().start || !tally)
    tally = std::make_shared<RunningTally>(context_, job.record());
  return tally;
}

bool JobTallies::contains(int64_t job) const {
  const std::lock_guard lock(mutex_);
  return tallies_.contains(job);
}

void JobTallies::keep_only(const std::set<int64_t>& jobs) {
  const std::lock_guard lock(mutex_);
  std::erase_if(tallies_, [&](const auto& entry) { return !jobs.contains(entry.first); });
}

}  // namespace gpuward::hub
