#include <csignal>
#include <random>

#include "tests/rig/with_hub.hpp"
#include "tests/support/receiver.hpp"

namespace gpuward {
namespace {

// gpu1 stays healthy, gpu2 gets a real fault, and gpu3 is someone else's. The hub and the series store are on ctl.
class Mayhem : public WithHub {
 protected:
  struct Trouble {
    std::string name;
    std::function<void()> begin, end;
  };

  void TearDown() override {
    for (const auto& [host, daemon] : daemons_) std::cout << (HasFailure() ? host + ":\n" + daemon->log() : "");
    daemons_.clear();
    store_.reset();
    WithHub::TearDown();
  }

  void start_everything() {
    const std::string store =
        "store.write_url = 'http://ctl:8428/api/v1/write'\nstore.query_url = 'http://ctl:8428'\nstore.settle_s = 1\n";
    start_all(3, store, store);
    hub_.reset();
    start_store();
    for (const auto* host : {"ctl", "gpu1", "gpu2", "gpu3"}) {
      shell(host,
            R"(mkdir -p "$0"; cp -a "$0" "$0.real"; mount -t tmpfs -o size=40m disk "$0"; cp -a "$0.real/." "$0")");
      start_daemon(host);
    }
  }

  std::vector<Trouble> troubles(std::mt19937& random) {
    std::vector<Trouble> all;
    for (const std::string& host : Strings{"ctl", fmt::format("gpu{}", 1 + random() % 3), "gpu2"}) {
      if (all.size() > 3 && all[3].name.ends_with(host)) continue;
      all.push_back({"kill gpuward on " + host,
                     [=, this] { daemons_[host]->process().signal(SIGKILL), daemons_.erase(host); },
                     [=, this] { start_daemon(host); }});
      all.push_back({"fill the disk of " + host, [=, this] { shell(host, R"(! cat /dev/zero >"$0/filler")"); },
                     [=, this] { shell(host, R"(rm "$0/filler")"); }});
      const int step = (random() % 2 ? 1 : -1) * static_cast<int>(60 + random() % 36'000);
      all.push_back({fmt::format("step the clock of {} by {} s", host, step),
                     [=, this] { write(clock_of(host), std::string(86400 + step, ' ')); },
                     [=, this] { unlink(clock_of(host).c_str()); }});
    }
    for (const std::string service : {"slurmctld", "slurmdbd"})
      all.push_back({"stop " + service, [=, this] { rig("stop", service); }, [=, this] { rig("start", service); }});
    all.push_back({"kill the series store", [this] { store_.reset(); }, [this] { start_store(); }});
    for (const auto& [host, ports] : {std::pair("gpu1", "8428-10410"), {"gpu2", "8428-10410"}, {"ctl", "8428"}}) {
      const auto rule = [this, on = host, to = ports](const char* verb) {
        shell(on, fmt::format("ip rule {} priority 0 ipproto tcp dport {} blackhole", verb, to));
      };
      all.push_back({fmt::format("cut {} off ports {}", host, ports), [=] { rule("add"); }, [=] { rule("del"); }});
    }
    std::ranges::shuffle(all, random);
    return all;
  }

  // Null if the hub is away.
  Json ask(const Strings& arguments) const { return Json::parse(as("root", arguments).out, nullptr, false); }

 private:
  std::string root_of(const std::string& host) {
    return host == "ctl" ? hub_root() : machine(host.back() - '0').path();
  }
  std::string clock_of(const std::string& host) const { return scratch() + "/clock-" + host; }
  // $0 is the directory in which gpuward keeps its state there.
  void shell(const std::string& host, const std::string& script) {
    const Ran ran =
        on(host, {"sh", "-ec", script, root_of(host) + (host == "ctl" ? "/var/lib/gpuward-hub" : "/var/lib/gpuward")});
    if (ran.code != 0) throw std::runtime_error(script + ": " + ran.err);
  }
  void start_daemon(const std::string& host) {
    Strings command = launcher(host);
    command.insert(command.end(), {"env", "LD_PRELOAD=" + sim::product_path("libstepped-clock.so"),
                                   "STEPPED_CLOCK=" + clock_of(host)});
    daemons_[host] =
        host == "ctl" ? std::shared_ptr<sim::RunningDaemon>(std::make_shared<sim::RunningHub>(root_of(host), command))
                      : std::make_shared<sim::RunningAgent>(root_of(host), command);
  }
  void start_store() {
    Strings command = launcher("ctl");
    command.insert(command.end(),
                   {"victoria-metrics", "-storageDataPath=" + scratch() + "/series", "-httpListenAddr=:8428"});
    store_ = must(os::Child::start({command}, {}));
  }

  std::map<std::string, std::shared_ptr<sim::RunningDaemon>> daemons_;
  std::optional<os::Child> store_;
};

// GPUWARD_FAULT_SEED chooses another order.
TEST_F(Mayhem, NothingIsLostNoHealthyNodeIsDrainedAndNoJobFails) {
  REQUIRE(os::find_program("victoria-metrics"), "victoria-metrics");
  std::mt19937 random(to_number<unsigned>(os::environment_variable("GPUWARD_FAULT_SEED")).value_or(1));
  start_everything();
  update(3, {"state=drain", "reason=new fans"});
  const std::string waiting = fmt::format("until [ -e {}/finish ]; do sleep 0.2; done", scratch());
  Strings jobs{
      submit({"--nodelist=gpu[1-2]", "--nodes=2", "--gres=gpu:1", "--mem=100"}, "srun sh -c '" + waiting + "'")};
  ASSERT_JOB(jobs[0], "RUNNING gpu[1-2]");

  // Three troubles overlap at a time, and each round adds a job and a finding that drains nothing.
  const std::vector<Trouble> all = troubles(random);
  const size_t strikes = 2 + random() % (all.size() - 4);
  std::map<int, size_t> warnings;
  for (size_t round = 0; round < all.size() + 2; ++round) {
    const auto is_on = [&](std::string_view name) {
      for (size_t i = round < 2 ? 0 : round - 2; i <= round && i < all.size(); ++i) {
        if (all[i].name == name) return true;
      }
      return false;
    };
    if (round < all.size()) std::cout << iso_time(os::now().wall) << " " << all[round].name << "\n", all[round].begin();
    const int node = 1 + static_cast<int>(round % 2);
    machine(node).inject(fmt::format("xid gpu={} code={}", warnings[node] % 6, warnings[node] < 6 ? 13 : 31));
    ++warnings[node];
    for (const int faulty : round == strikes ? std::vector{2, 3} : std::vector<int>{})
      machine(faulty).inject("xid gpu=7 code=48");
    if (!is_on("stop slurmctld")) jobs.push_back(submit({"--nodelist=gpu1", "--gres=gpu:1", "--mem=100"}, "sleep 1"));
    os::sleep_for(1 + random() % 1000 / 1000.0);
    if (round >= 2) all[round - 2].end();
  }
  write(scratch() + "/finish", "");

  const auto stored = [&](int node) {
    const std::string story = as("root", {"why", "--node", fmt::format("gpu{}", node), "--json"}).out;
    return where(Json::parse(story.empty() ? "{}" : story)["findings"], "/rule", "gpu.xid");
  };
  for (const int node : {1, 2, 3}) {
    const auto count = [&] {
      const Json ids = column(stored(node), "/id");
      return std::set<Json>(ids.begin(), ids.end()).size();
    };
    EXPECT_TRUE(eventually([&] { return count() == warnings[node] + (node > 1); }))
        << node << dump(column(stored(node), "/id"));
  }
  EXPECT_TRUE(eventually([&] { return reason(2).starts_with("gpuward: gpu."); }));
  machine(3).inject("reset-gpu gpu=7");
  for (const auto& job : jobs) {
    Json card = final_card("alice", {job});
    EXPECT_EQ(Json({card["job"]["state"], card["job"]["attempt"]}), (Json{"COMPLETED", 0})) << job;
  }
  EXPECT_TRUE(eventually([&] { return ask({"status", "gpu3", "--json"})["nodes"][0]["verdict"] == "ok"; }));
  EXPECT_EQ(Strings({reason(1), reason(3)}), Strings({"none", "new fans"}));
  const std::string calls = slurm_calls();
  for (const auto call : lines(calls)) EXPECT_TRUE(!contains(call, "update") || contains(call, "gpu2")) << call;
  EXPECT_THAT(read(rig_directory() + "/log/slurmctld.log"),
              Not(testing::ContainsRegex("(Prolog|Epilog) error|gpu1 reason")));
}

}  // namespace
}  // namespace gpuward
