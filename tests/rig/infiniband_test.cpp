#include <re2/re2.h>

#include "base/os/paths.hpp"
#include "base/os/periodic.hpp"
#include "sim/subnet.hpp"
#include "sim/training.hpp"
#include "tests/support/hub.hpp"
#include "tests/support/receiver.hpp"
#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

// A fat tree of 256 nodes with four rails in ibsim, under the real opensm. Leaves have uplinks on the ports 33 to 48.
class InfiniBand : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(sim::Subnet::is_installed(), "ibsim-utils, opensm and infiniband-diags"); }

  void start(const sim::FatTree& tree = {}) {
    subnet_.emplace(tree);
    write(subnet_->path() + std::string(os::paths::kConfig), sim::Subnet::kSettings);
  }
  Ran scan(const Strings& arguments = {"--json"}) const {
    Strings argv = subnet_->launcher();
    argv.insert(argv.end(), {sim::product_path("gpuward"), "--root", subnet_->path(), "fabric", "scan"});
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return run(argv);
  }
  // "fabric.link_down leaf03 port 35 (to spine02 port 4)"
  static Strings places_in(const Ran& ran) {
    Strings all;
    for (const Finding& found : ran.findings()) {
      const std::string text = headline(found);
      all.push_back(fmt::format("{} {}", info(found.rule).id, trim(found.node + " " + text.substr(0, text.find(':')))));
    }
    return all;
  }
  void set_errors(const std::string& device, int port, const char* counter, int value) {
    subnet_->command(fmt::format("PerformanceSet \"{}\"[{}] PortCounters.{}={}", device, port, counter, value));
  }
  std::string save(const std::string& name, const Strings& argv) const {
    write(subnet_->path() + "/" + name, subnet_->run(argv));
    return subnet_->path() + "/" + name;
  }
  // The switch ports whose lines in the output of `iblinkinfo -l` match, as "leaf03 port 35".
  Strings ports_listed_as(const std::string& pattern) const {
    const RE2 row(R"re(^\S+ "\s*((?:leaf|spine)\d+)"\s+\d+\s+(\d+)\[.*)re" + pattern);
    const std::string listing = subnet_->run({"iblinkinfo", "-l"});
    Strings ports;
    std::string name, port;
    for (const auto line : lines(listing)) {
      if (RE2::PartialMatch(line, row, &name, &port)) ports.push_back(fmt::format("{} port {}", name, port));
    }
    return ports;
  }

  std::optional<sim::Subnet> subnet_;
};

TEST_F(InfiniBand, PlantedFaultsAreNamedBySwitchAndPortAsTheUsualToolsShowThem) {
  start({.settings = {{"leaf05 40", "s=4 e=4 w=1"}, {"leaf09 7", "s=4 e=2"}}});
  const Strings degraded{"fabric.link_degraded leaf05 port 40 (to spine07 port 6)",
                         "fabric.link_degraded gpu71 mlx5_1/1 (to leaf09 port 7)"};
  const Ran first = scan();
  EXPECT_THAT(places_in(first), testing::UnorderedElementsAreArray(degraded)) << first.out << first.err;
  const Json report = Json::parse(first.out);
  EXPECT_EQ(Json({report["switches"], report["nics"], report["links"], first.code}), (Json{48, 1024, 1536, 1}));
  EXPECT_THAT(ports_listed_as(" 1X "), UnorderedElementsAre("leaf05 port 40", "spine07 port 6"));
  EXPECT_THAT(ports_listed_as(" 25.78125 Gbps"), ElementsAre("leaf09 port 7"));
  const Strings before{save("discovered", {"ibnetdiscover"}), save("errors", {"ibqueryerrors"})};

  set_errors("spine03", 11, "SymbolErrorCounter", 900);
  subnet_->command(R"(Unlink "leaf03"[35])");
  for (const char* line : {R"(Unlink "leaf12"[4])", R"(Unlink "leaf13"[4])", R"(Link "leaf12"[4] "gpu100 mlx5_1"[1])",
                           R"(Link "leaf13"[4] "gpu100 mlx5_0"[1])"})
    subnet_->command(line);
  ASSERT_TRUE(eventually([&] { return ports_listed_as("(?:Initialize|Armed)").empty(); }));
  Strings expected = degraded;
  expected.insert(
      expected.end(),
      {"fabric.cable_errors spine03 port 11 (to leaf10 port 36)", "fabric.link_down leaf03 port 35 (to spine02 port 4)",
       "fabric.wrong_rail gpu100 mlx5_0/1 (to leaf13 port 4)", "fabric.wrong_rail gpu100 mlx5_1/1 (to leaf12 port 4)"});
  const Ran second = scan();
  EXPECT_THAT(places_in(second), testing::UnorderedElementsAreArray(expected)) << second.out;
  EXPECT_THAT(second.out, HasSubstr("symbol_error rose by 900"));
  EXPECT_THAT(ports_listed_as("Down/"), UnorderedElementsAre("leaf03 port 35", "spine02 port 4"));
  EXPECT_THAT(ports_listed_as(R"("gpu100 mlx5_0")"), ElementsAre("leaf13 port 4"));
  // The count is still there, so the scan has reset nothing.
  const std::string errors = subnet_->run({"ibqueryerrors"});
  EXPECT_TRUE(RE2::PartialMatch(errors, R"("spine03"\n(?:.*ALL.*\n)?.*port 11: \[SymbolErrorCounter == 900\])"))
      << errors;

  // The tools' own output, saved before and after, tells the same.
  for (const Strings& tool : {Strings{"ibnetdiscover"}, {"iblinkinfo"}, {"iblinkinfo", "-l"}}) {
    EXPECT_THAT(places_in(scan({"--json", save("links", tool)})),
                testing::IsSupersetOf({degraded[0], degraded[1], expected[4], expected[5]}))
        << join(tool, " ");
  }
  EXPECT_THAT(places_in(scan({"--json", before[0], before[1], save("links", {"ibnetdiscover"}),
                              save("later", {"ibqueryerrors"})})),
              testing::UnorderedElementsAreArray(expected));

  subnet_->stop_manager(sim::Subnet::kManagerHost);
  ASSERT_TRUE(eventually([&] { return !contains(subnet_->run({"sminfo"}), "SMINFO_MASTER"); }));
  const Ran unmanaged = scan({});
  EXPECT_EQ(unmanaged.code, 2);
  EXPECT_TRUE(RE2::PartialMatch(unmanaged.out,
                                R"(no\s+subnet\s+manager;\s+it\s+was\s+on\s+gpu2\s+mlx5_0/1\s+\(leaf00\s+port\s+2\))"))
      << unmanaged.out;
  EXPECT_THAT(places_in(scan({"--json", "--accept"})), Not(testing::Contains(expected[3])));
}

