#include "analysis/fleet_test/isolation.hpp"

#include <set>

#include "sim/fleet_trial.hpp"
#include "tests/support/support.hpp"

namespace gpuward::fleet {
namespace {

TEST(Isolation, FindsTheBadPartsOfAThousandModelledFleetsAndAccusesNoGoodNode) {
  sim::FleetTrial all;
  for (uint64_t seed = 1; seed <= 1000; ++seed) all.add(sim::run_fleet_trial(seed));
  EXPECT_GT(all.bad_parts, 10'000);
  EXPECT_GE(100 * all.found, 99 * all.bad_parts) << all.found << " of " << all.bad_parts;
  EXPECT_LT(1000 * all.accused, all.good_nodes) << all.accused << " of " << all.good_nodes;
}

TEST(Isolation, TwoNodesThatFailTogetherAreNotBlamed) {
  Network network{.rails = {"mlx5_0/1"}, .hosts = {2, {.ports = {{"ConnectX-7", ""}}}}};
  for (int round = 1; round <= kMaxRounds; ++round) network.results.push_back({round, 0, 1, 0, 0.0, 0.0});
  EXPECT_THAT(isolate(network, {}),
              testing::AllOf(testing::SizeIs(2),
                             testing::Each(testing::Field(&PortVerdict::kind, PortVerdict::Kind::Undecided))));
}

TEST(Isolation, ARoundUsesEachHostOnceAndPairsOnlyLikeHardwareAcrossSwitches) {
  Network network{.rails = {"mlx5_0/1"}};
  for (int host = 0; host < 33; ++host)
    network.hosts.push_back({host % 2, {{"ConnectX-7", fmt::format("leaf{}", host / 8)}}});
  std::set<size_t> used;
  for (const auto& [a, b, rails] : plan_round(network, {})) {
    EXPECT_TRUE(used.insert(a).second && used.insert(b).second);
    EXPECT_EQ(network.hosts[a].group, network.hosts[b].group);
    EXPECT_NE(network.hosts[a].ports[0].switch_name, network.hosts[b].ports[0].switch_name);
  }
  EXPECT_EQ(used.size(), 32);
}

TEST(UsualSpeeds, ASlowBatchIsNotItsOwnStandardAndOtherHardwareIsNotCompared) {
  SpeedHistory history;
  for (int node = 0; node < 8; ++node)
    remember(history, std::to_string(node), {"all_reduce", "H100", "", 475.0 + node});
  const Measurements batch(20, {"all_reduce", "H100", "", 301});
  const UsualSpeeds usual =
      must(UsualSpeeds::decode(UsualSpeeds(must(decode_speeds(encode_speeds(history))), batch).encode()));
  EXPECT_TRUE(usual.is_short(batch[0]));
  EXPECT_FALSE(usual.is_short({"all_reduce", "H100", "", 450}));
  EXPECT_FALSE(usual.ratio_of({"all_reduce", "A100", "", 230}));
}

}  // namespace
}  // namespace gpuward::fleet
