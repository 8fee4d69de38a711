#include "analysis/job_diagnosis/ranks/job_watch.hpp"

#include <algorithm>
#include <utility>

#include "analysis/job_diagnosis/ranks/overview.hpp"
#include "analysis/job_diagnosis/ranks/role_comparison.hpp"
#include "analysis/job_diagnosis/ranks/silent_mismatch.hpp"
#include "analysis/job_diagnosis/ranks/stall.hpp"
#include "analysis/job_diagnosis/ranks/transfers.hpp"
#include "analysis/job_diagnosis/ranks/untimed_stragglers.hpp"

namespace gpuward::diagnosis {
namespace {

constexpr double kShortestIntervalS = 0.01;
constexpr double kLongestIntervalS = 600;
constexpr double kGraceIntervals = 1.2;  // Lets all nodes report past a window's end before it is analysed.
constexpr double kSlackS = 1.5;          // An agent samples once a second.
constexpr int64_t kTransferWindows = 3;
constexpr size_t kMaxOfPattern = 8;
// In a job that is not wholly timed, what the timing showed lapses after so many windows without any.
constexpr int64_t kStaleWindows = 2 * kMinWindows;

// Picks the rank whose steps represent the job: the first that counts any, in the largest running team.
std::optional<uint32_t> find_reference_rank(const RankTable& table, const Topology& topology) {
  std::optional<uint32_t> best;
  for (uint32_t i = 0; i < table.ranks.size(); ++i) {
    const Rank& rank = table.ranks[i];
    if (!rank.has_ended() && rank.steps.count > 0 && (!best || topology.widest[i] > topology.widest[*best])) best = i;
  }
  return best;
}

}  // namespace

struct JobWatch::State {
  explicit State(Settings given) : settings(given), comparison(given), transfers(given), steps(given), untimed(given) {
    table.stall_s = given.stall_s;
  }

  Settings settings;
  RankTable table;
  RoleComparison comparison;
  Transfers transfers;
  StepHistory steps;
  UntimedStragglers untimed;
  SilentMismatch mismatch;
  std::optional<uint32_t> reference_rank;
  bool roles_have_untimed = false;
  std::optional<double> origin;
  double last_report_at = 0;
  double interval_s = 0;
  uint64_t roles_version = 0;
  int64_t transfers_end = 0;
  RoleComparison::Findings timed_findings;
  Transfers::Findings transfer_findings;
  UntimedStragglers::Findings untimed_findings;

  const Topology& topology() {
    if (topology_.version != table.memberships_version) topology_ = Topology(table);
    return topology_;
  }
  double since_origin(double now) const { return std::max(now - origin.value_or(now), last_report_at); }
  double slack_s() const { return std::min({kSlackS, kSlackS * interval_s, settings.stall_s / 2}); }

  bool is_wholly_untimed() const {
    return std::ranges::none_of(table.ranks,
                                [](const Rank& rank) { return !rank.has_ended() && rank.has(Trust::Timed); });
  }

  void set_roles() {
    if (roles_version == table.usage_version && roles_have_untimed == table.has_untimed) return;
    roles_version = table.usage_version;
    roles_have_untimed = table.has_untimed;
    auto roles = find_roles(table, topology());
    if (table.has_untimed) untimed.set_roles(roles, table);
    comparison.set_roles(std::move(roles), table);
  }

  void count_steps() {
    const auto best = find_reference_rank(table, topology());
    if (!best) return;
    // Changing the reference rank discards the step history, so keep it if possible.
    const bool stays = reference_rank && !table.ranks[*reference_rank].has_ended() &&
                       topology().widest[*reference_rank] >= topology().widest[*best];
    if (!stays) reference_rank = best;
    const Rank& rank = table.ranks[*reference_rank];
    steps.add(rank.id.key, rank.steps, rank.at, table.window_s);
  }

  void analyse_speed() {
    const auto end = static_cast<int64_t>((last_report_at - kGraceIntervals * interval_s) / table.window_s);
    if (end <= comparison.end()) return;
    set_roles();
    count_steps();
    mismatch.look(table, topology());
    comparison.close(table, end);
    timed_findings = comparison.analyse(table, topology());
    if (end >= transfers_end + kTransferWindows) {
      transfers_end = end;
      transfer_findings = transfers.analyse(table, topology(), last_report_at);
    }
    if (!table.has_untimed) return;
    untimed_findings = untimed.analyse(table, topology(), end, steps, topology().team_of[reference_rank.value_or(0)]);
    if (end - timed_findings.known_until > kStaleWindows) timed_findings = {};
    if (is_wholly_untimed()) transfer_findings = {};
  }

