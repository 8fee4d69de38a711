// The NCCL half of `./dev gpu-check`, from its bundle, on simulated NCCL and CUDA.

#include <filesystem>

#include "base/os/text_source.hpp"
#include "tests/support/support.hpp"

namespace gpuward {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;

class NcclCheck : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(run({source("tools/bundle-gpu-check.sh"), os::install_prefix(), bundle}).code, 0);
    fs::create_directories(libraries);
    for (const char* name : {"/libcuda.so.1", "/libnccl.so.2"})
      fs::create_symlink(sim::product_path("libsimulated-nccl.so"), libraries + name);
  }

  // `wrapper` is a command that runs its arguments.
  Ran check(const Strings& only, Strings environment = {}, const Strings& options = {},
            const Strings& wrapper = {}) const {
    Strings argv = wrapper;
    argv.insert(argv.end(), {bundle + "/bin/gpuward-nccl-check", results});
    argv.insert(argv.end(), options.begin(), options.end());
    for (const auto& pattern : only) argv.insert(argv.end(), {"--only", pattern});
    environment.push_back("LD_LIBRARY_PATH=" + libraries);
    return run(argv, environment, 280);
  }

  sim::TemporaryDirectory scratch;
  const std::string bundle = scratch.path() + "/bundle";
  const std::string libraries = scratch.path() + "/site/nvidia/nccl/lib";
  const std::string results = scratch.path() + "/results";
};

TEST_F(NcclCheck, HealthyJobsPassAndLeaveTheirCallbacks) {
  const Ran ran = check({"no-plugin", "loads", "one-rank", "collectives", "send-receive", "sub-groups", "re-create",
                         "fork", "durations"});
  EXPECT_EQ(ran.code, 0) << ran.out << ran.err;
  EXPECT_THAT(ran.out, HasSubstr("9 passed and 0 failed"));
  EXPECT_THAT(ran.out, ContainsRegex("sub-groups +5 communicators with equal ids and numbers; 36 operations"));
  EXPECT_EQ(read(results + "/nccl/summary.txt"), ran.out);
  EXPECT_THAT(read(results + "/nccl/collectives/rank3.callbacks"),
              HasSubstr("start Coll function=AllGather sequence=2 count=262144 datatype=ncclInt8"));
}

TEST_F(NcclCheck, TheSimulatorMakesTheCallsThatRealNcclMadeOnAnH100) {
  // The calling thread's events, without what depends on the hardware or the run.
  const auto calls_in = [](const std::string& path) {
    Strings calls;
    const std::string text = must(os::read_text(path, 1 << 20));
    for (const auto line : lines(text)) {
      const auto fields = words(line);
      if (fields[1] != "0") continue;
      std::string& call = calls.emplace_back();
      for (const auto field : std::span(fields).subspan(2)) {
        const std::string key(field.substr(0, field.find('=')));
        if (key == field || has(Strings{"function", "sequence", "count", "datatype", "peer", "number"}, key))
          call.append(field).append(" ");
      }
    }
    return calls;
  };
  ASSERT_EQ(check({"collectives", "send-receive"}).code, 0);
  for (const std::string scenario : {"collectives", "send-receive"}) {
    EXPECT_EQ(calls_in(fmt::format("{}/nccl/{}/rank0.callbacks", results, scenario)),
              calls_in(source("tests/fixtures/h100/" + scenario + ".callbacks.gz")));
  }
}

TEST_F(NcclCheck, EachHangIsBlamedOnTheRankThatCausedIt) {
  const Ran ran = check({"sleeps", "spins", "other-*", "killed", "stopped", "stalls-*", "never-calls"});
  EXPECT_THAT(ran.out, HasSubstr("8 passed and 0 failed")) << ran.err;
}

TEST_F(NcclCheck, TheSlowRankIsNamed) {
  EXPECT_THAT(check({"slow"}).out, ContainsRegex("pass +slow .* longer for rank 1\n"));
}

TEST_F(NcclCheck, ReportsWhetherTimestampsDrift) {
  const Ran ran = check({"drift-*"});
  EXPECT_THAT(ran.out, HasSubstr("5 passed and 0 failed")) << ran.err;
  EXPECT_THAT(ran.out, ContainsRegex("pass +drift-after-all-to-all +DRIFTS: 2 of 4"));
  EXPECT_THAT(ran.out, ContainsRegex("pass +drift-after-two-roots +no drift"));
}

TEST_F(NcclCheck, ABroadcastDoesNotHideAHangInNccl231) {
  const Ran ran = check({"drift-after-broadcast"}, {"GPUWARD_SIM_NCCL=2.31.2"}, {"--mode", "metrics"});
  EXPECT_THAT(ran.out, ContainsRegex("pass .*because the job called Broadcast.*gpuward saw rank 1")) << ran.err;
}

TEST_F(NcclCheck, NoReleaseIsHarmedByDefault) {
  for (const char* release : {"2.27.5", "2.28.9", "2.29.7", "2.30.7", "2.31.2", "2.32.3"}) {
    const Ran ran = check({"trap-*"}, {fmt::format("GPUWARD_SIM_NCCL={}", release)});
    EXPECT_THAT(ran.out, HasSubstr("6 passed and 0 failed")) << ran.err;
  }
}

TEST_F(NcclCheck, NoReleaseIsHarmedByAModeThatAsksForTiming) {
  for (const char* release : {"2.27.5", "2.28.9", "2.30.7", "2.31.2"}) {
    const Ran ran = check({"trap-*"}, {fmt::format("GPUWARD_SIM_NCCL={}", release)}, {"--mode", "metrics"});
    EXPECT_THAT(ran.out, HasSubstr("6 passed and 0 failed")) << ran.err;
  }
}

