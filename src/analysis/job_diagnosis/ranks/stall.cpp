#include "analysis/job_diagnosis/ranks/stall.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/job_diagnosis/ranks/digraph.hpp"

namespace gpuward::diagnosis {
namespace {

using Outcome = Operation::Outcome;
using Grade = Wait::Grade;
using Vertices = std::vector<uint32_t>;

constexpr size_t kMaxRoots = 256;
constexpr size_t kMaxChainLines = 32;
constexpr uint32_t kUnreached = Digraph::kUnreached;

bool blames(const RootCandidate& candidate) { return candidate.ending < RootKind::Unreachable; }
bool is_certain(const RootCandidate& candidate) {
  return candidate.ending == RootKind::Dead || candidate.ending == RootKind::Mismatch;
}

// Edges go from ranks to the operations that they wait in, and from operations to the ranks that block them.
std::vector<Digraph::Edge> edges_of(const WaitGraph& graph, std::vector<const Operation*>& left_in) {
  const auto ranks = static_cast<uint32_t>(graph.states.size());
  std::vector<Digraph::Edge> edges;
  edges.reserve(2 * graph.waits.size());
  for (uint32_t i = 0; i < graph.operations.size(); ++i) {
    const Operation& operation = graph.operations[i];
    for (const uint32_t rank : operation.members) {
      if (operation.outcome == Outcome::Waiting || operation.outcome == Outcome::Stuck)
        edges.push_back({ranks + i, rank});
      if (operation.outcome == Outcome::LeftBehind && (!left_in[rank] || operation.kind != Operation::Kind::Transfer))
        left_in[rank] = &operation;
    }
  }
  for (const auto& wait : graph.waits) {
    const Outcome outcome = graph.operations[wait.operation].outcome;
    // A send that is fused with a receive stays open until that is done, so only a collective ends the chain for sure.
    const bool is_left = left_in[wait.rank] && left_in[wait.rank]->kind != Operation::Kind::Transfer;
    if (outcome != Outcome::Passed && outcome != Outcome::LeftBehind && !is_left)
      edges.push_back({wait.rank, ranks + wait.operation});
  }
  return edges;
}

class RootSearch {
 public:
  RootSearch(const StallContext& context, std::span<const double> usual_pauses, const Describe& describe_operation)
      : context_(context),
        usual_pauses_(usual_pauses),
        describe_(describe_operation),
        graph_(find_waits(context)),
        ranks_(graph_.states.size()),
        left_in_(ranks_),
        edges_(edges_of(graph_, left_in_)),
        forward_(ranks_ + graph_.operations.size(), edges_, false),
        backward_(forward_.size(), edges_, true),
        grades_(ranks_, Grade::Posted) {
    for (const auto& wait : graph_.waits) grades_[wait.rank] = std::min(grades_[wait.rank], wait.grade);
  }

  std::optional<Stall> run(const Amend& amend) {
    const Vertices paused = reached([](uint32_t) { return true; });
    const Vertices overdue = reached([&](uint32_t rank) { return is_overdue(rank); });
    for (auto& sink : find_sinks(paused)) classify_sink(std::move(sink), overdue);
    // A death or a mismatch counts even if the pause is no longer than usual.
    std::erase_if(candidates_, [&](const RootCandidate& candidate) {
      if (is_certain(candidate)) return false;
      const auto is_usual = [&](uint32_t rank) { return !is_overdue(rank); };
      return overdue[candidate.vertices.front()] == kUnreached ||
             (blames(candidate) && std::ranges::all_of(candidate.ranks, is_usual));
    });
    drop_doubtful();
    drop_victims_of_deaths();
    std::ranges::copy_if(spinning_, std::back_inserter(unexplained_),
                         [&](uint32_t rank) { return overdue[rank] != kUnreached; });
    if (candidates_.empty() && unexplained_.empty()) return std::nullopt;
    return build_stall(amend);
  }

 private:
  const Operation& operation_at(uint32_t vertex) const { return graph_.operations[vertex - ranks_]; }
  double usual_pause_of(uint32_t rank) const { return usual_pauses_[context_.topology.team_of[rank]]; }
  bool is_overdue(uint32_t rank) const {
    return context_.table.ranks[rank].quiet_s() >=
           std::max(context_.table.stall_s, kStallFactor * usual_pause_of(rank));
  }

