// A check that did not run has not passed, and text that was not understood has no verdict.

#include "apps/config/config.hpp"
#include "model/json.hpp"
#include "services/maintenance/orders.hpp"
#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

class NotRun : public testing::Test, protected Simulated {};

TEST_F(NotRun, IsCountedApartByCheck) {
  const Ran text = gpuward({"check", "--root", path(), "--profile", "deep"});
  EXPECT_EQ(text.code, 0);
  EXPECT_THAT(text.out, testing::ContainsRegex("not run +dcgm +DCGM is not installed"));
  EXPECT_THAT(text.out, HasSubstr("\n8 passed, 3 not run (dcgm, probe, optics).\n"));
  const Json json = Json::parse(check({"--profile", "deep"}).out);
  EXPECT_EQ(json["counts"], (Json{{"passed", 8}, {"warned", 0}, {"failed", 0}, {"unknown", 0}, {"not_run", 3}}));
  for (const auto& each : json["checks"]) EXPECT_EQ(each["verdict"], each["ran"] == true ? "ok" : "unknown");
}

TEST_F(NotRun, IsUnknownWhenAskedForByName) {
  EXPECT_EQ(check({"dcgm"}).code, 3);
  EXPECT_THAT(verdicts({"gpu", "probe"}), ElementsAre("unknown check.unknown probe"));
}

TEST_F(NotRun, IsReportedByAHookThatSkipsItForAFault) {
  install_dcgmi("exit 1");
  inject("xid gpu=3 code=48");
  const Json json = Json::parse(hook("epilog", job_environment(1, "0"), {"--json"}).out);
  EXPECT_EQ(json["checks"].back()["name"], "dcgm");
  EXPECT_EQ(json["checks"].back()["ran"], false);
}

TEST_F(NotRun, IsCountedApartWhenANodeIsVerified) {
  inject("heat gpu=0 celsius=86");
  const maintenance::Answer answer =
      maintenance::carry_out({"verify"}, must(load_config(node.root(), "")), node.root());
  EXPECT_EQ(answer.summary, "7 passed, 1 warned (gpu), 3 not run (dcgm, probe, optics)");
  EXPECT_THAT(answer.gaps, IsEmpty());
}

class UnrecognisedLog : public testing::Test {
 protected:
  Ran explain(const std::string& text) {
    write(path, text);
    return gpuward({"logs", path});
  }
  static std::string repeated(const std::string& line, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += line + "\n";
    return text;
  }

  const sim::TemporaryDirectory directory;
  const std::string path = directory.path() + "/some.log";
  const std::string nccl_info = "gpu1:4711:4711 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM";
};

TEST_F(UnrecognisedLog, IsUnknown) {
  const std::string many = repeated(nccl_info, 9000);
  for (const std::string& text : Strings{
           "It was the best of times,\nit was the worst of times.\n", many + "Something went wrong\n" + many,
           nccl_info + "\ngpu1:4711:4711 [0] init.cc:1 NCCL WARN Something new\n", "[2025-02-23 16:24:18] step 1\n",
           "[12.5] step 1\n", "[Fri Jan  3 10:00:00 UTC 2025] starting\n", "2025-02-23 16:24:18,123 INFO loss 0.3\n",
           "{\"step\": 1}\n", "1,2,3\n4,5,6\n", "-- No entries --\n", "Feb 14 05:03:41 gpu1 python[7]: KeyError: 'x'\n",
           repeated("some prose", 10) + "NVRM: Xid (PCI:0000:19:00): 106, test\n"}) {
    const Ran ran = explain(text);
    EXPECT_EQ(ran.code, 3) << printable(text, 100);
    EXPECT_THAT(ran.out, testing::AllOf(testing::StartsWith("UNKNOWN"), HasSubstr(path)));
  }
}

TEST_F(UnrecognisedLog, AJobsFailureIsCriticalWhereverItIs) {
  const std::string many = repeated(nccl_info, 9000);
  for (const std::string& text :
       Strings{"RuntimeError: CUDA error: uncorrectable ECC error encountered\n",
               repeated(nccl_info, 3) + "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\n",
               many + "Segmentation fault\n" + many, many + "Killed",
               nccl_info + "\ngpu1:4711:4711 [0] init.cc:1 NCCL WARN Cuda failure 'uncorrectable NVLink error'\n",
               "[ 1843.308145] eth0: link up\nRuntimeError: CUDA error: unspecified launch failure\n"}) {
    const Ran ran = explain(text);
    EXPECT_EQ(ran.code, 2) << printable(text, 100);
    EXPECT_THAT(ran.out, HasSubstr("job.failed"));
  }
}

TEST_F(UnrecognisedLog, ACleanLogInAnyUsualFormatIsOk) {
  for (const std::string prefix :
       {"[    0.308145] ", "[181843.308145] ", "[ 1843.308145] [ T1946] ", "[  +0.000316] ", "[Feb23 16:24] ",
        "[Sun Feb 23 16:24:18 2025] ", "[So Mär 23 16:24:18 2025] ", "2024-11-15T12:02:03,470068+00:00 ",
        "kern  :info  : [ 1843.308145] ", "<6>[ 1843.308145] ", "Feb 14 05:03:41 gpu1 kernel: ",
        "2025-02-14T05:03:41+0000 gpu1 kernel: ", "gpu1: kern: info: [2026-04-22T21:30:51.870495804Z]: ",
        "6,5001,900100200,-;", "gpu1: [ 1843.308145] ", "[Dec 18 2024 19:09:50] [INFO] [tid 1579] "}) {
    EXPECT_EQ(explain(prefix + "docker0: port 1 entered forwarding state\n").code, 0) << prefix;
  }
  const std::string others = repeated("Feb 14 05:03:41 gpu1 sshd[7]: Connection closed", 9000);
  for (const std::string& text : Strings{"Linux version 6.8.0\nCommand line: ro\nKERNEL supported cpus:\n",
                                         "mlx5_core 0000:41:00.0: firmware version: 28.41.1000\n",
                                         R"({"_TRANSPORT":"kernel","MESSAGE":"eth0: link up"})",
                                         others + "Feb 14 05:03:42 gpu1 kernel: eth0: link up\n" + others,
                                         "NCCL version 2.27.5+cuda12.9\n" + repeated(nccl_info, 9000)}) {
    EXPECT_EQ(explain(text).code, 0) << printable(text, 100);
  }
}

TEST_F(UnrecognisedLog, PreventsAnOkVerdictEvenBesideACleanLog) {
  write(directory.path() + "/kernel.log", "[ 1843.308145] eth0: link up\n");
  write(path, "Something went wrong\n");
  const Ran ran = gpuward({"logs", "--json", directory.path() + "/kernel.log", path, path});
  EXPECT_EQ(ran.code, 3);
  EXPECT_THAT(ran.findings().at(0).summary, HasSubstr("1 other file"));
}

TEST_F(UnrecognisedLog, NoRecordedJobOutputIsOk) {
  REQUIRE_DATA();
  for (const auto& file : must(os::list_directory(shared_data("failures/public"))))
    EXPECT_NE(gpuward({"logs", shared_data("failures/public/" + file)}).code, 0) << file;
}

TEST_F(UnrecognisedLog, AWholeSecondSinceBootIsShown) {
  EXPECT_THAT(explain("[100.000000] NVRM: Xid (PCI:0000:19:00): 13, text\n").out, HasSubstr("100 s after boot"));
}

}  // namespace
}  // namespace gpuward
