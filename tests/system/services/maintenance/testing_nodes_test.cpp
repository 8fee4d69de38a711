#include "tests/support/hub.hpp"
#include "tests/support/tested_fleet.hpp"

namespace gpuward {
namespace {

// A stand-in for perftest's client gives the lower of the speeds in the files NODE-DEVICE, or 390. The rig has the real
// one.
class TestingNodes : public testing::Test {
 protected:
  void SetUp() override {
    for (int number = 1; number <= 6; ++number) {
      for (const std::string tool : {"ib_write_bw", "ib_write_lat"}) {
        write_script(fmt::format("{}/usr/bin/{}", nodes_.machine(number).path(), tool),
                     fmt::format("cd {}\nfor peer; do :; done\ncase $peer in gpu*) ;; *) exit 0 ;; esac\n"
                                 "speed=$( (echo 390; cat gpu{}-$2 $peer-$2 2>/dev/null) | sort -n | head -n 1)\n"
                                 "echo \" #bytes #iterations\n 1048576 1000 0.00 $speed 2.1\"",
                                 speeds_.path(), number));
      }
    }
  }

  Strings reasons() const {
    Strings all;
    for (int number = 1; number <= 6; ++number) all.push_back(nodes_.slurm.reason(fmt::format("gpu{}", number)));
    return all;
  }
  static std::string note_of(const Ran& ran, const std::string& node) {
    return where(Json::parse(ran.out)["rows"], "/node", node).at(0)["note"];
  }

  static constexpr const char* kFailed = "gpuward fleet: failed its tests";
  const TestHub hub_;
  TestedFleet nodes_{6, 2, fmt::format("hub.url = '{}'\nremediation.breaker_min_nodes = 3", hub_.url())};
  sim::TemporaryDirectory speeds_;
};

TEST_F(TestingNodes, ASlowNodeAndASlowNicAreToldFromTheirPartnersAndStayDrained) {
  write(nodes_.machine(2).path() + "/nccl/speed", "301");
  write(speeds_.path() + "/gpu5-mlx5_1", "190\n");
  EXPECT_THAT(nodes_.fleet({"test", "all", "--dry-run"}).out, HasSubstr("would be tested"));
  EXPECT_THAT(nodes_.slurm.calls(), Not(HasSubstr("update")));

  const Ran ran = nodes_.fleet({"test", "all"});
  EXPECT_EQ(ran.code, 2) << ran.err;
  EXPECT_THAT(TestedFleet::results_in(ran.out),
              ElementsAre("gpu1 passed", "gpu2 failed", "gpu3 passed", "gpu4 passed", "gpu5 failed", "gpu6 passed"))
      << ran.out;
  EXPECT_THAT(note_of(ran, "gpu2"), HasSubstr("all_reduce: 301 GB/s, where the fleet has 477"));
  EXPECT_THAT(note_of(ran, "gpu5"), HasSubstr("mlx5_1/1 or its cable: RDMA writes: 190 Gb/s, where the fleet has 390"));
  EXPECT_THAT(reasons(), ElementsAre("", kFailed, "", "", kFailed, ""));
  EXPECT_EQ(hub_.get("fleet/test")["matrix"], Json::parse(ran.out)["matrix"]);
  EXPECT_NEAR(hub_.get("fleet/test")["matrix"][0]["mlx5_1/1"], 190.0 / 390, 1e-3);

  // The same standard keeps it out of service until it is repaired.
  const Ran refused = nodes_.fleet({"release", "gpu2", "--verify"});
  EXPECT_THAT(refused.out, HasSubstr("301 GB/s, where the fleet has"));
  EXPECT_EQ(reasons()[1], kFailed);
  write(nodes_.machine(2).path() + "/nccl/speed", "471");
  EXPECT_EQ(nodes_.fleet({"release", "gpu2", "--verify"}).code, 0);
  EXPECT_EQ(reasons()[1], "");
}

TEST_F(TestingNodes, OneNodeGetsPartnersAndSomeoneElsesDrainIsKept) {
  nodes_.fleet({"hold", "gpu1", "--reason", "new cable"});
  write(speeds_.path() + "/gpu1-mlx5_0", "0\n");
  const Ran ran = nodes_.fleet({"test", "gpu1"});
  EXPECT_THAT(TestedFleet::results_in(ran.out),
              ElementsAre("gpu1 failed", "gpu2 partner", "gpu3 partner", "gpu4 partner"))
      << ran.err;
  EXPECT_THAT(note_of(ran, "gpu1"), HasSubstr("mlx5_0/1 or its cable: transfers fail"));
  EXPECT_THAT(reasons(), ElementsAre("gpuward fleet: held, new cable", "", "", "", "", ""));
}

TEST_F(TestingNodes, AFaultThatAppearsOnlyUnderLoadFailsTheBurnIn) {
  const std::string path = nodes_.machine(3).path();
  write(path + "/nccl/hook", fmt::format("[ $(wc -l <runs) != 3 ] || '{}' inject {} xid gpu=1 code=48",
                                         os::helper_path("gpuward-sim"), path));
  const Ran ran = nodes_.fleet({"test", "gpu[1-4]", "--duration", "3s"});
  EXPECT_THAT(TestedFleet::results_in(ran.out), ElementsAre("gpu1 passed", "gpu2 passed", "gpu3 failed", "gpu4 passed"))
      << ran.out << ran.err;
  EXPECT_THAT(note_of(ran, "gpu3"), HasSubstr("Xid 48"));
}

TEST_F(TestingNodes, ATestThatWasKilledIsResumedOrAborted) {
  const std::string nccl = nodes_.machine(4).path() + "/nccl";
  const auto kill_during_a_check = [&] {
    write(nccl + "/hook", "touch waiting\nwhile [ -e hook ]; do sleep 0.05; done\nrm waiting");
    auto child = must(os::Child::start({nodes_.command_host().command({"test", "gpu[1-4]"})}, {}));
    ASSERT_TRUE(eventually([&] { return os::exists(nccl + "/waiting"); }));
    child.signal(SIGKILL);
    child.wait(os::Deadline::in(30));
    ASSERT_EQ(unlink((nccl + "/hook").c_str()), 0);
    EXPECT_EQ(std::ranges::count(reasons(), "gpuward fleet: testing"), 4) << reasons()[0];
  };
  kill_during_a_check();
  EXPECT_THAT(nodes_.fleet({"test", "gpu5"}).err, HasSubstr("--resume or --abort"));
  const Ran resumed = nodes_.fleet({"test", "--resume"});
  EXPECT_EQ(resumed.code, 0) << resumed.out << resumed.err;
  EXPECT_THAT(reasons(), testing::Each(""));

  unlink((nccl + "/waiting").c_str());
  kill_during_a_check();
  EXPECT_THAT(TestedFleet::results_in(nodes_.fleet({"test", "--abort"}).out),
              testing::Each(testing::EndsWith("incomplete")));
  EXPECT_THAT(reasons(), testing::Each(""));
}

}  // namespace
}  // namespace gpuward
