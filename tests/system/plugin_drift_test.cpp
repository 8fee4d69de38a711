#include "tests/support/plugin_node.hpp"

// Where NCCL gives an operation the stamps of another.
namespace gpuward {
namespace {

using nccl_calls::gpu_now;
using nccl_calls::Work;

constexpr uint64_t kHour = 3'600'000'000'000;

class PluginDrift : public PluginNode {
 protected:
  // The script ends with an operation that never gets a stamp.
  void expect_adrift(uint64_t enqueued) {
    const auto reading = look();
    EXPECT_EQ(reading.progress.memberships.at(0).trust, Trust::Drifted);
    EXPECT_EQ(reading.progress.memberships[0].collectives, (Counts{enqueued, 0, 0}));
    EXPECT_THAT(reading.progress.open, IsEmpty());
    EXPECT_EQ(reading.finished.size(), enqueued);
    EXPECT_EQ(reading.finished.back().end_ns, 0);
    EXPECT_FALSE(reading.is_complete);
  }

  Trust trust() { return look().progress.memberships.at(0).trust; }
};

// As rank 1. Its copy to itself runs on channels 0 and 1, and NCCL never tells of that.
void send_to_self(Script& nccl, nccl_calls::Communicator& communicator) {
  nccl.enqueue_group(communicator, {{.function = "Send", .peer = 1}, {.function = "Recv", .peer = 1}});
}

TEST_F(PluginDrift, ASendToSelfSpoilsOnlyItsOwnChannels) {
  for (const int abi : {4, 5}) {
    version = abi;
    const uint64_t t0 = gpu_now() + kHour;
    auto& rank = start([&](Script& nccl) {
      auto experts = nccl.init(1);
      auto other = nccl.init(2);
      auto earlier = nccl.enqueue(experts);
      send_to_self(nccl, experts);
      nccl.complete(earlier);
      nccl.run(other);
      nccl.pause();
      auto wide = nccl.enqueue(experts, {.channels = 3});
      for (const int channel : {0, 1}) nccl.start_channel(wide, channel, t0 - 2 * kHour);
      nccl.end(wide, t0 + kHour);
      nccl.pause();
      nccl.start_channel(wide, 2, t0);
      nccl.end(wide, t0 + 500);
    });
    auto reading = look();
    EXPECT_EQ(reading.progress.memberships.at(0).trust, Trust::Timed);
    EXPECT_THAT(reading.progress.memberships[0].peers, ElementsAre(PeerCounts{1, {1, 1, 1}, {1, 1, 1}}));
    EXPECT_THAT(reading.progress.open, IsEmpty());
    EXPECT_TRUE(reading.is_complete);

    rank.resume();
    reading = look();
    EXPECT_EQ(reading.progress.memberships[0].trust, Trust::Timed);
    EXPECT_EQ(reading.progress.memberships[0].collectives, (Counts{2, 1, 1}));

    rank.resume();
    reading = look();
    EXPECT_THAT(reading.finished, ElementsAre(testing::FieldsAre(1, 4, Function::AllReduce, 4096, t0, t0 + 500)));
    EXPECT_TRUE(reading.is_complete);
    rank.kill();
    look();
  }
}

TEST_F(PluginDrift, AnOperationOnSpoiltChannelsIsDoubtedUntilALaterKernelStarts) {
  auto& rank = start([](Script& nccl) {
    auto experts = nccl.init(1);
    auto all_to_all = nccl.enqueue_group(experts, {{.function = "Send", .peer = 1},
                                                   {.function = "Recv", .peer = 1},
                                                   {.function = "Recv", .peer = 2},
                                                   {.function = "Recv", .peer = 3, .first_channel = 4}});
    nccl.complete(all_to_all[2]);
    nccl.complete(all_to_all[3]);  // In the same kernel, so it proves nothing of the other.
    nccl.pause();
    auto wide = nccl.enqueue(experts, {.channels = 4});
    nccl.begin(wide);
  });
  const auto reading = look();
  EXPECT_EQ(reading.progress.memberships.at(0).trust, Trust::Drifted);
  EXPECT_THAT(reading.progress.open, IsEmpty());
  EXPECT_EQ(reading.finished.at(0).end_ns, 0);
  EXPECT_NE(reading.finished.at(1).end_ns, 0);
  EXPECT_FALSE(reading.is_complete);
  rank.resume();
  EXPECT_EQ(trust(), Trust::Timed);
}

TEST_F(PluginDrift, AnEndBeforeItsStartIsNotBelieved) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    auto operation = nccl.enqueue(world);
    const uint64_t t0 = gpu_now();
    nccl.begin(operation, t0);
    nccl.end(operation, t0 - 1);
  });
  const auto reading = look();
  EXPECT_EQ(reading.progress.memberships.at(0).trust, Trust::Drifted);
  EXPECT_EQ(reading.finished.at(0).start_ns, 0);
}