  Vertices reached(const auto& counts) const {
    Vertices queue;
    for (const auto& wait : graph_.waits) {
      const bool is_held = graph_.operations[wait.operation].outcome != Outcome::Passed;
      if (wait.is_evidence && is_held && counts(wait.rank) && (queue.empty() || queue.back() != wait.rank))
        queue.push_back(wait.rank);
    }
    Vertices from = forward_.unreached();
    forward_.breadth_first(queue, from);
    return from;
  }

  // Finds the strongly connected components with no outgoing edge. It searches backward from each vertex not yet found.
  // The last vertex to start a search is in such a component, as is each earlier one that reaches no later one.
  std::vector<Vertices> find_sinks(const Vertices& reached) const {
    Vertices queue;
    const auto starts = [&](const Vertices& vertices) {
      Vertices started;
      Vertices from = backward_.unreached();
      for (const uint32_t vertex : vertices) {
        if (from[vertex] != kUnreached) continue;
        started.push_back(vertex);
        queue = {vertex};
        backward_.breadth_first(queue, from);
      }
      return started;
    };
    Vertices vertices;
    for (uint32_t vertex = 0; vertex < reached.size(); ++vertex) {
      if (reached[vertex] != kUnreached) vertices.push_back(vertex);
    }
    vertices = starts(vertices);
    std::ranges::reverse(vertices);
    std::vector<Vertices> sinks;
    Vertices from = forward_.unreached();
    for (const uint32_t vertex : starts(vertices)) forward_.breadth_first(sinks.emplace_back(Vertices{vertex}), from);
    return sinks;
  }

  // A host stops launching when it waits for its GPU. If that spins in an operation that is not timed, the rank is a
  // victim, however far behind its launches are.
  bool waits_on_gpu(uint32_t index) const {
    const Rank& rank = context_.table.ranks[index];
    return rank.activity == GpuActivity::Spinning && (rank.has(Trust::LaunchesOnly) || rank.has(Trust::Drifted));
  }

  void add_rank(uint32_t rank, bool is_doubtful) {
    const Operation* operation = left_in_[rank];
    for (const uint32_t vertex : backward_.after(rank)) {
      const bool is_better = !operation || operation->kind == Operation::Kind::Unseen;
      if (is_better && operation_at(vertex).outcome == Outcome::Waiting) operation = &operation_at(vertex);
    }
    // It has started what the others are in, and does not say that it is still there.
    if (!operation) return unexplained_.push_back(rank);
    RootCandidate candidate = classify_rank(context_, graph_, rank, *operation);
    if (candidate.ending == RootKind::NeverLaunched && waits_on_gpu(rank)) return spinning_.push_back(rank);
    candidate.is_doubtful |= is_doubtful;
    if (candidate.ending == RootKind::Unreachable) {
      const auto [place, is_new] = silent_nodes_.emplace(context_.table.ranks[rank].node, candidates_.size());
      if (!is_new) {
        candidates_[place->second].ranks.push_back(rank);
        return candidates_[place->second].vertices.push_back(rank);
      }
    }
    candidates_.push_back(std::move(candidate));
  }

  void classify_sink(Vertices sink, const Vertices& overdue) {
    if (sink.size() > 1) return classify_cycle(std::move(sink));
    if (sink[0] < ranks_) return add_rank(sink[0], false);
    const Operation& operation = operation_at(sink[0]);
    if (operation.outcome == Outcome::Mismatch)
      candidates_.push_back({RootKind::Mismatch, operation.members, sink, &operation});
    is_pending_ |= operation.outcome == Outcome::Pending;
    if (operation.outcome == Outcome::Missing) candidates_.push_back({RootKind::Unreachable, {}, sink, &operation});
    if (operation.outcome == Outcome::Opaque && overdue[sink[0]] != kUnreached) unexplained_.push_back(sink[0]);
  }

