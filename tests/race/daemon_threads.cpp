// The agent and the hub under ThreadSanitizer, with all their threads at work at once. Any report fails the test.

#include <atomic>
#include <list>

#include "base/os/paths.hpp"
#include "io/sinks/otlp.hpp"
#include "sim/leaf.hpp"
#include "sim/training.hpp"
#include "tests/support/operator.hpp"
#include "tests/support/receiver.hpp"
#include "tests/support/simulated.hpp"
#include "tests/support/stand_in_slurm.hpp"
#include "tests/support/supervised.hpp"

namespace gpuward {
namespace {

class ThreadSanitizer : public testing::Test {
 protected:
  // GCC 12's ThreadSanitizer cannot start where the kernel randomises addresses widely.
  Supervised::Options instrumented() const {
    const std::string program = os::install_prefix() + "/race/bin/gpuward";
    // A daemon exits without waiting for the requests under way, so a thread of theirs that is not joined is no leak.
    return {run({"setarch", "-R", "true"}).code == 0 ? Strings{*os::find_program("setarch"), "-R", program}
                                                     : Strings{program},
            {fmt::format("TSAN_OPTIONS=log_path={}/report atexit_sleep_ms=0 "
                         "second_deadlock_stack=1 report_thread_leaks=0",
                         reports_.path())}};
  }
  std::string reports() const {
    std::string all;
    for (const auto& file : must(os::list_directory(reports_.path()))) all += read(reports_.path() + "/" + file);
    return all;
  }

 private:
  sim::TemporaryDirectory reports_;
};

TEST_F(ThreadSanitizer, ReportsARaceThatIsPlantedInTheDaemons) {
  auto [program, environment, log] = instrumented();
  program.emplace_back("--version");
  environment.emplace_back("GPUWARD_PLANT_RACE=1");
  run(program, environment);
  EXPECT_THAT(reports(), testing::AllOf(HasSubstr("data race"), HasSubstr("BlockBuilder::take")));
}

// n1 and n2 report to the hub and run a training job. n3 has no hub, and so exports its findings itself; it also has
// the OTLP relay, a series store, DCGM and power caps.
class ThreadSanitizerCluster : public ThreadSanitizer {
 protected:
  static constexpr size_t kNodes = 3;
  static constexpr const char* kShortWaits = "why.stall_s = 2\nfleet.poll_s = 0.2\n";

  void SetUp() override {
    slurm_.install();
    configure_hub("");
    hub_.emplace("hub", hub_root_.path(), instrumented());
    install_nvidia_smi(machines_[2]);
    machines_[2].install_dcgmi(
        "printf '#Entity MNNUM SMACT\\nID\\n'; while "
        "echo 'GPU 6 1 0.5'; do sleep 0.2; done");
    for (size_t i = 0; i < kNodes; ++i) {
      const std::string own = i < 2 ? fmt::format("hub.url = 'http://{}'\n", hub_address_)
                                    : fmt::format(
                                          "agent.otlp_listen = '{}'\nstore.write_url = "
                                          "'{}/write'\npower.windows = ['Mon-Sun']\n"
                                          "dcgm.dmon = true\nprofile.epilog.dcgm_level = 0\n",
                                          relay_address_, receiver_.url());
      machines_[i].node.write(std::string(os::paths::kConfig),
                              fmt::format("agent.listen = '{}'\nagent.interval_s = "
                                          "0.25\nagent.batch_s = 0.5\nagent.export_s = 1\n"
                                          "storage.disks = []\nslurm.node_name = 'n{}'\n{}{}{}{}",
                                          addresses_[i], i + 1, kShortWaits, slurm_.settings(), own, sink("otlp")));
      agents_[i].emplace("agent", machines_[i].path(), instrumented());
    }
    for (Supervised* daemon : daemons()) ASSERT_TRUE(daemon->notifies("READY=1"));
  }

  void TearDown() override {
    if (const std::string found = reports(); !found.empty()) ADD_FAILURE() << found;
    for (const Supervised* daemon : HasFailure() ? daemons() : std::vector<Supervised*>{})
      std::cout << daemon->log() << "\n";
  }

