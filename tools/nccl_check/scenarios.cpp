#include "tools/nccl_check/scenarios.hpp"

#include <algorithm>
#include <cmath>

#include "tools/nccl_check/parts.hpp"

namespace gpuward::nccl_check {
namespace {

using diagnosis::RootKind;

constexpr double kHoldS = 4;  // Longer than it takes to call a pause a stall.

template <class... Args>
void require(bool condition, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!condition) throw std::runtime_error(fmt::format(otherwise, std::forward<Args>(args)...));
}

void await_end(Job& job) {
  job.watch_until("end", [&] {
    bool have_all_ended = true;
    for (int rank = 0; rank < job.size(); ++rank) {
      const auto code = job.exit_code(rank);
      require(code.value_or(0) == 0, "rank {} exited {}: {}", rank, code.value_or(0),
              join(job.said(rank, "error"), "; "));
      have_all_ended = have_all_ended && code;
    }
    return have_all_ended;
  });
}

void await_fault(Job& job) {
  job.watch_until("end of the warm-up", [&] { return !job.said(kCulprit, "fault").empty(); });
}

const Job::Seen& seen_of(Job& job, int rank) {
  require(job.seen().contains(rank), "rank {} has no plugin file", rank);
  return job.seen().at(rank);
}

bool is_timed(Job& job, int rank = 0) { return seen_of(job, rank).last.mode != "light"; }

void need_timing(Job& job) {
  job.watch_until("plugin file", [&] { return job.seen().contains(0); });
  if (!is_timed(job)) throw NeedsTiming(seen_of(job, 0).last.note);
}

std::string sums_correctly(Job& job) {
  await_end(job);
  const std::string sum = std::to_string(job.size() * (job.size() + 1) / 2);
  for (int rank = 0; rank < job.size(); ++rank)
    require(job.said(rank, "sum") == Strings{sum}, "rank {} got {}, not {}", rank, join(job.said(rank, "sum"), ", "),
            sum);
  return "ranks with their own NCCL_HOSTID share one GPU, and sum rightly";
}

std::string loads(Job& job) {
  sums_correctly(job);
  for (int rank = 0; rank < job.size(); ++rank) {
    require(contains(lower(job.output(rank)), "profiler/plugin: loaded gpuward"),
            "rank {}'s NCCL did not say that it loaded the plugin", rank);
    const auto& finished = seen_of(job, rank).finished;
    require(finished.size() == 1 && (finished[0].end_ns > finished[0].start_ns) == is_timed(job, rank),
            "rank {} did not record its one collective as its mode should", rank);
  }
  return "NCCL loads the plugin itself, and " + seen_of(job, 0).last.note;
}

std::string is_silent_alone(Job& job) {
  await_end(job);
  const CallbackLog log = job.callbacks(0);
  require(log.communicators.size() == 1 && log.communicators.begin()->second.finalized == 1, "no init and finalize");
  require(log.all.collectives == 0 && log.all.p2p == 2, "{} Coll and {} P2p events, not 0 and 2", log.all.collectives,
          log.all.p2p);
  require(seen_of(job, 0).last.progress.open.empty(), "the plugin left a send to self open");
  return fmt::format("a lone rank's collective has no event, and its send to self has {} KernelCh", log.all.started);
}

std::string is_healthy(Job& job) {
  await_end(job);
  std::map<std::string, std::vector<CallbackLog::Communicator>> members;
  int operations = 0;
  for (int rank = 0; rank < job.size(); ++rank) {
    const auto [communicators, all, has_mark, held] = job.callbacks(rank);
    for (const auto& [id, communicator] : communicators) members[id].push_back(communicator);
    const bool has_timing = is_timed(job, rank);
    require(all.channels > 0 && (!has_timing || (all.started == all.channels && all.ended == all.channels)),
            "rank {} announced {} channels; {} started and {} ended", rank, all.channels, all.started, all.ended);
    const Job::Seen& seen = seen_of(job, rank);
    const auto recorded =
        std::ranges::count_if(seen.finished, [&](const auto& each) { return each.end_ns > 0 || !has_timing; });
    require(recorded == all.collectives + all.p2p && seen.last.progress.open.empty(),
            "rank {} had {} operations; the plugin recorded {} and left {} open", rank, all.collectives + all.p2p,
            recorded, seen.last.progress.open.size());
    require(seen.last.liveness == Liveness::Exited, "rank {} exited, and is not seen to have", rank);
    operations += all.collectives + all.p2p;
  }
  for (const auto& [id, all] : members) {
    require(std::ssize(all) == all[0].size, "{} of {} members have the id {}", all.size(), all[0].size, id);
    for (const auto& each : all) {
      require(each.collectives == all[0].collectives, "the members of {} number its collectives differently", id);
      require(each.finalized == 1, "communicator {} was finalized {} times", id, each.finalized);
    }
  }
  const auto analysis = job.analysis();
  require(!analysis.stall && analysis.slowness.empty(), "gpuward saw {}", describe(analysis));
  return fmt::format("{} with equal ids and numbers; {} operations, all {}", counted(members.size(), "communicator"),
                     operations, is_timed(job) ? "ended on every channel" : "counted");
}

std::string times_as_cuda_does(Job& job) {
  need_timing(job);
  is_healthy(job);
  const Strings took = job.said(0, "took");
  const auto& finished = seen_of(job, 0).finished;
  require(!took.empty() && finished.size() > took.size(), "rank 0 has too few timings");
  double ours = 0, cudas = 0;
  for (const auto& each : took) cudas += to_number<double>(each).value_or(0);
  for (const auto& each : std::span(finished).last(took.size()))
    ours += static_cast<double>(each.end_ns - each.start_ns) / 1e9;
  std::string found =
      fmt::format("{} waits took {:.3f} s by the plugin and {:.3f} s by CUDA's events", took.size(), ours, cudas);
  require(std::abs(ours - cudas) < 0.2 * cudas, "{}", found);
  return found;
}

bool is_only_culprit(const std::vector<diagnosis::RankRef>& ranks) {
  return ranks.size() == 1 && ranks[0].rank == kCulprit;
}

auto hangs_as(RootKind ending) {
  return [ending](Job& job) {
    if (ending == RootKind::StreamStuck) need_timing(job);
    await_fault(job);
    const double began = os::uptime();
    diagnosis::Analysis analysis;
    // A stall that began during the warm-up is not the injected one.
    job.watch_until("stall", [&] {
      analysis = job.analysis();
      return analysis.stall && analysis.stall->seconds < os::uptime() - began + 1;
    });
    const auto& roots = analysis.stall->roots;
    // Without timing, the same evidence may have another name.
    require(roots.size() == 1 && (roots[0].ending == ending || !is_timed(job)) && is_only_culprit(roots[0].ranks),
            "gpuward saw {}", describe(analysis));
    return fmt::format("after {:.1f} s: {}", os::uptime() - began, describe(analysis));
  };
}

// Whether NCCL hangs at a mismatch depends on the transport and the sizes. Over sockets, these two finish with wrong
// data.
std::string mismatches(Job& job) {
  await_fault(job);
  const double began = os::uptime();
  diagnosis::Analysis analysis;
  job.watch_until("mismatch", [&] {
    analysis = job.analysis();
    return analysis.silent_mismatch || (analysis.stall && analysis.stall->seconds < os::uptime() - began + 1);
  });
  const auto roots = analysis.silent_mismatch ? std::vector{*analysis.silent_mismatch} : analysis.stall->roots;
  require(
      roots.size() == 1 && is_only_culprit(roots[0].ranks) && (roots[0].ending == RootKind::Mismatch || !is_timed(job)),
      "gpuward saw {}", describe(analysis));
  return describe(analysis);
}

std::string straggles(Job& job) {
  need_timing(job);
  await_fault(job);
  const double began = os::uptime();
  diagnosis::Analysis analysis;
  job.watch_until("slowness", [&] {
    analysis = job.analysis();
    return !analysis.slowness.empty();
  });
  const auto& slowness = analysis.slowness[0];
  require(slowness.pattern == diagnosis::Pattern::Straggler && is_only_culprit(slowness.ranks), "gpuward saw {}",
          describe(analysis));
  return fmt::format("after {:.1f} s: {}", os::uptime() - began, describe(analysis));
}

// The scenario passes with or without drift, so long as gpuward is not misled.
std::string tolerates_drift(Job& job) {
  await_fault(job);
  job.watch_until("mark", [&] { return job.callbacks(0).has_mark; });
  job.watch_for(kHoldS);
  const auto held = job.callbacks(0).held;
  const Progress& progress = seen_of(job, 0).last.progress;
  const bool is_distrusted = progress.memberships.at(0).trust != Trust::Timed;
  std::string found = !is_timed(job) ? seen_of(job, 0).last.note
                                     : fmt::format("{}: {} of {} channels ended with a rank missing, and the plugin {}",
                                                   held.ended > 0 ? "DRIFTS" : "no drift", held.ended, held.channels,
                                                   is_distrusted ? "distrusts the stamps" : "goes by the stamps");
  require(is_distrusted || !progress.open.empty(), "{}, so it takes the collective for finished", found);
  const auto analysis = job.analysis();
  for (const auto& root : analysis.stall.value_or(diagnosis::Stall{}).roots)
    require(is_only_culprit(root.ranks), "{}; gpuward saw {}", found, describe(analysis));
  return fmt::format("{}; gpuward saw {}", found, describe(analysis));
}

// The job runs to its end and destroys its communicators, and the plugin takes nothing for stuck.
std::string is_unharmed(Job& job) {
  await_end(job);
  for (int rank = 0; rank < job.size(); ++rank) {
    const auto& open = seen_of(job, rank).last.progress.open;
    require(open.empty(), "rank {} ended with {} open", rank, counted(open.size(), "operation"));
  }
  return "the job ended; " + seen_of(job, 0).last.note;
}

// Only a captured kernel that is timed has KernelCh events, and within a node only such a one has a host node.
std::string replays_at_no_cost(Job& job) {
  std::string found = is_unharmed(job);
  const CallbackLog log = job.callbacks(0);
  const bool is_on_purpose = is_timed(job) && job.mode() != "auto";
  require(log.held.started == 0 || is_on_purpose, "NCCL timed the graph's kernels: {} KernelCh events",
          log.held.started);
  return found;
}

}  // namespace