  void classify_cycle(Vertices cycle) {
    std::ranges::sort(cycle);
    const auto operations = std::ranges::lower_bound(cycle, ranks_);
    const Vertices ranks(cycle.begin(), operations);
    const Operation* stuck = nullptr;
    const Operation* waiting = nullptr;
    for (const uint32_t vertex : std::span(operations, cycle.end())) {
      const Operation& operation = operation_at(vertex);
      if (operation.outcome == Outcome::Waiting) waiting = &operation;
      if (operation.outcome == Outcome::Stuck && (!stuck || operation.kind != Operation::Kind::Transfer))
        stuck = &operation;
    }
    if (stuck && (!waiting || stuck->kind != Operation::Kind::Transfer))
      return candidates_.push_back({RootKind::InTransport, waiting ? stuck->members : ranks, cycle, stuck});
    // In a cycle of unequally certain waits, blame the ranks that may not be waiting at all.
    const auto [firmest, weakest] = std::ranges::minmax(ranks, {}, [&](uint32_t rank) { return grades_[rank]; });
    if (grades_[firmest] == grades_[weakest] && ranks.size() > 1)
      return candidates_.push_back({RootKind::Deadlock, ranks, cycle, waiting});
    const auto is_weakest = [&](uint32_t rank) { return grades_[rank] == grades_[weakest]; };
    const bool is_doubtful = grades_[weakest] == Grade::Launched || std::ranges::count_if(ranks, is_weakest) > 1;
    for (const uint32_t rank : ranks) {
      if (is_weakest(rank)) add_rank(rank, is_doubtful);
    }
  }

  // A rank that may be a victim is named only if nothing else could explain the stall.
  void drop_doubtful() {
    if (candidates_.size() == 1 && unexplained_.empty() && !is_pending_) return;
    for (const auto& candidate : candidates_) {
      if (candidate.is_doubtful && !is_pending_) unexplained_.push_back(candidate.vertices.front());
    }
    std::erase_if(candidates_, [](const RootCandidate& candidate) { return candidate.is_doubtful; });
  }

  // A lost connection ends NCCL's proxy thread, which is what reports that kernels have started and finished. The
  // peers of a dead rank can therefore look as if their own GPUs were stuck.
  void drop_victims_of_deaths() {
    const auto team_of = [&](const RootCandidate& each) { return context_.topology.team_of[each.ranks.front()]; };
    std::vector<uint8_t> has_death(context_.topology.teams);
    for (const auto& each : candidates_) {
      if (each.ending == RootKind::Dead) has_death[team_of(each)] = 1;
    }
    const auto is_victim = [&](const RootCandidate& each) {
      return (each.ending == RootKind::StreamStuck || each.ending == RootKind::LeftBehind) && has_death[team_of(each)];
    };
    for (const auto& each : candidates_) {
      if (is_victim(each)) unexplained_.push_back(each.vertices.front());
    }
    std::erase_if(candidates_, is_victim);
  }

  std::string line(uint32_t rank, uint32_t operation, uint32_t other) const {
    const auto& numbers = context_.topology.numbers;
    const std::string what = describe_(operation_at(operation));
    // A rank that has several calls open in the operation is listed that many times in a row.
    const auto waiters = backward_.after(operation);
    size_t others = 0;
    for (size_t i = 1; i < waiters.size(); ++i) others += waiters[i] != waiters[i - 1];
    const std::string subject = others == 0
                                    ? fmt::format("rank {} waits", numbers[rank])
                                    : fmt::format("rank {} and {} wait", numbers[rank], counted(others, "other"));
    if (other >= ranks_ || other == rank) return fmt::format("{} in {}", subject, what);
    return fmt::format("{} for rank {} in {}", subject, numbers[other], what);
  }

  Strings chain_of(const RootCandidate& candidate, uint32_t farthest, const Vertices& toward) const {
    Strings chain;
    uint32_t rank = farthest;
    for (; rank < ranks_ && toward[rank] != rank; rank = toward[toward[rank]]) {
      if (chain.size() == kMaxChainLines) chain.erase(chain.begin());
      chain.push_back(line(rank, toward[rank], toward[toward[rank]]));
    }
    if (candidate.ending != RootKind::Deadlock) return chain;
    if (rank >= ranks_) rank = candidate.ranks.front();
    for (Vertices seen; std::ranges::count(seen, rank) == 0 && seen.size() < kMaxChainLines;) {
      seen.push_back(rank);
      const auto operations = forward_.after(rank);
      const auto waiting =
          std::ranges::find(operations, Outcome::Waiting, [&](auto v) { return operation_at(v).outcome; });
      const uint32_t operation = waiting == operations.end() ? operations.front() : *waiting;
      const auto others = forward_.after(operation);
      const uint32_t other = others.front() == rank ? others.back() : others.front();
      chain.push_back(line(rank, operation, other));
      rank = other;
    }
    return chain;
  }