TEST_F(NcclCheck, Nccl230IsTimedWithoutAllgatherv) {
  const Ran ran = check({"trap-*-destroy"}, {"GPUWARD_SIM_NCCL=2.30.7", "NCCL_ALLGATHERV_ENABLE=0"});
  EXPECT_THAT(ran.out, HasSubstr("2 passed and 0 failed")) << ran.err;
  EXPECT_THAT(ran.out, ContainsRegex("trap-broadcast-then-destroy +the job ended; operations are timed"));
}

TEST_F(NcclCheck, TimingThatIsForcedFallsIntoEachTrap) {
  const Strings forced{"--mode", "forced"};
  EXPECT_THAT(check({"trap-uneven-*"}, {"GPUWARD_SIM_NCCL=2.27.5"}, forced).out,
              ContainsRegex("FAIL .*internal error"));
  EXPECT_THAT(check({"trap-graph"}, {}, forced).out, ContainsRegex("FAIL .*NCCL timed the graph's kernels"));
  const Ran hung = check({"trap-*-destroy"}, {"GPUWARD_SIM_NCCL=2.30.7"}, {"--mode", "forced", "--limit-s", "3"});
  EXPECT_THAT(hung.out, ContainsRegex("FAIL +trap-broadcast-then-destroy +no end in 3 s"));
  EXPECT_THAT(hung.out, ContainsRegex("FAIL +trap-two-roots-then-destroy +no end in 3 s"));
}

TEST_F(NcclCheck, TimingStopsBeforeItFillsShm) {
  REQUIRE(run({"unshare", "--mount", "true"}).code == 0, "leave to make a mount namespace");
  const Strings in_small_shm{"unshare", "--mount", "sh", "-c", "mount -t tmpfs -o size=1g shm /dev/shm && exec \"$@\"",
                             "sh"};
  EXPECT_THAT(check({"trap-many-*"}, {}, {}, in_small_shm).out, ContainsRegex("pass .*/dev/shm has too little room"));
  EXPECT_THAT(check({"trap-many-*"}, {}, {"--mode", "forced"}, in_small_shm).out, ContainsRegex("FAIL .* exited 139"));
}

TEST_F(NcclCheck, RunsWithNccl227AndSaysWhatNeedsTiming) {
  const Ran ran =
      check({"loads", "collectives", "send-receive", "durations", "sleeps", "killed"}, {"GPUWARD_SIM_NCCL=2.27.3"});
  EXPECT_THAT(ran.out, HasSubstr("5 passed and 0 failed; 1 did not run")) << ran.err;
  EXPECT_THAT(ran.out, ContainsRegex("not run +durations +launches are counted but not timed in NCCL 2.27.3"));
}

TEST_F(NcclCheck, RcclIsNeverTimed) {
  fs::copy_file(sim::product_path("libsimulated-nccl.so"), libraries + "/librccl.so.1");
  const Ran ran =
      check({"loads"}, {"GPUWARD_SIM_NCCL=rccl-2.28.9"}, {"--mode", "metrics", "--nccl", libraries + "/librccl.so.1"});
  EXPECT_THAT(ran.out, ContainsRegex("pass +loads .* not timed in RCCL")) << ran.err;
}

TEST_F(NcclCheck, FailsWithABrokenPluginAndStopsIfNcclItselfFails) {
  write(bundle + "/lib/libnccl-profiler-gpuward.so", "");
  const Ran broken = check({"no-plugin", "loads", "fork"});
  EXPECT_EQ(broken.code, 1);
  EXPECT_THAT(broken.out, ContainsRegex("FAIL +loads +rank 0's NCCL did not say that it loaded"));
  EXPECT_THAT(broken.out, HasSubstr("1 passed and 2 failed"));

  fs::remove(libraries + "/libcuda.so.1");
  write(libraries + "/libcuda.so.1", "");
  const Ran stopped = check({});
  EXPECT_THAT(stopped.out, ContainsRegex("FAIL +no-plugin .*libcuda.so.1"));
  EXPECT_THAT(stopped.out, HasSubstr("0 passed and 1 failed"));
}

TEST_F(NcclCheck, TheBundleIsSmallAndFindsNcclByOptionOrInPython) {
  uintmax_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(bundle))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  EXPECT_LT(bytes, 64U << 20);
  const std::string rank = read(bundle + "/bin/gpuward-nccl-rank");
  for (const char* needless : {"libstdc++.so", "GLIBC_2.35", "GLIBC_2.36"})
    EXPECT_FALSE(contains(rank, needless)) << needless;

  const Strings argv{bundle + "/run", results, "--only", "nothing", "--nccl"};
  const auto with = [&](const std::string& library) {
    Strings all = argv;
    all.push_back(library);
    return run(all);
  };
  EXPECT_THAT(with(libraries + "/libnccl.so.2").out, HasSubstr("NCCL 2.28.9 from"));
  EXPECT_THAT(with(libraries + "/none.so").err, HasSubstr("name its libnccl.so.2 with --nccl"));
  REQUIRE(os::find_program("python3"), "python3");
  EXPECT_THAT(run({bundle + "/run", results, "--only", "nothing"}, {"PYTHONPATH=" + scratch.path() + "/site"}).err,
              HasSubstr("no scenario matches nothing"));
}

}  // namespace
}  // namespace gpuward
