#include "analysis/job_diagnosis/ranks/silent_mismatch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/job_diagnosis/ranks/stall.hpp"

namespace gpuward::diagnosis {
namespace {

// A report may have been made this much earlier than it seems.
constexpr double kReportSlackS = 2;

struct LastCall {
  uint64_t launched;
  Shape shape;
  uint32_t rank;
  uint64_t finished;  // The count of launches if all are known to have finished, and otherwise 0.
};

// The result is ordered by the count of launches. Rooted collectives are left out, since NCCL may merge or hide them.
std::vector<LastCall> last_calls(const RankTable& table, std::span<const Topology::Member> members) {
  std::vector<LastCall> calls;
  for (const auto& member : members) {
    const Membership& own = table.ranks[member.rank].progress.memberships[member.membership];
    if (own.trust == Trust::Lossy) return {};
    if (own.collectives.enqueued > 0 && synchronises(own.last_collective.function))
      calls.push_back(
          {own.collectives.enqueued, own.last_collective, member.rank,
           own.trust == Trust::Timed && !own.is_closed && own.collectives.finished == own.collectives.enqueued
               ? own.collectives.finished
               : 0});
  }
  std::ranges::sort(calls, {}, &LastCall::launched);
  return calls;
}

// Names the ranks that differ from the majority, or all of them if there is none.
Root describe_mismatch(const RankTable& table, const Topology& topology, uint32_t communicator,
                       std::span<const LastCall> calls) {
  const Shape first = calls.front().shape;
  const Shape second = std::ranges::find_if(calls, [&](const LastCall& each) { return each.shape != first; })->shape;
  const auto count = [&](const Shape& shape) { return std::ranges::count(calls, shape, &LastCall::shape); };
  const auto [usual, odd] = count(first) >= count(second) ? std::pair(first, second) : std::pair(second, first);
  const bool is_tied = 2 * count(usual) <= std::ssize(calls);
  std::vector<uint32_t> ranks;
  for (const auto& call : calls) {
    if (call.shape != usual || is_tied) ranks.push_back(call.rank);
  }
  const Operation operation{.kind = Operation::Kind::Collective,
                            .communicator = communicator,
                            .position = calls.front().launched - 1,
                            .shape = usual};
  return {RootKind::Mismatch, topology.who(table, ranks), mismatch_text(odd, usual, describe(topology, operation))};
}

// Names the smaller side: the members that have not called collective number `finished`, or those that have.
Root describe_divergence(const RankTable& table, const Topology& topology, uint32_t communicator,
                         std::span<const LastCall> calls, uint64_t finished) {
  const auto behind =
      static_cast<size_t>(std::ranges::lower_bound(calls, finished, {}, &LastCall::launched) - calls.begin());
  const bool blames_behind = 2 * behind < calls.size() || behind == calls.size();
  std::vector<uint32_t> ranks;
  for (const auto& call : 2 * behind == calls.size() ? calls
                          : blames_behind            ? calls.first(behind)
                                                     : calls.subspan(behind))
    ranks.push_back(call.rank);
  return {RootKind::Mismatch, topology.who(table, ranks),
          fmt::format("did not make the same calls as the other members ({}): one finished {} collectives before "
                      "another had called {}",
                      topology.label(communicator), finished, calls.front().launched + 1)};
}

}  // namespace

// Either sign must outlast the progress between two looks, because a mismatch that hangs is a stall.
void SilentMismatch::look_at(const RankTable& table, const Topology& topology, uint32_t communicator) {
  const auto calls = last_calls(table, topology.members(communicator));
  if (calls.size() < 2) return;
  Earlier& earlier = earlier_[topology.communicators[communicator].id];
  const auto differing = std::ranges::adjacent_find(
      calls, [](const LastCall& a, const LastCall& b) { return a.launched == b.launched && a.shape != b.shape; });
  if (differing != calls.end()) {
    if (earlier.differed_at && differing->launched > *earlier.differed_at) {
      found_ = describe_mismatch(table, topology, communicator,
                                 std::ranges::equal_range(calls, differing->launched, {}, &LastCall::launched));
      return;
    }
    earlier.differed_at = differing->launched;
  }
  // No member can finish one of these collectives before all have called it.
  const LastCall& slowest = calls.front();
  const bool has_moved = slowest.launched > std::exchange(earlier.fewest_launched, slowest.launched);
  if (has_moved && slowest.launched < earlier.finished &&
      table.ranks[slowest.rank].at > earlier.finished_at + kReportSlackS) {
    found_ = describe_divergence(table, topology, communicator, calls, earlier.finished);
  } else if (slowest.launched >= earlier.finished && calls.back().finished > earlier.finished) {
    earlier.finished = calls.back().finished;
    earlier.finished_at = table.ranks[calls.back().rank].at;
  }
}

void SilentMismatch::look(const RankTable& table, const Topology& topology) {
  if (std::exchange(version_, topology.version) != topology.version) earlier_.clear();
  for (uint32_t i = 0; !found_ && i < topology.communicators.size(); ++i) look_at(table, topology, i);
}

}  // namespace gpuward::diagnosis