  Stall build_stall(const Amend& amend) {
    std::ranges::sort(candidates_, {}, [&](const RootCandidate& candidate) {
      const int number = candidate.ranks.empty() ? INT32_MAX : context_.topology.numbers[candidate.ranks.front()];
      return std::tuple(!is_certain(candidate), candidate.ending, number, candidate.vertices.front());
    });
    std::vector<uint8_t> is_root(ranks_);
    Vertices queue = unexplained_;
    Vertices owner = forward_.unreached();
    for (uint32_t i = 0; i < candidates_.size(); ++i) {
      for (const uint32_t rank : candidates_[i].ranks) is_root[rank] = 1;
      for (const uint32_t vertex : candidates_[i].vertices) owner[vertex] = i;
      queue.insert(queue.end(), candidates_[i].vertices.begin(), candidates_[i].vertices.end());
    }
    Vertices toward = backward_.unreached();
    backward_.breadth_first(queue, toward);

    Stall stall;
    double moved_at = -HUGE_VAL;
    double seen_at = context_.is_over ? -HUGE_VAL : context_.now;
    Vertices farthest(candidates_.size(), kUnreached);
    for (const uint32_t vertex : queue) {
      owner[vertex] = owner[toward[vertex]];
      if (vertex >= ranks_) continue;
      if (owner[vertex] != kUnreached) farthest[owner[vertex]] = vertex;
      stall.waiting += !is_root[vertex];
      stall.usual_s = std::max(stall.usual_s, usual_pause_of(vertex));
      moved_at = std::max(moved_at, context_.table.ranks[vertex].moved_at);
      seen_at = std::max(seen_at, context_.table.ranks[vertex].at);
    }
    stall.seconds = std::max(seen_at - moved_at, 0.0);
    for (size_t i = 0; i < std::min(candidates_.size(), kMaxRoots); ++i) {
      RootCandidate& candidate = candidates_[i];
      // A rank may block several operations. Name the one that its chain ends in.
      for (uint32_t vertex = farthest[i]; vertex != kUnreached && toward[vertex] != vertex; vertex = toward[vertex]) {
        if (vertex >= ranks_ && candidate.ending <= RootKind::StreamStuck) candidate.operation = &operation_at(vertex);
      }
      stall.roots.push_back({candidate.ending, context_.topology.who(context_.table, candidate.ranks),
                             detail_of(context_, candidate, describe_), chain_of(candidate, farthest[i], toward)});
      if (amend) amend(candidate, stall.roots.back());
    }
    return stall;
  }

  const StallContext& context_;
  std::span<const double> usual_pauses_;
  const Describe& describe_;
  const WaitGraph graph_;
  const uint32_t ranks_;
  std::vector<const Operation*> left_in_;
  const std::vector<Digraph::Edge> edges_;
  const Digraph forward_;
  const Digraph backward_;
  std::vector<Grade> grades_;  // The grade of each rank's most certain wait.
  std::vector<RootCandidate> candidates_;
  std::map<uint32_t, size_t> silent_nodes_;
  Vertices unexplained_;
  Vertices spinning_;
  bool is_pending_ = false;
};

}  // namespace

std::optional<Stall> find_stall(const StallContext& context, const Describe& describe_operation, const Amend& amend) {
  struct Team {
    double quiet_s = -1;
    bool has_loss = false;
  };
  std::vector<Team> teams(context.topology.teams);
  std::vector<double> usual_pauses(teams.size());
  for (uint32_t i = 0; const auto& rank : context.table.ranks) {
    const uint32_t team = context.topology.team_of[i++];
    teams[team].has_loss |= rank.has_ended();
    if (!context.is_over && (rank.has_ended() || rank.silent_at < context.now)) continue;
    teams[team].quiet_s = std::max(teams[team].quiet_s, rank.quiet_s());
    usual_pauses[team] = std::max(usual_pauses[team], rank.usual_pause_s);
  }
  bool has_paused = context.is_over;
  for (size_t i = 0; i < teams.size(); ++i)
    has_paused |= teams[i].quiet_s >= std::max(context.floor_s, teams[i].has_loss ? 0 : kStallFactor * usual_pauses[i]);
  if (!has_paused) return std::nullopt;
  const Describe plain = [&](const Operation& operation) { return describe(context.topology, operation); };
  return RootSearch(context, usual_pauses, describe_operation ? describe_operation : plain).run(amend);
}

}  // namespace gpuward::diagnosis
