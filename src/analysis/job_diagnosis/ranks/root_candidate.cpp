#include <fmt/core.h>

#include <algorithm>

#include "analysis/job_diagnosis/ranks/stall.hpp"

namespace gpuward::diagnosis {
namespace {

using Kind = Operation::Kind;

std::string text_of(const Shape& shape, const Shape& other) {
  if (shape.function != other.function && shape.function == Function::Other) return "another operation";
  std::string text(name(shape.function));
  if (shape.function != other.function) return text;
  if (shape.count != other.count || shape.datatype != other.datatype)
    return fmt::format("{} of {} {}", text, shape.count, name(shape.datatype));
  return fmt::format("{} with root {}", text, shape.peer);
}

}  // namespace

std::string describe(const Topology& topology, const Operation& operation) {
  const Function function = operation.shape.function;
  std::string what(function == Function::Other ? "collective" : name(function));
  if (operation.kind == Kind::Unseen) what = "a call that NCCL does not trace";
  if (operation.kind == Kind::Call) what = function == Function::Other ? "a first call" : "a first " + what;
  if (operation.kind == Kind::Collective || operation.kind == Kind::Transfer)
    what += fmt::format(" #{}", operation.position);
  return operation.communicator ? fmt::format("{} ({})", what, topology.label(*operation.communicator)) : what;
}

std::string mismatch_text(const Shape& odd, const Shape& usual, const std::string& operation) {
  return fmt::format("called {} where others called {}, at {}", text_of(odd, usual), text_of(usual, odd), operation);
}

RootCandidate classify_rank(const StallContext& context, const WaitGraph& graph, uint32_t index,
                            const Operation& operation) {
  const Rank& rank = context.table.ranks[index];
  const auto& memberships = rank.progress.memberships;
  const auto candidate = [&](RootKind ending, bool is_doubtful = false) {
    return RootCandidate{
        .ending = ending, .ranks = {index}, .vertices = {index}, .operation = &operation, .is_doubtful = is_doubtful};
  };
  if (graph.states[index] == State::Dead) return candidate(RootKind::Dead);
  if (graph.states[index] == State::Silent) return candidate(RootKind::Unreachable);
  if (graph.states[index] == State::Frozen) return candidate(RootKind::Frozen);
  if (operation.outcome == Operation::Outcome::LeftBehind) return candidate(RootKind::LeftBehind);

  bool has_blind_spot = false;
  bool may_wait_for_unreported = false;
  size_t used = 0;
  for (uint32_t i = 0; i < memberships.size(); ++i) {
    if (memberships[i].is_closed || moves(memberships[i]) == 0) continue;
    const auto& communicator = context.topology.communicators[context.topology.communicator_of(index, i)];
    const bool is_timed = memberships[i].trust == Trust::Timed;
    ++used;
    has_blind_spot |= !is_timed || memberships[i].unseen_calls > 0;
    may_wait_for_unreported |= !is_timed && static_cast<int64_t>(communicator.known) < communicator.size;
  }
  const bool has_enqueued = std::ranges::any_of(rank.progress.open, [&](const OpenCall& call) {
    const Membership& membership = memberships[call.membership];
    return !call.is_started && membership.trust == Trust::Timed && !membership.is_closed;
  });
  if (has_enqueued) return candidate(RootKind::StreamStuck, has_blind_spot);
  if (rank.has_ended() && !context.is_over) return candidate(RootKind::Dead);
  // Its CPU may be waiting for an operation that all have launched, in a communicator where that is all that is known.
  const bool may_wait_elsewhere = used > 1 && (rank.has(Trust::LaunchesOnly) || rank.has(Trust::Drifted));
  return candidate(RootKind::NeverLaunched, may_wait_elsewhere || may_wait_for_unreported || rank.has(Trust::Lossy));
}

std::string detail_of(const StallContext& context, const RootCandidate& candidate, const Describe& describe_operation) {
  const Operation& operation = *candidate.operation;
  const std::string what = describe_operation(operation);
  const Rank* first = candidate.ranks.empty() ? nullptr : &context.table.ranks[candidate.ranks.front()];
  switch (candidate.ending) {
    case RootKind::Dead:
      return fmt::format("has {}, which blocks {}", first->liveness == Liveness::Exited ? "exited" : "died", what);
    case RootKind::Frozen:
      return "is stopped, which blocks " + what;
    case RootKind::NeverLaunched:
      if (first->progress.group) return "is inside a call to NCCL, and has not launched " + what;
      return (operation.kind == Kind::Transfer ? "has not called its side of " : "has not called ") + what;
    case RootKind::StreamStuck:
      return "has enqueued work that its GPU has not started, which blocks " + what;
    case RootKind::LeftBehind:
      return fmt::format("is still in {}, which {} finished", what,
                         operation.kind == Kind::Transfer ? "its peer has" : "its peers have");
    case RootKind::Mismatch:
      return mismatch_text(operation.other_shape, operation.shape, what);
    case RootKind::Deadlock:
      return "wait for one another in different operations, one of which is " + what;
    case RootKind::Unreachable:
      if (first) return "is no longer reported by its node, and may be blocking " + what;
      return "a member that has never reported may be blocking " + what;
    case RootKind::InTransport:
      return fmt::format("have all started {}, and it does not finish", what);
    case RootKind::NoDump:
    case RootKind::Unresponsive:
    case RootKind::Undecided:
      break;  // The search does not find these.
  }
  return what;
}

}  // namespace gpuward::diagnosis