  std::string sink(const std::string& kind) const {
    return fmt::format("[[sink]]\nkind = '{0}'\nname = '{0}'\nurl = '{1}/{0}'\n", kind, receiver_.url());
  }
  void configure_hub(const std::string& more) const {
    write(hub_root_.path() + std::string(os::paths::kConfig),
          fmt::format("hub.listen = '{}'\nhub.poll_s = 0.25\nhub.trust_local = true\n{}{}{}{}{}", hub_address_,
                      kShortWaits, more, leaf_.settings(), sink("webhook"), sink("alertmanager")));
  }
  std::vector<Supervised*> daemons() { return {&*agents_[0], &*agents_[1], &*agents_[2], &*hub_}; }

  // The body of a 2xx answer. Calls may fail, since the daemons reload and stop under them.
  static std::string get(const std::string& address, const std::string& path) {
    return os::http_get("http://" + address + path, os::Deadline::in(30)).value_or("");
  }
  bool hub_comes_to_say(const std::string& route, const std::string& text) const {
    return eventually([&] { return contains(get(hub_address_, "/api/v1/" + route), text); });
  }
  bool reason_becomes(const std::string& node, const std::string& text) const {
    return eventually([&] { return text.empty() ? slurm_.reason(node).empty() : contains(slurm_.reason(node), text); });
  }
  bool receives(const std::string& path) const {
    return eventually([&] { return receiver_.count(path) > 0; });
  }

  bool runs_hooks_on_every_node() const {
    return eventually([this, enough = hook_rounds_ + 4 * static_cast<int>(kNodes)] { return hook_rounds_ >= enough; });
  }

  void repeat(double pause_s, std::function<void(int)> step) {
    load_.emplace_back([pause_s, step = std::move(step), turn = 0]() mutable {
      step(turn++);
      return pause_s;
    });
  }

  void start_load() {
    const Strings routes{"status",
                         "nodes",
                         "nodes/n1",
                         "nodes/n2/actions",
                         "nodes/n2/why",
                         "findings?state=all",
                         "jobs",
                         "jobs/7",
                         "jobs/7/card",
                         "jobs/7/why",
                         "cards?jobs=7",
                         "session",
                         "fabric",
                         "fabric/links",
                         "fabric/switches",
                         "fabric/drops",
                         "fleet/inventory",
                         "fleet/cooling",
                         "fleet/reliability",
                         "fleet/repairs",
                         "fleet/usage",
                         "fleet/power",
                         "series?node=n1&metric=gpuward_gpu_power_watts"};
    for (int reader = 0; reader < 2; ++reader)
      repeat(0.05, [this, routes](int turn) { get(hub_address_, "/api/v1/" + routes[turn % routes.size()]); });
    repeat(0.1, [this](int turn) { get(turn % 4 == 3 ? hub_address_ : addresses_[turn % 4], "/metrics"); });
    repeat(0.2, [this](int) { leaf_.drop({1, 1}, {2, 1}, 17, 3); });
    repeat(0.2, [this](int turn) {
      std::string logs;
      sinks::otlp::append_log(logs, sinks::Record("relayed", turn), false);
      const auto reply = os::HttpClient().send({"http://" + relay_address_ + "/v1/logs",
                                                {"Content-Type: application/x-protobuf"},
                                                sinks::otlp::request_of(logs, {}, "test")},
                                               os::Deadline::in(30));
      relayed_ += reply && reply->is_success();
    });
    // Two at a time on each node, so that hooks also run beside each other.
    for (const int first_job : {1000, 2000}) {
      repeat(0.1, [this, first_job](int turn) {
        const size_t node = turn % kNodes;
        for (const auto* event : {"prolog", "periodic", "epilog"})
          machines_[node].hook(event, job(node, first_job + turn, std::to_string(1 + first_job / 1000)));
        ++hook_rounds_;
      });
    }
  }

  static Strings job(size_t node, int id, const std::string& gpus) {
    Strings environment = job_environment(id, gpus, {"SLURM_JOB_NUM_NODES=" + std::string(id == 7 ? "2" : "1")});
    std::ranges::replace(environment, std::string("SLURMD_NODENAME=gpu1"),
                         fmt::format("SLURMD_NODENAME=n{}", node + 1));
    return environment;
  }