 private:
  Topology topology_;
};

JobWatch::JobWatch(Settings settings) : state_(std::make_unique<State>(settings)) {}
JobWatch::JobWatch(JobWatch&&) noexcept = default;
JobWatch& JobWatch::operator=(JobWatch&&) noexcept = default;
JobWatch::~JobWatch() = default;

void JobWatch::ingest(const std::string& node, std::vector<RankReport> ranks, double interval_s, double now) {
  auto& s = *state_;
  if (ranks.empty()) return;
  interval_s = interval_s > kShortestIntervalS ? std::min(interval_s, kLongestIntervalS) : kShortestIntervalS;
  if (!s.origin) {
    s.origin = now;
    s.interval_s = interval_s;
    // Windows narrower than a report would repeat it, and look steadier than they are.
    s.table.window_s = std::max(s.settings.slow_s / kMinWindows, interval_s);
  }
  s.last_report_at = s.since_origin(now);
  s.table.ingest(node, std::move(ranks), interval_s, s.last_report_at);
  s.analyse_speed();
}

Analysis JobWatch::analyse(double now) const {
  auto& s = *state_;
  now = s.since_origin(now);
  Analysis analysis = overview(s.table, s.topology(), now);
  const StallContext context{
      .table = s.table, .topology = s.topology(), .now = now, .floor_s = s.settings.stall_s, .slack_s = s.slack_s()};
  analysis.stall = find_stall(context);
  if (!analysis.stall || analysis.stall->roots.empty()) {
    if (auto spinning = find_spinning_stall(context)) analysis.stall = std::move(spinning);
  }
  analysis.silent_mismatch = s.mismatch.found();
  analysis.step_s = s.steps.step_s();
  analysis.has_step_baseline = s.steps.has_baseline();
  analysis.is_timed = s.timed_findings.is_timed;
  const auto add = [&](std::span<const Slowness> found) {
    for (const auto& each : found.first(std::min(found.size(), kMaxOfPattern))) analysis.slowness.push_back(each);
  };
  const auto& [slow, uneven] = s.transfer_findings;
  const auto& [untimed_straggler, notes] = s.untimed_findings;
  add(s.timed_findings.stragglers);
  if (analysis.slowness.empty() && untimed_straggler) add({&*untimed_straggler, 1});
  if (analysis.slowness.empty()) analysis.notes.insert(analysis.notes.end(), notes.begin(), notes.end());
  for (auto& straggler : analysis.slowness)
    straggler.seconds += now - static_cast<double>(s.comparison.end()) * s.table.window_s;
  if (slow) add({&*slow, 1});
  const bool is_explained = !analysis.slowness.empty();
  // Uneven data blurs the stages' figures, so it comes first.
  if (uneven) add({&*uneven, 1});
  add(s.timed_findings.heavy_stages);
  if (const auto slowdown = s.steps.slowdown(now); slowdown && !is_explained) add({&*slowdown, 1});
  return analysis;
}

std::optional<Stall> JobWatch::last_wait() const {
  auto& s = *state_;
  return find_stall(
      {.table = s.table, .topology = s.topology(), .now = s.last_report_at, .slack_s = s.slack_s(), .is_over = true});
}

std::optional<RankRef> JobWatch::rank_on(const std::string& node, const GpuId& gpu) const {
  auto& s = *state_;
  if (!s.table.node_numbers.contains(node)) return std::nullopt;
  auto there = s.table.nodes[s.table.node_numbers.at(node)].ranks;
  std::erase_if(there, [&](uint32_t rank) { return !same_gpu(s.table.ranks[rank].id.gpu, gpu); });
  return there.size() == 1 ? std::optional(s.topology().who(s.table, there[0])) : std::nullopt;
}

std::optional<RankRef> JobWatch::find_rank(int number) const {
  auto& s = *state_;
  const std::vector<int>& numbers = s.topology().numbers;
  if (std::ranges::count(numbers, number) != 1) return std::nullopt;
  return s.topology().who(s.table, static_cast<uint32_t>(std::ranges::find(numbers, number) - numbers.begin()));
}

Waits JobWatch::waits(double now, size_t max_rows, const std::vector<RankRef>& wanted) const {
  auto& s = *state_;
  double latest = 0;
  for (const auto& rank : s.table.ranks) latest = std::max(latest, rank.at);
  Waits waits = wait_map(s.table, s.topology(), static_cast<int64_t>(latest / s.table.window_s), max_rows, wanted);
  waits.ago_s = s.since_origin(now);
  return waits;
}

}  // namespace gpuward::diagnosis
