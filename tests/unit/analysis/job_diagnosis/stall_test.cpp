#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "analysis/job_diagnosis/ranks/job_watch.hpp"
#include "analysis/job_diagnosis/ranks/recorded.hpp"
#include "sim/parallel/trial.hpp"

namespace gpuward::diagnosis {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr Shape kSum{Function::AllReduce, Datatype::Float32, 0, 1024};
constexpr uint32_t kWorld = 0;
constexpr uint32_t kPair = 1;

std::string brief(const std::optional<Stall>& stall) {
  constexpr std::array kNames{"dead",     "frozen",   "never",       "stream",    "behind",
                              "mismatch", "deadlock", "unreachable", "transport", "no-dump"};
  if (!stall) return "none";
  Strings roots;
  for (const auto& root : stall->roots) {
    roots.emplace_back(kNames[static_cast<size_t>(root.ending)]);
    for (const auto& who : root.ranks) roots.back() += fmt::format(" {}", who.rank);
  }
  return roots.empty() ? "unexplained" : join(roots, "; ");
}

// Four ranks, each on its own node, in one communicator and in two pairs. Each has finished 10 collectives in both.
class Stalls : public testing::Test {
 protected:
  Stalls() {
    for (int rank = 0; rank < 4; ++rank) {
      ranks.push_back({.id = {.key = 100U + rank, .pid = 1, .rank = rank}, .longest_pause_s = 1});
      ranks.back().progress.memberships = {{0xaa, 4, rank, Trust::Timed, false, {10, 10, 10}, kSum},
                                           {0xb0U + rank / 2, 2, rank % 2, Trust::Timed, false, {10, 10, 10}, kSum}};
    }
  }

  Membership& in(int rank, uint32_t membership = kWorld) { return ranks[rank].progress.memberships[membership]; }

  void call(int rank, uint32_t membership, Shape shape = kSum, bool starts = true, double age_s = 0) {
    Membership& own = in(rank, membership);
    if (is_p2p(shape.function)) own.peers.push_back({shape.peer});
    Counts& counts = !is_p2p(shape.function)            ? own.collectives
                     : shape.function == Function::Send ? own.peers.back().sends
                                                        : own.peers.back().receives;
    if (!is_p2p(shape.function)) own.last_collective = shape;
    if (own.trust == Trust::Timed)
      ranks[rank].progress.open.push_back({membership, counts.enqueued, shape, starts, age_s});
    ++counts.enqueued;
    counts.started += starts && own.trust == Trust::Timed;
  }
  void call_all(std::initializer_list<int> some, uint32_t membership = kWorld) {
    for (const int rank : some) call(rank, membership);
  }
  void finish(int rank) {
    ++in(rank).collectives.finished;
    ranks[rank].progress.open.clear();
    ranks[rank].quiet_s = 0;
  }
  void trust(Trust given) {
    for (int rank = 0; rank < 4; ++rank) in(rank).trust = in(rank, kPair).trust = given;
  }

  // Every node reports once a second, but the muted ones.
  std::string after(int seconds) {
    for (; seconds > 0; --seconds) {
      ++now;
      for (size_t i = 0; i < ranks.size(); ++i) {
        ++ranks[i].quiet_s;
        ++ranks[i].watched_s;
        for (auto& open : ranks[i].progress.open) ++open.age_s;
        if (auto& group = ranks[i].progress.group) ++group->age_s;
        if (!muted.contains(i)) watch.ingest(fmt::format("gpu{}", i), {ranks[i]}, 10, now);
      }
    }
    return brief(watch.analyse(now).stall);
  }