  Receiver receiver_;
  StandInSlurm slurm_{{"n1", "n2", "n3"}};
  sim::TemporaryDirectory hub_root_;
  sim::Leaf leaf_{hub_root_.path() + "/leaf01.cfg", 2};
  const std::string hub_address_ = free_address(), relay_address_ = free_address();
  const std::string addresses_[kNodes]{free_address(), free_address(), free_address()};
  Simulated machines_[kNodes]{Simulated({.gpus = 4, .nics = 2, .roce_node = 1}),
                              Simulated({.gpus = 4, .nics = 2, .roce_node = 2}),
                              Simulated({.model = "a100", .gpus = 4, .nics = 1})};
  std::optional<Supervised> hub_, agents_[kNodes];
  std::atomic<int> relayed_ = 0, hook_rounds_ = 0;
  std::list<os::Periodic> load_;
};

// Each step waits for its effect, which shows that the threads behind it have run.
TEST_F(ThreadSanitizerCluster, FindsNoRaceInTheAgentOrTheHub) {
  for (size_t i = 0; i < 2; ++i) machines_[i].hook("prolog", job(i, 7, "0,1"));
  std::optional<sim::Training> training(
      sim::TrainingSpec{.job = "7", .roots = {machines_[0].path(), machines_[1].path()}, .step_s = 0.2});
  start_load();
  for (auto& machine : machines_) machine.inject("xid gpu=3 code=13");
  // The load drops the job's packets, so it is healthy only for a moment, and only its ranks can be awaited.
  ASSERT_TRUE(hub_comes_to_say("jobs/7/why", "\"ranks\":4")) << get(hub_address_, "/api/v1/jobs/7/why");
  training->inject(2, "stuck-stream");
  ASSERT_TRUE(hub_comes_to_say("jobs/7/why", "rank 2 (n2, GPU 0)"));

  machines_[2].inject("xid gpu=1 code=48");
  machines_[1].inject("xid gpu=0 code=48");
  ASSERT_TRUE(reason_becomes("n2", "Xid 48") && reason_becomes("n3", "Xid 48"));
  ASSERT_TRUE(runs_hooks_on_every_node());
  training.reset();
  for (size_t i = 0; i < 2; ++i) machines_[i].hook("epilog", job(i, 7, "0,1"));
  ASSERT_TRUE(hub_comes_to_say("jobs/7/card", "\"final\":true"));
  for (const auto* path : {"/otlp/v1/metrics", "/otlp/v1/logs", "/write", "/webhook", "/alertmanager/api/v2/alerts"})
    ASSERT_TRUE(receives(path)) << path;
  ASSERT_TRUE(
      eventually([&] { return relayed_ > 0 && contains(get(addresses_[2], "/metrics"), "collector=\"dcgm\""); }));

  // From here on the hub follows Slurm, and runs its collectors and the circuit breaker.
  configure_hub(slurm_.settings());
  for (Supervised* daemon : daemons()) daemon->process().signal(SIGHUP);
  for (Supervised* daemon : daemons()) ASSERT_TRUE(daemon->notifies("READY=1", 2));
  ASSERT_TRUE(hub_comes_to_say("nodes/n2", "idle+drain"));
  machines_[1].inject("reset-gpu gpu=0");
  machines_[2].inject("reset-gpu gpu=1");
  ASSERT_TRUE(reason_becomes("n2", "") && reason_becomes("n3", ""));
  ASSERT_TRUE(eventually([&] {
    const auto grant = os::HttpClient().send(
        {"http://" + hub_address_ + "/api/v1/drain-grants?node=n1&rule=gpu.xid", {}, ""}, os::Deadline::in(30));
    return grant && grant->is_success();
  }));
  ASSERT_TRUE(runs_hooks_on_every_node());

  for (Supervised* daemon : daemons()) EXPECT_EQ(daemon->stop(60), 0);
}

}  // namespace
}  // namespace gpuward
