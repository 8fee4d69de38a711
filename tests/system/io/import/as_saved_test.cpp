// Files as other tools save them are read with no options.

#include <random>

#include "model/json.hpp"
#include "sim/running_agent.hpp"
#include "tests/support/support.hpp"

namespace gpuward {
namespace {

class AsSaved : public testing::Test {
 protected:
  std::string saved(const std::string& text, const std::string& name = "export.csv") const {
    write(directory_.path() + "/" + name, text);
    return directory_.path() + "/" + name;
  }
  static std::string sample(const std::string& name) { return shared_data("jobs/as-saved/" + name); }
  static Json answer(Strings command) {
    command.emplace_back("--json");
    const Ran ran = gpuward(command, {"TZ=UTC"});
    EXPECT_THAT(ran.err, IsEmpty());
    return Json::parse(ran.out);
  }
  static Json card_of(const std::string& path) { return answer({"report", "--from", path}); }
  static Ran bill(const std::string& path) { return gpuward({"fleet", "chargeback", "--from", path}); }

  sim::TemporaryDirectory directory_;
};

TEST_F(AsSaved, PublicTelemetryGivesItsKnownFigures) {
  REQUIRE_DATA();
  const Json rocm = card_of(sample("10-rocm-smi.csv"))["summary"];
  EXPECT_NEAR(rocm["utilization"].get<double>(), 0.02, 1e-6);
  EXPECT_NEAR(rocm["power_w"].get<double>(), 20.358, 1e-3);
  EXPECT_NEAR(rocm["peak_memory_mib"].get<double>(), 488, 0.5);
  EXPECT_NEAR(card_of(sample("14-wandb-export.csv"))["summary"]["utilization"].get<double>(), 0.8107, 5e-5);
}

TEST_F(AsSaved, PublicAccountingGivesItsKnownHours) {
  REQUIRE_DATA();
  for (const auto& [name, hours] : {std::pair("sacct-03-json-22.05.json", 552.90),
                                    {"sacct-05-nibi-P-header-added.txt", 0.6175},
                                    {"sacct-06-fir-mig-banner-header-added.txt", 0.0752}})
    EXPECT_NEAR(answer({"fleet", "chargeback", "--from", sample(name)})["gpu_hours"].get<double>() / hours, 1, 1e-3)
        << name;
  EXPECT_THAT(bill(sample("sacct-04-nibi-P-noheader.txt")).err, HasSubstr("has no header above line 1"));
}

TEST_F(AsSaved, ATableWithAColumnForEachGpuGivesEachItsOwnMean) {
  std::mt19937 random(20);
  for (const std::string_view heading :
       {"run-7 - system/gpu.{}.gpu", "SYSTEM.GPU.{}.GPU", "system/gpu_{}_utilization_percentage", "GPU {} utilization",
        R"("DCGM_FI_DEV_GPU_UTIL{{Hostname=""n1"", gpu=""{}""}}")"}) {
    std::vector<double> sums(2 + random() % 11);
    std::string text = "timestamp";
    for (size_t gpu = 0; gpu < sums.size(); ++gpu) text += "," + fmt::format(fmt::runtime(heading), gpu);
    for (int row = 0; row < 50; ++row) {
      text += fmt::format("\n{}", 1'780'000'000 + 10 * row);
      for (double& sum : sums) {
        const auto percent = static_cast<double>(random() % 101);
        sum += percent;
        text += fmt::format(",{}", percent);
      }
    }
    const Json gpus = card_of(saved(text + "\n"))["gpus"];
    ASSERT_EQ(gpus.size(), sums.size()) << heading;
    for (size_t gpu = 0; gpu < sums.size(); ++gpu)
      EXPECT_NEAR(gpus[gpu]["utilization"].get<double>(), sums[gpu] / 5000, 1e-5) << heading;
  }
}

TEST_F(AsSaved, GrafanaMlflowAndAmdSmiExportsNameTheirQuantityInTheirOwnWays) {
  const std::pair<const char*, const char*> files[] = {
      {"GPU Utilization-data-2026-01-05 10_05_00.csv",
       "\"Time\",\"GPU 0\",\"GPU 1\"\n2026-01-05 10:00:00,90%,10%\n2026-01-05 10:00:30,70%,30%\n"},
      {"metrics.csv",
       "run_id,key,value,step,timestamp\na,system/gpu_0_utilization_percentage,90,0,1780000000000\n"
       "a,system/gpu_1_utilization_percentage,10,0,1780000000000\na,loss,2.5,0,1780000000000\n"
       "a,system/gpu_0_utilization_percentage,70,1,1780000010000\na,system/"
       "gpu_1_utilization_percentage,30,1,1780000010000\n"},
      {"rocm.tsv",
       "device\tTemperature (Sensor edge) (C)\tCurrent Socket Graphics Package Power (W)\tGPU use (%)\tCard "
       "Model\tNode ID\n"
       "card0\t54\t600\t80\t0x74a1\t2\ncard1\t40\t150\t20\t0x74a1\t3\n"},
      {"amd.csv",
       "timestamp,gpu,power_usage,hotspot_temperature,gfx,mem\n1780000000,0,600,70,90,40\n1780000000,1,150,40,10,2\n"
       "1780000001,0,600,70,70,40\n1780000001,1,150,40,30,2\n"}};
  for (const auto& [name, text] : files) {
    const Json gpus = card_of(saved(text, name))["gpus"];
    ASSERT_EQ(gpus.size(), 2) << name;
    EXPECT_NEAR(gpus[0]["utilization"].get<double>(), 0.8, 1e-6) << name;
    EXPECT_NEAR(gpus[1]["utilization"].get<double>(), 0.2, 1e-6) << name;
  }
}

TEST_F(AsSaved, FixedWidthAccountingIsReadUnlessACellThatTheBillNeedsIsCut) {
  const auto table = [&](std::string_view tres) {
    constexpr std::string_view kRow = "{:<12} {:>10} {:>10} {:>10} {:>20} \n";
    const std::string ten(10, '-');
    return saved(fmt::format(kRow, "JobID", "JobName", "Account", "Elapsed", "AllocTRES") +
                 fmt::format(kRow, std::string(12, '-'), ten, ten, ten, ten + ten) +
                 fmt::format(kRow, "7", "my long n+", "physics", "01:30:00", tres) +
                 fmt::format(kRow, "7.batch", "batch", "physics", "01:30:00", tres));
  };
  EXPECT_EQ(answer({"fleet", "chargeback", "--from", table("cpu=1,gres/gpu=4")})["gpu_hours"], 6);
  EXPECT_THAT(bill(table("billing=8,cpu=8,gre+")).err, HasSubstr("sacct has cut \"billing=8,cpu=8,gre+\""));
}

TEST_F(AsSaved, NvidiaSmisTextIsJudgedAsALiveGpuIs) {
  REQUIRE_DATA();
  const auto findings_of = [](const std::string& path) { return gpuward({"logs", "--json", path}).findings(); };
  const Findings braked = findings_of(shared_data("gpu/smi/h100x8-535-power-brake.txt"));
  EXPECT_EQ(braked.size(), 8);
  EXPECT_EQ(std::ranges::count(braked, Rule::PowerBrake, &Finding::rule), 8);
  EXPECT_THAT(findings_of(shared_data("gpu/smi/rtx4080-595-idle-gen1.txt")), IsEmpty());
  std::string text = read(shared_data("gpu/smi/h100-mig-590-load.txt"));
  EXPECT_THAT(findings_of(saved(text)), IsEmpty());
  text.replace(text.find("0\n", text.find("DRAM Uncorrectable")), 1, "3");
  EXPECT_THAT(brief(findings_of(saved(text))), ElementsAre(HasSubstr("critical gpu.ecc")));
}

TEST_F(AsSaved, APeriodMayBeAQuarter) {
  const std::string path =
      saved("JobID|Account|Start|End|AllocTRES\n1|a|2025-09-30T22:00:00|2026-01-01T03:00:00|gres/gpu=1\n");
  for (const auto& [period, hours] : {std::pair("2025-Q3", 2), {"2025-q4", 92 * 24}, {"2026-Q1", 3}})
    EXPECT_EQ(answer({"fleet", "chargeback", "--from", path, "--period", period})["gpu_hours"], hours) << period;
  for (const char* period : {"2025-Q0", "2025-Q5", "2025-Q"})
    EXPECT_THAT(gpuward({"fleet", "chargeback", "--from", path, "--period", period}).err, HasSubstr("is not a period"));
}

TEST_F(AsSaved, ALongReadShowsItsProgressOnlyOnATerminal) {
  const std::string command =
      fmt::format(R"((echo timestamp,gpu,utilization; sleep 3; echo 1780000000,0,50) | {} report --from /dev/stdin)",
                  sim::product_path("gpuward"));
  EXPECT_THAT(run({"/usr/bin/script", "-qc", command, "/dev/null"}, {"TERM=xterm"}).out,
              testing::ContainsRegex("working for [0-9]+ s.*busy 50%"));
  EXPECT_THAT(run({"/bin/sh", "-c", command}).err, IsEmpty());
}

}  // namespace
}  // namespace gpuward