const std::vector<Scenario>& scenarios() {
  static const std::vector<Scenario> all{{"no-plugin", 2, Profiler::None, sums_correctly},
                                         {"loads", 2, Profiler::Ours, loads},
                                         {.name = "one-rank", .size = 1, .judge = is_silent_alone},
                                         {.name = "collectives", .judge = is_healthy},
                                         {.name = "send-receive", .judge = is_healthy},
                                         {.name = "sub-groups", .judge = is_healthy},
                                         {.name = "re-create", .judge = is_healthy},
                                         {.name = "fork", .judge = is_healthy},
                                         {.name = "durations", .size = 2, .judge = times_as_cuda_does},
                                         {.name = "sleeps", .judge = hangs_as(RootKind::NeverLaunched)},
                                         {.name = "slow", .judge = straggles},
                                         {.name = "spins", .judge = hangs_as(RootKind::StreamStuck)},
                                         {.name = "other-function", .judge = mismatches},
                                         {.name = "other-size", .judge = mismatches},
                                         {.name = "killed", .judge = hangs_as(RootKind::Dead)},
                                         {.name = "stopped", .judge = hangs_as(RootKind::Frozen)},
                                         {.name = "stalls-in-sub-group", .judge = hangs_as(RootKind::NeverLaunched)},
                                         {.name = "never-calls", .judge = hangs_as(RootKind::NeverLaunched)},
                                         {.name = "drift-after-all-to-all", .size = 2, .judge = tolerates_drift},
                                         {.name = "drift-after-two-roots", .size = 2, .judge = tolerates_drift},
                                         {.name = "drift-in-replay-after-eager", .size = 2, .judge = tolerates_drift},
                                         {.name = "drift-after-untimed-replays", .size = 2, .judge = tolerates_drift},
                                         {.name = "drift-after-broadcast", .size = 2, .judge = tolerates_drift},
                                         {.name = "trap-uneven-all-to-all", .judge = is_unharmed},
                                         {.name = "trap-many-communicators", .judge = is_unharmed},
                                         {.name = "trap-broadcast-then-destroy", .size = 2, .judge = is_unharmed},
                                         {.name = "trap-two-roots-then-destroy", .size = 2, .judge = is_unharmed},
                                         {.name = "trap-short-transfers", .size = 2, .judge = is_unharmed},
                                         {.name = "trap-graph", .size = 2, .judge = replays_at_no_cost}};
  return all;
}

}  // namespace gpuward::nccl_check
