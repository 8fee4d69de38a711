// What was recorded on a real H100; tests/fixtures/h100/README.md describes each file.

#include "model/json.hpp"
#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

std::string from_h100(const std::string& name) { return source("tests/fixtures/h100/" + name); }

TEST(H100, EveryFailedJobAndDumpNamesRank1) {
  for (const auto& [file, kind] : std::map<std::string, Json>{{"assert.out", "cuda-error"},
                                                              {"kill.out", "killed"},
                                                              {"oom.out", "gpu-oom"},
                                                              {"timeout.out", "timeout"},
                                                              {"dumps", nullptr},
                                                              {"ras-2.28.9.txt", nullptr},
                                                              {"ras-2.30.7.json", nullptr}}) {
    Json why = parse_json(gpuward({"why", "--json", "--from", from_h100(file)}).out);
    ASSERT_EQ(why["culprits"].size(), 1) << file;
    EXPECT_EQ(why["culprits"][0]["rank"], 1) << file;
    EXPECT_EQ(why["failure"]["class"], kind) << file;
    EXPECT_THAT(why.dump(), Not(HasSubstr("localhost"))) << file;
  }
}

TEST(H100, TheRooflineCountsTheWorkAtTheCappedClock) {
  const Json card = parse_json(gpuward({"report", "--json", "--from", from_h100("matmul.csv")}).out);
  EXPECT_NEAR(card["roofline"]["point"]["tflops"].get<double>(), 677, 20);
}

TEST(H100, ADeviceSideAssertIsOnlyAWarning) {
  EXPECT_THAT(brief(gpuward({"logs", "--json", from_h100("kernel.log")}).findings()),
              ElementsAre(testing::StartsWith("warn gpu.xid")));
}

TEST(H100, TheSimulatorHasItsFixedReadings) {
  Simulated machine;
  const sim::RunningAgent agent(machine.path());
  const std::string scrape = agent.scrape();
  const Json real = parse_json(read(from_h100("nvml.json")))["gpus"][0]["values"];
  for (const char* name :
       {"memory_total_bytes", "memory_reserved_bytes", "power_limit_default_watts", "sm_clock_max_hertz",
        "memory_clock_hertz", "slowdown_margin_celsius", "shutdown_margin_celsius", "pcie_generation_max"}) {
    const std::string metric = fmt::format("gpuward_gpu_{}", name);
    EXPECT_EQ(series_value(scrape, metric, {"gpu=\"0\""}), real.at(metric).get<double>()) << metric;
  }
}

TEST(H100, AProgramsXidOnASharedGpuIsOnlyItsOwnJobs) {
  Simulated machine;
  for (const int job : {1, 2}) {
    machine.hook("prolog", job_environment(job, "0"));
    machine.node.start_process(0, 4000 + job, "python3", job_cgroup(fmt::format("job_{}", job)), 500);
  }
  const sim::RunningAgent agent(machine.path());
  ASSERT_TRUE(eventually([&] { return series_value(agent.scrape(), "gpuward_gpu_processes", {"gpu=\"0\""}) == 2; }));
  machine.node.end_processes(0);
  const auto jobs_of_xid = [&](int code) {
    machine.node.log(fmt::format("NVRM: Xid (PCI:{}): {}, pid=4002, name=python3, channel 0x0000000d",
                                 machine.node.address(0), code));
    EXPECT_TRUE(eventually([&] { return contains(agent.log(), fmt::format("Xid {}", code)); }));
    Strings jobs;
    for (const auto& found : machine.check({"kernel"}).findings()) {
      for (const auto& job : found.get(evidence::kXidCode) == code ? found.jobs : std::vector<JobId>{})
        jobs.push_back(job.id);
    }
    return jobs;
  };
  EXPECT_THAT(jobs_of_xid(43), ElementsAre("2"));
  EXPECT_THAT(jobs_of_xid(48), UnorderedElementsAre("1", "2"));
}

}  // namespace
}  // namespace gpuward