TEST_F(PluginDrift, AStampFromBeforeTheCallEndsAllTrust) {
  version = 4;
  start([](Script& nccl) {
    auto world = nccl.init(1);
    nccl.run(world);
    auto replayed = nccl.enqueue(world);
    nccl.begin(replayed, gpu_now() - kHour);
    nccl.end(replayed);
    nccl.enqueue(world);
  });
  expect_adrift(3);
}

TEST_F(PluginDrift, AThreadThatStallsAfterItsLaunchIsNoDrift) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    nccl.run(world);
    void* group = nccl.begin_group(world);
    std::vector operations{nccl.call(world, group, {})};
    const uint64_t launched = gpu_now();
    os::sleep_for(0.3);
    nccl.launch(world, operations);
    nccl.begin(operations[0], launched);
  });
  EXPECT_EQ(trust(), Trust::Timed);
}

TEST_F(PluginDrift, ReplaysAreTimedUntilOneFollowsAnEagerCall) {
  auto& rank = start([](Script& nccl) {
    auto world = nccl.init(1);
    nccl.run(world);
    auto graph = nccl.enqueue_group(world, {{.is_captured = true}}, false);
    for (int replay = 0; replay < 3; ++replay) {
      nccl.launch(world, graph);
      nccl.complete(graph[0]);
    }
    nccl.run(world);
    nccl.pause();
    nccl.launch(world, graph);
  });
  const auto reading = look();
  EXPECT_EQ(reading.progress.memberships.at(0).collectives, (Counts{5, 5, 5}));
  EXPECT_TRUE(reading.is_complete);
  rank.resume();
  const auto progress = look().progress;
  EXPECT_EQ(progress.memberships[0].trust, Trust::Drifted);
  EXPECT_THAT(progress.open, IsEmpty());
}

TEST_F(PluginDrift, AnEagerCallThatIsPostedDuringACaptureDrifts) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    auto deferred = nccl.enqueue_group(world, {{}}, false);
    nccl.enqueue_group(world, {{.is_captured = true}}, false);
    nccl.launch(world, deferred);
  });
  expect_adrift(1);
}

const std::vector<Work> kTwoRoots{{.function = "Broadcast", .peer = 0}, {.function = "Broadcast", .peer = 2}};

TEST_F(PluginDrift, HiddenBroadcastsFromTwoRootsDrift) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    nccl.enqueue_group(world, kTwoRoots, false);
    nccl.enqueue(world);
  });
  expect_adrift(1);
}

TEST_F(PluginDrift, BroadcastsFromTwoRootsThatNcclShowsDoNot) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    for (auto& operation : nccl.enqueue_group(world, {{}, kTwoRoots[0], kTwoRoots[1]})) nccl.complete(operation);
    nccl.run(world);
  });
  EXPECT_EQ(trust(), Trust::Timed);
}

TEST_F(PluginDrift, AHiddenBroadcastInAGraphDrifts) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    nccl.enqueue_group(world, {{.function = "Broadcast", .is_captured = true}}, false);
    nccl.enqueue(world);
  });
  expect_adrift(1);
}

TEST_F(PluginDrift, AHiddenBroadcastAfterASendToSelfDrifts) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    send_to_self(nccl, world);
    nccl.enqueue_group(world, {kTwoRoots[0]}, false);
    nccl.enqueue(world);
  });
  expect_adrift(1);
}

TEST_F(PluginDrift, NothingStaysOpenIfTheStampsAreSwitchedOffFromOutside) {
  start([](Script& nccl) {
    auto world = nccl.init(1);
    Script::mask = 6;
    nccl.run(world);
  });
  expect_adrift(1);
}

TEST_F(PluginDrift, TheLightModeCannotCountGraphs) {
  for (const int abi : {4, 5}) {
    version = abi;
    auto& rank = start(
        [](Script& nccl) {
          auto world = nccl.init(1);
          for (int i = 0; i < 600; ++i) nccl.run(world);
          nccl.pause();
          auto graph = nccl.enqueue_group(world, {{.is_captured = true}}, false);
          for (int replay = 0; replay < 2 && nccl.version() == 4; ++replay, --world.sequence) nccl.launch(world, graph);
        },
        {"GPUWARD_NCCL_MODE=light"});
    EXPECT_EQ(trust(), Trust::LaunchesOnly);
    rank.resume();
    EXPECT_EQ(trust(), Trust::Lossy);
    rank.kill();
    look();
  }
}

}  // namespace
}  // namespace gpuward
