#include "diagnosis/job_watch.hpp"

#include <algorithm>
#include <utility>

#include "diagnosis/overview.hpp"
#include "diagnosis/pace.hpp"
#include "diagnosis/stall.hpp"
#include "diagnosis/transfers.hpp"

namespace gpuward::diagnosis {
namespace {

constexpr double kShortestIntervalS = 0.01;
constexpr double kLongestIntervalS = 600;
constexpr double kGraceIntervals = 1.2;  // Before a window is judged, for all nodes to have reported past its end.
constexpr double kSlackS = 1.5;          // An agent looks once a second.
constexpr int64_t kTransferWindows = 3;
constexpr size_t kMostOfPattern = 8;

}  // namespace

struct JobWatch::State {
  explicit State(Settings given) : settings(given), pace(given), transfers(given) { roster.stall_s = given.stall_s; }

  Settings settings;
  Roster roster;
  Pace pace;
  Transfers transfers;
  std::optional<double> origin;
  double heard = 0;
  double interval_s = 0;
  uint64_t cast_version = 0;
  int64_t transfers_end = 0;
  Pace::Findings pace_findings;
  Transfers::Findings transfer_findings;

  const Topology& topology() {
    if (topology_.version != roster.memberships_version) topology_ = Topology(roster);
    return topology_;
  }
  double since_origin(double now) const { return std::max(now - origin.value_or(now), heard); }
  double slack_s() const { return std::min({kSlackS, kSlackS * interval_s, settings.stall_s / 2}); }

  void judge_speed() {
    const auto end = static_cast<int64_t>((heard - kGraceIntervals * interval_s) / roster.window_s);
    if (end <= pace.end()) return;
    if (std::exchange(cast_version, roster.habits_version) != roster.habits_version)
      pace.recast(find_roles(roster, topology()), roster);
    pace.close(roster, end);
    pace_findings = pace.judge(roster, topology());
    if (end < transfers_end + kTransferWindows) return;
    transfers_end = end;
    transfer_findings = transfers.judge(roster, topology(), heard);
  }

 private:
  Topology topology_;
};

JobWatch::JobWatch(Settings settings) : state_(std::make_unique<State>(settings)) {}
JobWatch::JobWatch(JobWatch&&) noexcept = default;
JobWatch::~JobWatch() = default;

void JobWatch::hear(const std::string& node, std::vector<RankReport> ranks, double interval_s, double now) {
  auto& s = *state_;
  if (ranks.empty()) return;
  interval_s = interval_s > kShortestIntervalS ? std::min(interval_s, kLongestIntervalS) : kShortestIntervalS;
  if (!s.origin) {
    s.origin = now;
    s.interval_s = interval_s;
    // Windows narrower than a report would repeat it, and look steadier than they are.
    s.roster.window_s = std::max(s.settings.slow_s / kLeastWindows, interval_s);
  }
  s.heard = s.since_origin(now);
  s.roster.hear(node, std::move(ranks), interval_s, s.heard);
  s.judge_speed();
}

Analysis JobWatch::analyse(double now) const {
  auto& s = *state_;
  now = s.since_origin(now);
  Analysis analysis = overview(s.roster, s.topology(), now);
  analysis.stall = find_stall({s.roster, s.topology(), now, s.settings.stall_s, s.slack_s()});
  analysis.is_timed = s.pace_findings.is_timed;
  const auto tell = [&](std::span<const Slowness> found) {
    for (const auto& each : found.first(std::min(found.size(), kMostOfPattern))) analysis.slowness.push_back(each);
  };
  const auto& [slow, uneven] = s.transfer_findings;
  tell(s.pace_findings.stragglers);
  for (auto& straggler : analysis.slowness)
    straggler.seconds += now - static_cast<double>(s.pace.end()) * s.roster.window_s;
  if (slow) tell({&*slow, 1});
  // Uneven data blurs the stages' figures, so it comes first.
  if (uneven) tell({&*uneven, 1});
  tell(s.pace_findings.heavy_stages);
  return analysis;
}

std::optional<Stall> JobWatch::last_wait() const {
  auto& s = *state_;
  return find_stall({s.roster, s.topology(), s.heard, 0, s.slack_s(), true});
}

std::optional<Who> JobWatch::rank_on(const std::string& node, const GpuId& gpu) const {
  auto& s = *state_;
  if (!s.roster.node_numbers.contains(node)) return std::nullopt;
  auto there = s.roster.nodes[s.roster.node_numbers.at(node)].ranks;
  std::erase_if(there, [&](uint32_t rank) { return !same_gpu(s.roster.ranks[rank].id.gpu, gpu); });
  return there.size() == 1 ? std::optional(s.topology().who(s.roster, there[0])) : std::nullopt;
}

Waits JobWatch::waits(double now, size_t most_rows, const std::vector<Who>& wanted) const {
  auto& s = *state_;
  double latest = 0;
  for (const auto& rank : s.roster.ranks) latest = std::max(latest, rank.at);
  Waits waits = wait_map(s.roster, s.topology(), static_cast<int64_t>(latest / s.roster.window_s), most_rows, wanted);
  waits.ago_s = s.since_origin(now);
  return waits;
}

}  // namespace gpuward::diagnosis
