#include <future>

#include "base/time_zone.hpp"
#include "tests/rig/with_hub.hpp"
#include "tests/support/operator.hpp"

namespace gpuward {
namespace {

class Upkeep : public WithHub {
 protected:
  void take_charge(int nodes, const std::string& toml = "") {
    operator_.configure(fmt::format("slurm.bin_dir = '{}/bin'\n{}", rig_directory(), toml), launcher("{node}"));
    for (int node = 1; node <= nodes; ++node) operator_.add(fmt::format("gpu{}", node), machine(node));
  }
  // The job runs until `finish` is called.
  std::string submit_waiting(const Strings& options) {
    return submit(options, fmt::format("until [ -e {}/finish ]; do sleep 0.1; done", scratch()));
  }
  void finish() const { write(scratch() + "/finish", ""); }

  Operator operator_;
};

TEST_F(Upkeep, ARolloutDisturbsNoJobLeavesOthersNodesAloneAndStopsOnAFailure) {
  start(4);
  take_charge(4);
  const auto& agent = start_agent(1);
  update(3, {"state=drain", "reason=new fans"});
  machine(2).inject("remove-gpu gpu=5");
  configure(2, "profile.prolog.skip = ['gpu']\nprofile.epilog.skip = ['gpu']");
  const std::string job = submit_waiting({"--nodelist=gpu[1-2,4]", "--nodes=3", "--gres=gpu:1"});
  ASSERT_JOB(job, "RUNNING gpu[1-2,4]");
  EXPECT_THAT(operator_.fleet(operator_.rollout("all", {"--dry-run"})).out, HasSubstr("would be left alone"));
  EXPECT_EQ(drained_nodes(), 1);

  auto rollout = std::async([&] { return operator_.fleet(operator_.rollout("all", {"--max-out=2"})); });
  EXPECT_TRUE(eventually([&] { return contains(operator_.progress(), "waiting for job " + job); }));
  EXPECT_EQ(Strings({reason(1), reason(2), operator_.updated()}), Strings({"gpuward fleet: rollout", "none", ""}));
  EXPECT_THAT(operator_.fleet({"rollout", "--resume"}).err, HasSubstr("already running"));
  finish();
  const Ran stopped = rollout.get();
  EXPECT_EQ(stopped.code, 2) << stopped.err;
  EXPECT_THAT(operator_.stages(), ElementsAre("gpu1 done", "gpu2 failed", "gpu3 waiting", "gpu4 waiting"))
      << stopped.err;
  EXPECT_EQ(job_state(job), "COMPLETED gpu[1-2,4]");
  EXPECT_EQ(reason(2), "gpuward fleet: failed its rollout");
  EXPECT_TRUE(eventually([&] { return contains(agent.log(), "closed check.unknown gpu"); }));

  machine(2).inject("restore-gpu gpu=5");
  EXPECT_EQ(operator_.fleet({"rollout", "--resume"}).code, 0);
  EXPECT_THAT(operator_.stages(), ElementsAre("gpu1 done", "gpu2 done", "gpu3 left-alone", "gpu4 done"));
  EXPECT_EQ(std::pair(drained_nodes(), reason(3)), std::pair(1, std::string("new fans")));
}

TEST_F(Upkeep, PoweredDownNodesAreLeftAloneAndParallelClusterIsNeverDrained) {
  start(2, {"RIG_CONF=SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=100000\nSuspendTimeout=1"});
  take_charge(2);
  update(1, {"state=power_down"});
  ASSERT_TRUE(eventually([&] { return contains(state(1), "powered_down"); })) << state(1);
  rig("stop", "gpu1");
  const Ran rolled = operator_.fleet(operator_.rollout("all"));
  EXPECT_THAT(operator_.stages(), ElementsAre("gpu1 left-alone", "gpu2 done")) << rolled.err;
  EXPECT_THAT(operator_.progress(), HasSubstr("powered down"));
  EXPECT_THAT(operator_.fleet({"diag", "--run", "--now"}).err, AllOf(HasSubstr("gpu2"), Not(HasSubstr("gpu1"))));

  const std::string conf = operator_.path() + "/slurm.conf";
  write(conf,
        read(rig_directory() + "/etc/slurm.conf") + "ResumeProgram=/opt/parallelcluster/scripts/slurm/slurm_resume\n");
  operator_.configure(fmt::format("slurm.bin_dir = '{}/bin'\nslurm.conf = '{}'", rig_directory(), conf));
  for (const Strings& command :
       {operator_.rollout("gpu2", {}, "600.2"), Strings{"diag", "--run", "--now"}, Strings{"hold", "gpu2"}})
    EXPECT_THAT(operator_.fleet(command).err, HasSubstr("would then terminate them"));
  EXPECT_EQ(drained_nodes(), 0);
  write(operator_.path() + "/etc/parallelcluster/slurm_plugin/parallelcluster_clustermgtd.conf",
        "[clustermgtd]\nterminate_drain_nodes = False\n");
  EXPECT_EQ(operator_.fleet({"hold", "gpu2"}).code, 0);
}

TEST_F(Upkeep, ARolloutCompletesAfterBeingKilledAtEachStep) {
  start(2);
  take_charge(2);
  EXPECT_EQ(operator_.kill_at_each_step(operator_.rollout("all")), kEveryStage);

  // Also kill it during the site's command, which continues alone and is not run again.
  write(operator_.path() + "/slow", "");
  auto child = must(os::Child::start({operator_.command({"rollout", "--resume"})}, {}));
  ASSERT_TRUE(eventually([&] { return contains(operator_.updated(), "gpu2"); }));
  child.signal(SIGKILL);
  child.wait(os::Deadline::in(30));
  unlink((operator_.path() + "/slow").c_str());
  EXPECT_EQ(operator_.fleet({"rollout", "--resume"}).code, 0);
  EXPECT_EQ(operator_.updated(), "gpu1\ngpu2\n");
  EXPECT_EQ(drained_nodes(), 0);

  configure(1, "repair.reboot_command = ['reboot']");
  write_script(machine(1).path() + "/usr/bin/reboot",
               fmt::format("'{}' inject '{}' reboot", os::helper_path("gpuward-sim"), machine(1).path()));
  const Ran rebooted = operator_.fleet(operator_.rollout("gpu1", {"--reboot"}, "600.2"));
  EXPECT_EQ(rebooted.code, 0) << rebooted.err;
  EXPECT_THAT(read(machine(1).path() + "/proc/sys/kernel/random/boot_id"), testing::EndsWith("2\n"));
}

TEST_F(Upkeep, DiagnosticsRunOnIdleNodesThatAreDueAndOnlyInTheirWindow) {
  start(3);
  const auto result = [](const char* status) {
    return fmt::format(
        R"(echo '{{"DCGM GPU Diagnostic": {{"test_categories": [{{"tests": [{{"name": "GPU Memory", "results": [{{"gpu_id": 1, "status": "{}"}}]}}]}}]}}}}')",
        status);
  };
  ASSERT_JOB(submit_waiting({"--nodelist=gpu3"}), "RUNNING gpu3");
  take_charge(3);
  const Ran without_dcgm = operator_.fleet({"diag", "--run"});
  EXPECT_EQ(without_dcgm.code, 2);
  EXPECT_THAT(without_dcgm.err, HasSubstr("gpu1 not-run: DCGM is not installed"));
  EXPECT_EQ(operator_.fleet({"diag"}).code, 0);

  for (const int node : {1, 2, 3}) machine(node).install_dcgmi(result(node == 2 ? "Fail" : "Pass"));
  take_charge(0, "fleet.windows = ['00:00-00:01']");  // The window is always too short for level 2.
  EXPECT_EQ(Json::parse(operator_.fleet({"diag", "--run"}).out)["overdue"], 3);

  take_charge(0);
  for (int pass = 0; pass < 2; ++pass) {
    const Ran ran = operator_.fleet({"diag", "--run"});
    EXPECT_EQ(ran.code, 0) << ran.err;
    Json view = Json::parse(ran.out);
    EXPECT_EQ(column(view["rows"], "/result"), (Json{"passed", "failed", nullptr}));
    EXPECT_EQ(column(view["rows"], "/state"), (Json{"current", "current", "overdue"}));
  }
  EXPECT_EQ(machine(1).diag_calls(), "diag -r 2 -i 7,6,5,4,3,2,1,0 -j\n");
  EXPECT_EQ(Strings({reason(1), reason(2), reason(3)}),
            Strings({"none", "gpuward fleet: failed its diagnostics", "none"}));

  EXPECT_EQ(operator_.fleet({"hold", "gpu[1,3]", "--reason", "slow \"in\" job 7"}).code, 0);
  EXPECT_EQ(reason(3), "gpuward fleet: held, slow in job 7");
  Json released = Json::parse(operator_.fleet({"release", "gpu[1-3]", "--verify"}).out);
  EXPECT_EQ(column(released["rows"], "/result"), (Json{"released", "left alone", "left alone"})) << released;
}

TEST_F(Upkeep, ATestOfAJobsNodesSkipsABusyOneAndIsNotCountedAsAFault) {
  start_all(2,
            "profile.deep.skip = ['dcgm', 'probe']\n[[site_check]]\nname = 'slow'\ncommand = ['/bin/sleep', "
            "'3']\nprofiles = ['deep']");
  const std::string job = submit({"--nodes=2", "--gres=gpu:1"}, "true");
  ASSERT_JOB(job, "COMPLETED gpu[1-2]");
  const std::string busy = submit_waiting({"--nodelist=gpu2"});
  ASSERT_JOB(busy, "RUNNING gpu2");
  ASSERT_TRUE(eventually([&] { return as("root", {"why", job}).code != 3; }));

  // The command runs inside the rig, since only there can it reach the hub.
  for (const int node : {1, 2}) operator_.add(fmt::format("gpu{}", node), machine(node));
  operator_.configure(fmt::format(
      "hub.url = 'http://ctl:10410'\nslurm.bin_dir = '/usr/bin'\nslurm.conf = '{}/etc/slurm.conf'", rig_directory()));
  auto test = std::async([&] { return on("ctl", operator_.command({"test", "--job", job})); });
  EXPECT_TRUE(eventually([&] { return contains(as("root", {"status"}).out, "gpuward fleet: testing"); }));
  const Ran ran = test.get();
  ASSERT_EQ(ran.code, 2) << ran.err;
  const Json rows = Json::parse(ran.out)["rows"];
  EXPECT_EQ(where(rows, "/node", "gpu1").at(0)["result"], "incomplete") << rows;
  EXPECT_THAT(where(rows, "/node", "gpu1").at(0)["note"], HasSubstr("its NICs were not tested"));
  EXPECT_THAT(where(rows, "/node", "gpu2").at(0)["note"], HasSubstr("job " + busy + " is running on it"));
  EXPECT_EQ(std::pair(drained_nodes(), job_state(busy)), std::pair(0, std::string("RUNNING gpu2")));
  EXPECT_EQ(Json::parse(as("root", {"fleet", "reliability", "--json"}).out).value("faults", 0), 0);
  EXPECT_THAT(on("ctl", operator_.command({"test", "--suspects"})).err, HasSubstr("no node has been a suspect"));
}

TEST_F(Upkeep, AFaultIsBundledResetVerifiedAndReturnedAndHeldWhenItComesBack) {
  start_all(1, "repair.reset_gpus = true\nremediation.hold_after_same_fault = 2\nfleet.poll_s = 0.2");
  install_nvidia_smi(
      machine(1), fmt::format("'{}' inject '{}' reset-gpu gpu=3", os::helper_path("gpuward-sim"), machine(1).path()));
  const auto& agent = start_agent(1);
  const std::string job = submit_waiting({"--gres=gpu:1"});
  ASSERT_JOB(job, "RUNNING gpu1");
  machine(1).inject("xid gpu=3 code=48");
  ASSERT_TRUE(eventually([&] { return contains(as("root", {"fleet", "repairs"}).out, "the evidence is in"); }));
  EXPECT_THAT(machine(1).actions(), Not(testing::Contains("reset")));
  finish();
  ASSERT_TRUE(eventually([&] { return has(machine(1).actions(), "resume"); })) << agent.log();
  Strings actions = machine(1).actions();
  std::erase_if(actions, [](const std::string& each) {
    return !has(Strings{"drain", "bundle", "reset", "verify", "resume"}, each);
  });
  EXPECT_THAT(actions, ElementsAre("drain", "bundle", "reset", "verify", "resume"));
  EXPECT_TRUE(
      eventually([&] { return Json::parse(as("root", {"fleet", "reliability", "--json"}).out)["repairs"] == 1; }));

  machine(1).inject("xid gpu=3 code=48");
  ASSERT_TRUE(eventually([&] { return has(machine(1).actions(), "rma-bundle"); })) << agent.log();
  const std::string bundles = machine(1).node.root() / os::paths::kBundles;
  EXPECT_THAT(read(bundles + "/" + must(os::list_directory(bundles)).back()),
              testing::StartsWith("RMA evidence for gpu1"));
  EXPECT_EQ(std::ranges::count(machine(1).actions(), "reset"), 1);
  EXPECT_EQ(drained_nodes(), 1);
}

TEST_F(Upkeep, ANodeWithFailedNvlinkKeepsServingSingleGpuWork) {
  start(1);
  update(1, {"availablefeatures=ib,nvlink,spare", "activefeatures=ib,nvlink"});
  configure(1, "repair.nvlink = 'single-gpu'\ngpu.nvlinks = 18\nfleet.poll_s = 0.2");
  start_agent(1);
  const auto features = [&] { return std::string(trim(on("ctl", {"sinfo", "-h", "-p", "train", "-o", "%f %b"}).out)); };
  machine(1).inject("nvlinks-down gpu=0 count=2");
  EXPECT_TRUE(eventually([&] { return features() == "ib,spare,nvlink_failed ib,nvlink_failed"; })) << features();
  ASSERT_JOB(submit({"--gres=gpu:1"}, "true"), "COMPLETED gpu1");
  EXPECT_THROW(submit({"--gres=gpu:8", "--constraint=nvlink"}, "true"), std::runtime_error);
  machine(1).inject("reset-gpu gpu=0");
  EXPECT_TRUE(eventually([&] { return features() == "ib,spare,nvlink ib,nvlink"; })) << features();
}

TEST_F(Upkeep, ChargebackAgreesWithSreport) {
  start_all(2);
  const std::string requeued = submit({"--gres=gpu:3", "--mem=100", "--nodelist=gpu1"}, "sleep 6");
  const std::string wide = submit({"--nodes=2", "--gres=gpu:2", "--mem=100"}, "srun sleep 8", "bob");
  ASSERT_JOB(wide, "RUNNING gpu[1-2]");
  os::sleep_for(2);
  const auto in_the_midst = static_cast<int64_t>(os::now().wall);
  on("ctl", {"scontrol", "requeue", requeued});
  ASSERT_JOB(wide, "COMPLETED gpu[1-2]");
  on("ctl", {"scontrol", "update", "job=" + requeued, "starttime=now"});
  ASSERT_TRUE(eventually(
      [&] { return contains(on("ctl", {"sacct", "-nX", "-j", requeued, "-o", "State"}).out, "COMPLETED"); }, 120));

  // sreport covers only whole past hours, so the jobs are moved back until they span an hour boundary.
  const int64_t hour = in_the_midst / 3600 * 3600 - 7200;
  const Ran moved =
      on("ctl",
         {"mariadb", "--no-defaults", "-S", "/run/mysqld/mysqld.sock", "slurm_acct_db", "-e",
          fmt::format(
              "UPDATE rig_job_table SET time_submit = time_submit - {0}, time_eligible = time_submit, time_start = "
              "time_start - {0}, time_end = time_end - {0}; UPDATE rig_event_table SET time_start = time_start - 86400",
              in_the_midst - hour)});
  ASSERT_EQ(moved.code, 0) << moved.err;
  Zone zone;
  const auto at = [&](int64_t hours) { return zone.iso_text(hour + 3600 * hours).substr(0, 19); };
  ASSERT_EQ(on("ctl", {"sacctmgr", "-i", "rollup", at(-1), at(1)}).code, 0);
  for (const auto& [from, to] : {std::pair(-1, 0), {0, 1}, {-1, 1}}) {
    std::map<std::string, int> theirs, ours;
    const std::string report =
        on("ctl", {"sreport", "-nP", "-T", "gres/gpu", "-t", "seconds", "cluster", "UserUtilizationByAccount",
                   "start=" + at(from), "end=" + at(to), "format=Account,Used"})
            .out;
    for (const auto line : lines(report))
      theirs[std::string(split(line, '|').at(0))] = *to_number<int>(*after(line, "|"));
    Json bill = Json::parse(as("root", {"fleet", "chargeback", "--json", "--start", at(from), "--end", at(to)}).out);
    for (const auto& row : bill["rows"]) ours[row["account"]] = row["gpu_seconds"];
    EXPECT_EQ(ours.size(), 2);
    EXPECT_EQ(ours, theirs) << report;
  }
}

}  // namespace
}  // namespace gpuward