  std::vector<RankReport> ranks;
  std::set<size_t> muted;
  JobWatch watch{Settings{}};
  double now = 0;
};

TEST_F(Stalls, TheChainLeadsPastVictimsAndIsWithdrawnOnProgress) {
  call_all({0, 1});
  call(2, kPair);
  EXPECT_EQ(after(4), "none");
  EXPECT_EQ(after(1), "never 3");
  const Stall stall = *watch.analyse(now).stall;
  EXPECT_EQ(stall.waiting, 3);
  EXPECT_EQ(stall.seconds, 5);
  EXPECT_EQ(stall.roots[0].ranks[0].node, "gpu3");
  EXPECT_EQ(stall.roots[0].detail, "has not called AllReduce #10 (group of ranks 2 and 3)");
  EXPECT_THAT(stall.roots[0].chain, ElementsAre("rank 2 waits for rank 3 in AllReduce #10 (group of ranks 2 and 3)"));
  call(3, kPair);
  ranks[3].quiet_s = 0;
  EXPECT_EQ(after(1), "none");
}

// On an H100, the killed rank's neighbour lost its proxy thread, and so reported no more kernels.
TEST_F(Stalls, APeerThatLooksStuckAfterADeathIsAVictim) {
  call_all({0, 3});
  call(2, kWorld, kSum, false);
  ranks[1].liveness = Liveness::Killed;
  EXPECT_EQ(after(6), "dead 1");
  EXPECT_EQ(watch.analyse(now).stall->waiting, 3);
}

// Over sockets, real NCCL finished both kinds of mismatch without an error.
class SilentMismatches : public Stalls {
 protected:
  // Each second, rank 1 finishes `odd_calls` of `odd`, and the others 3 of the usual.
  std::optional<Root> train(Shape odd, uint64_t odd_calls) {
    for (int second = 0; second < 60; ++second) {
      for (int rank = 0; rank < 4; ++rank) {
        const uint64_t count = in(rank).collectives.enqueued + (rank == 1 ? odd_calls : 3);
        in(rank).collectives = {count, count, count};
        in(rank).last_collective = rank == 1 ? odd : kSum;
        ranks[rank].quiet_s = -1;
      }
      EXPECT_EQ(after(1), "none");
    }
    return watch.analyse(now).silent_mismatch;
  }
};

TEST_F(SilentMismatches, AnotherSizeIsNamed) {
  const auto found = train({Function::AllReduce, Datatype::Float32, 0, 2048}, 3);
  ASSERT_TRUE(found);
  EXPECT_EQ(brief(Stall{.roots = {*found}}), "mismatch 1");
  EXPECT_THAT(found->detail, HasSubstr("called AllReduce of 2048 float32 where others called AllReduce of 1024"));
}

TEST_F(SilentMismatches, ARankThatFinishesWhatOthersHaveNotCalledIsNamed) {
  const auto found = train({Function::AllGather, Datatype::Float32, 0, 1024}, 6);
  ASSERT_TRUE(found);
  EXPECT_EQ(brief(Stall{.roots = {*found}}), "mismatch 1");
}

TEST_F(SilentMismatches, EqualCallsAndARootThatRunsAheadAreNone) {
  EXPECT_FALSE(train(kSum, 3));
  EXPECT_FALSE(train({Function::Broadcast, Datatype::Float32, 1, 1024}, 6));
}

TEST_F(Stalls, AJobWhereNobodyWaitsHasNone) {
  ranks[1].liveness = Liveness::Exited;
  ranks[2].liveness = Liveness::Killed;
  EXPECT_EQ(after(100), "none");
  EXPECT_EQ(brief(watch.last_wait()), "none");
}

TEST_F(Stalls, ASlowRhythmDelaysAllButHardEvidence) {
  for (auto& rank : ranks) rank.longest_pause_s = 20;
  call_all({0, 1});
  ranks[3].liveness = Liveness::Exited;
  EXPECT_EQ(after(6), "dead 3");
  EXPECT_EQ(after(34), "dead 3; never 2");
}

TEST_F(Stalls, ARankKilledOrStoppedInsideTheOperationIsTheRoot) {
  call_all({0, 1, 2, 3});
  ranks[1].liveness = Liveness::Stopped;
  ranks[2].liveness = Liveness::Killed;
  EXPECT_EQ(after(6), "dead 2; frozen 1");
}

TEST_F(Stalls, AnEnqueuedOperationThatDoesNotStartIsBlamedOnTheGpu) {
  call_all({0, 1, 2});
  call(3, kWorld, kSum, false);
  ranks[3].progress.group = OpenGroup{kWorld, kSum};  // Its launch queue is full.
  EXPECT_EQ(after(6), "stream 3");
}

TEST_F(Stalls, WhenAllHaveStartedNobodyIsBlamedUntilTheOthersFinish) {
  call_all({0, 1, 2, 3});
  EXPECT_EQ(after(6), "transport 0 1 2 3");
  for (const int rank : {0, 1, 3}) finish(rank);
  EXPECT_EQ(after(6), "behind 2");
}

TEST_F(Stalls, AMismatchBlamesTheMinorityOrBothSides) {
  call(0, kWorld);
  call(1, kWorld, {Function::AllReduce, Datatype::Float32, 0, 512});
  EXPECT_EQ(after(6), "mismatch 0 1");
  call_all({2, 3});
  EXPECT_EQ(after(6), "mismatch 1");
  EXPECT_THAT(watch.analyse(now).stall->roots[0].detail,
              HasSubstr("called AllReduce of 512 float32 where others called AllReduce of 1024 float32"));
}

TEST_F(Stalls, ACycleIsADeadlock) {
  call_all({0, 1, 2});
  call(3, kPair);
  EXPECT_EQ(after(6), "deadlock 2 3");
}

TEST_F(Stalls, AStaleReportMakesNobodyLateAndASilentNodeIsUnreachable) {
  after(20);
  muted = {3};
  call_all({0, 1, 2});
  for (auto& rank : ranks) rank.quiet_s = 0;
  EXPECT_EQ(after(30), "none");
  EXPECT_EQ(after(5), "unreachable 3");
}

TEST_F(Stalls, AStaleWaiterIsNotLeftBehindAndDoesNotTurnAnExitIntoADeath) {
  call_all({0, 1, 2});
  after(10);
  muted = {0};
  call(3, kWorld);
  for (int rank = 0; rank < 4; ++rank) finish(rank);
  ranks[3].liveness = Liveness::Killed;
  EXPECT_EQ(after(20), "none");
}

TEST_F(Stalls, AMemberThatNeverReportedIsNotGuessedAt) {
  call_all({0, 1, 2});
  muted = {3};
  EXPECT_EQ(after(6), "unreachable");
}

TEST_F(Stalls, ARankThatNeverMadeItsFirstCallHoldsUpTheConnection) {
  for (int rank = 0; rank < 4; ++rank) in(rank).collectives = in(rank, kPair).collectives = {};
  for (const int rank : {0, 2, 3}) ranks[rank].progress.group = OpenGroup{kWorld, kSum};
  EXPECT_EQ(after(6), "never 1");
  ranks[1].progress.group = OpenGroup{kWorld, {Function::AllGather}};
  EXPECT_EQ(after(6), "mismatch 1");
}

TEST_F(Stalls, AReceivePostedInAdvanceIsNeitherAStallNorAnExcuse) {
  call(3, kWorld, {Function::Recv, {}, 0, 1}, true, 600);
  EXPECT_EQ(after(20), "none");
  call_all({0, 1, 2});
  EXPECT_EQ(after(6), "never 3");
}

TEST_F(Stalls, LaunchCountsAloneNameWhoIsBehind) {
  trust(Trust::LaunchesOnly);
  EXPECT_EQ(after(20), "none");
  call_all({0, 1});
  call(2, kPair);
  EXPECT_EQ(after(6), "never 3");
  EXPECT_THAT(watch.analyse(now).notes, ElementsAre(HasSubstr("light mode")));
}

TEST_F(Stalls, LaunchCountsShowAMismatchInTheLastCall) {
  trust(Trust::Drifted);
  call_all({0, 1, 3});
  call(2, kWorld, {Function::AllGather, Datatype::Int8, 0, 8});
  EXPECT_EQ(after(6), "mismatch 2");
}

TEST_F(Stalls, AnUnseenCallIsNoHangAndItsVictimIsNotBlamed) {
  in(2, kPair).unseen_calls = 1;
  EXPECT_EQ(after(20), "none");
  call_all({0, 1});
  EXPECT_EQ(after(6), "never 3");
}

TEST_F(Stalls, LostOperationsNameNobody) {
  call_all({0, 1, 2});
  in(3).trust = Trust::Lossy;
  EXPECT_EQ(after(6), "unexplained");
}

TEST_F(Stalls, OtherStepsNeitherHideAStallNorAreBlamed) {
  for (int other = 0; other < 4; ++other) {
    ranks.push_back(
        {.id = {.key = 200U + other, .rank = other % 2}, .liveness = other < 2 ? Liveness::Killed : Liveness::Running});
    ranks.back().progress.memberships = {{0xc0U + other / 2, 2, other % 2}};
  }
  call(4, kWorld);
  call_all({0, 2, 3});
  for (int second = 0; second < 6; ++second) {
    for (const int rank : {6, 7}) finish(rank);
    after(1);
  }
  EXPECT_EQ(after(0), "never 1");
  EXPECT_EQ(watch.analyse(now).ranks, 6);
}

TEST_F(Stalls, AWatchdogsVictimIsNotTheRoot) {
  call_all({0, 1});
  call(2, kPair);
  after(60);
  ranks[2].liveness = Liveness::Killed;
  EXPECT_EQ(after(6), "never 3");
  for (auto& rank : ranks) rank.liveness = Liveness::Killed;
  EXPECT_EQ(after(6), "none");
  EXPECT_EQ(brief(watch.last_wait()), "never 3");
}

TEST_F(Stalls, AtTheEndOnlyAnEarlierDeathCounts) {
  call_all({0, 1});
  ranks[3].liveness = Liveness::Killed;
  after(2);
  for (auto& rank : ranks) rank.liveness = Liveness::Killed;
  after(1);
  EXPECT_EQ(brief(watch.last_wait()), "dead 3");
}

TEST_F(Stalls, ACancelledJobWaitedForNobody) {
  call_all({0, 1});
  for (auto& rank : ranks) rank.liveness = Liveness::Killed;
  after(30);
  EXPECT_EQ(brief(watch.last_wait()), "none");
}

TEST_F(Stalls, RanksThatShareANumberAreIdentifiedByLocation) {
  for (auto& rank : ranks) rank.id.rank = 0;
  call_all({0, 1, 3});
  EXPECT_EQ(after(6), "never 2");
}

TEST(Snapshots, TheOldestCallsStandInForTheStartedOnes) {
  Snapshot snapshot{
      {{"all", {0, 1, 2}}, {"pair", {1, 2}}},
      {{0, "", {{"pair", 1, kSum}, {"all", 5, kSum}}}, {1, "", {{"pair", 9, kSum}, {"all", 5, kSum}}}, {2}}};
  EXPECT_EQ(brief(analyse_snapshot(snapshot).stall), "never 2");
  snapshot.ranks[2].calls = {{"pair", 10, kSum}};
  EXPECT_EQ(brief(analyse_snapshot(snapshot).stall), "behind 1");
  snapshot.ranks.pop_back();
  EXPECT_EQ(brief(analyse_snapshot(snapshot).stall), "no-dump 2");
}

// Small ranges make the random values collide often.
RankReport nonsense(sim::parallel::Random& random, double now) {
  const auto number = [&] { return random.chance(0.05) ? ~uint64_t{0} - random.below(2) : random.below(3); };
  const auto seconds = [&] { return std::array<double, 8>{0, 1, 9, 30, now, -1, NAN, 1e300}[random.below(8)]; };
  const auto shape = [&] { return Shape{static_cast<Function>(random.below(8)), {}, random.below(5) - 1, number()}; };
  const auto counts = [&] { return Counts{number(), number(), number()}; };
  RankReport rank{{number(), 1, random.below(4)},
                  random.chance(0.97) ? Liveness::Running : static_cast<Liveness>(random.below(4))};
  for (double* time :
       {&rank.quiet_s, &rank.longest_pause_s, &rank.timed_s, &rank.busy_s, &rank.cpu_wait_s, &rank.watched_s})
    *time = seconds();
  for (int count = random.below(4); count > 0; --count) {
    rank.progress.memberships.push_back({number(),
                                         2 + random.below(2),
                                         random.below(4) - 1,
                                         random.chance(0.7) ? Trust::Timed : static_cast<Trust>(random.below(4)),
                                         random.chance(0.1),
                                         counts(),
                                         shape(),
                                         {{random.below(3), counts(), counts()}},
                                         number()});
    rank.progress.open.push_back({static_cast<uint32_t>(number()), number(), shape(), random.chance(0.7), seconds()});
    rank.timings.push_back({number(), Function::AllReduce, number(), number() + 2, seconds(), seconds()});
  }
  rank.steps = {number() % 2, random.chance(0.9) ? static_cast<uint64_t>(now) : number(),
                random.chance(0.9) ? now : seconds(), number(), number()};
  for (auto& signal : rank.signals) signal = random.below(3000) - 1000;
  rank.activity = static_cast<GpuActivity>(random.below(4));
  rank.activity_s = seconds();
  if (random.chance(0.3)) rank.progress.group = OpenGroup{number(), shape(), seconds()};
  return rank;
}

RC_GTEST_PROP(JobWatch, GivesValidFiguresForAnyReports, (uint64_t seed)) {
  sim::parallel::Random random(seed);
  JobWatch watch({});
  for (double now = 0; now < 400; now += random.between(0, 4)) {
    watch.ingest(fmt::format("gpu{}", random.below(3)), {nonsense(random, now), nonsense(random, now)}, 10, now);
    const Analysis analysis = watch.analyse(now);
    for (const auto& stall : {analysis.stall, watch.last_wait()})
      RC_ASSERT(std::isfinite(stall.value_or(Stall{}).seconds));
    for (const auto& slowness : analysis.slowness) RC_ASSERT(std::isfinite(slowness.slowdown));
    RC_ASSERT(watch.waits(now, 3, {}).rows.size() <= 3U);
  }
}

TEST(JobWatch, ForgetsANodesOldestProcesses) {
  JobWatch watch({});
  for (uint64_t key = 0; key < 1000; ++key) watch.ingest("gpu1", {{.id = {.key = key}}}, 10, static_cast<double>(key));
  EXPECT_EQ(watch.analyse(1000).ranks, 32);
}

TEST(Rhythm, IsNotSetByCheckpointsThatAPipelineLeavesStageByStage) {
  for (const uint64_t seed : {5901, 39449}) {
    const auto plan = sim::parallel::random_plan(seed, 64);
    ASSERT_TRUE(plan.step_s == 1 && plan.breaks.size() > 1);
    EXPECT_LT(sim::parallel::run_trial(plan).latency_s.value(), 10) << seed;
  }
}

}  // namespace
}  // namespace gpuward::diagnosis