TEST_F(InfiniBand, ASwitchThatDoesNotAnswerIsOneFindingAndHidesNothingElse) {
  start();
  const Ran healthy = scan({"--ports"});
  EXPECT_EQ(healthy.code, 0) << healthy.out << healthy.err;
  EXPECT_TRUE(RE2::PartialMatch(healthy.out, R"(gpu256 +mlx5_3/1 +0x\w+ +leaf31 +32 +4x HDR)")) << healthy.out;
  subnet_->command(R"(Error "spine04" 100)");
  set_errors("leaf30", 2, "PortRcvErrors", 5000);
  EXPECT_THAT(places_in(scan()), testing::IsSupersetOf({"fabric.switch_lost spine04",
                                                        "fabric.cable_errors gpu226 mlx5_2/1 (to leaf30 port 2)"}));
}

TEST_F(InfiniBand, ASlowJobIsTracedToTheSpineLinkOnItsRouteAndNoNodeIsDrained) {
  start();
  const std::string waits = "why.stall_s = 5\nwhy.slow_s = 6\nfabric.survey_s = 0.3\nremediation.settle_s = 0\n";
  TestHub hub(waits + sim::Subnet::kSettings + "fabric.scan_s = 1");
  hub.stop();
  hub.start(subnet_->launcher());
  Simulated machines[2]{Simulated({.gpus = 2, .nics = 2}), Simulated({.gpus = 2, .nics = 2})};
  std::optional<sim::RunningAgent> agents[2];
  for (size_t i = 0; i < 2; ++i) {
    machines[i].configure(hub.agent_settings(i == 0 ? "gpu1" : "gpu33") + "\n" + waits);
    agents[i].emplace(machines[i].path());
    machines[i].hook("prolog", job_environment(7, "0,1", {"SLURM_JOB_NUM_NODES=2"}));
  }
  const std::string listing = subnet_->run({"ibnetdiscover", "-p"});
  std::string lids[2];
  ASSERT_TRUE(RE2::PartialMatch(listing, R"(CA +(\d+) .*\( 'gpu1 mlx5_1')", &lids[0]) &&
              RE2::PartialMatch(listing, R"(CA +(\d+) .*\( 'gpu33 mlx5_1')", &lids[1]));
  const std::string route = subnet_->run({"ibtracert", lids[0], lids[1]});
  std::string spine;
  int port = 0;
  ASSERT_TRUE(RE2::PartialMatch(route, R"re(\[(\d+)\] lid \S+ "(spine\d+)")re", &port, &spine)) << route;

  sim::Training training({.job = "7", .roots = {machines[0].path(), machines[1].path()}, .tensor = 2, .step_s = 0.1});
  ASSERT_TRUE(eventually([&] {
    return hub.call("jobs/7/why").status == 200 && contains(hub.call("jobs/7/why").body, "slows down the others.");
  }));
  os::sleep_for(4);  // Wait until the job's usual transfer time is known.
  training.inject(3, "slow-link 40");
  // The second link has more errors, but the job's routes do not cross it.
  const os::Periodic rising([&, errors = 0]() mutable {
    errors += 200;
    set_errors(spine, port, "SymbolErrorCounter", errors);
    set_errors(spine, 20, "SymbolErrorCounter", 2 * errors);
    return 1.0;
  });
  Json diagnosis;
  const std::string link = fmt::format("{} port {}", spine, port);
  EXPECT_TRUE(eventually([&] {
    diagnosis = hub.get("jobs/7/why");
    return column(diagnosis["culprits"], "/switch_port") == Json::array({link});
  })) << diagnosis["summary"]
      << diagnosis["culprits"] << hub.log();
  EXPECT_THAT(diagnosis["summary"], AllOf(HasSubstr(link + " (to leaf01 port"), Not(HasSubstr("other fault"))));
  EXPECT_EQ(hub.get("fabric/map")["faults"].size(), 2);
  EXPECT_EQ(places_in(hub.command({"--json", "fabric", "scan", "--fleet"})).size(), 2);
  for (const auto& machine : machines) EXPECT_FALSE(has(machine.actions(), "would-drain"));

  machines[1].inject("counter device=mlx5_1 name=symbol_error by=900");
  EXPECT_TRUE(eventually([&] { return contains(hub.get("findings?node=gpu33").dump(), "leaf05 port 1"); }))
      << hub.get("findings?node=gpu33");
}

}  // namespace
}  // namespace gpuward
