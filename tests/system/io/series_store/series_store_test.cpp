

#include "base/os/paths.hpp"
#include "io/sinks/remote_write.hpp"
#include "io/sqlite.hpp"
#include "protocol/series_codec.hpp"
#include "tests/support/hub.hpp"
#include "tests/support/simulated.hpp"

namespace gpuward {
namespace {

// A real Prometheus or VictoriaMetrics on loopback.
class SeriesStore : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { REQUIRE(os::find_program(GetParam()), GetParam()); }

  void start() {
    const std::string data = directory_.path() + "/data";
    write(directory_.path() + "/empty.yml", "");
    Strings argv = std::string(GetParam()) == "prometheus"
                       ? Strings{"--config.file=" + directory_.path() + "/empty.yml", "--storage.tsdb.path=" + data,
                                 "--web.listen-address=" + address_, "--web.enable-remote-write-receiver"}
                       : Strings{"-storageDataPath=" + data, "-httpListenAddr=" + address_};
    argv.insert(argv.begin(), *os::find_program(GetParam()));
    server_ = must(os::Child::start({argv}, {}));
    ASSERT_TRUE(eventually([&] { return os::http_get(url() + "/-/ready", os::Deadline::in(5)).has_value(); }));
  }

  std::string url() const { return "http://" + address_; }
  std::string settings() const {
    return fmt::format("store.query_url = '{0}'\nstore.write_url = '{0}/api/v1/write/'\n", url());
  }

  void put(const series::Block& block, const series::LabelSet& labels) const {
    const Strings headers{"Content-Type: application/x-protobuf", "Content-Encoding: snappy"};
    const auto reply = must(os::HttpClient().send(
        {url() + "/api/v1/write", headers, sinks::to_remote_write(block, labels)}, os::Deadline::in(60)));
    ASSERT_TRUE(reply.is_success()) << reply.body;
  }

  // VictoriaMetrics shows what it has taken some seconds later.
  void flush() const { (void)os::http_get(url() + "/internal/force_flush", os::Deadline::in(30)); }

  sim::TemporaryDirectory directory_;
  std::string address_ = free_address();
  std::optional<os::Child> server_;
};

// Its NCCL series reach from one read of the store into the next.
sim::Load leaking_then_instrumented(double seconds, int rank) {
  sim::Load load = sim::leaking(seconds, rank);
  if (seconds >= 3500) load.nccl_wait = 0.3;
  return load;
}

TEST_P(SeriesStore, GivesTheSameCardAsTheEmbeddedOne) {
  start();
  const TestHub embedded, remote(settings() + "store.settle_s = 0");
  std::vector<sim::PlayedNode> nodes{{"n1", 1}, {"n.2", 2}};
  const double start = std::floor(os::now().wall) - 4000;
  std::vector<protocol::Batch> reports;
  sim::play_job(nodes, {.id = "1", .start = {start}, .end = Instant{start + 3700}}, leaking_then_instrumented,
                start + 3700, [&](protocol::Batch batch) {
                  embedded.send(batch);
                  series::Block block = must(series::decode(batch.records[0].payload));
                  sinks::thin_constants(block);
                  put(block, {{"node", batch.node}});
                  batch.records.erase(batch.records.begin());
                  reports.push_back(batch);
                });
  flush();
  ASSERT_TRUE(eventually([&] {
    return contains(
        os::http_get(fmt::format("{}/api/v1/query?nocache=1&time={}&query=count(gpuward_gpu_up)", url(), start + 60),
                     os::Deadline::in(30))
            .value_or(""),
        "\"16\"");
  }));
  for (const auto& batch : reports) remote.send(batch);
  const Json card = embedded.final_card("1");
  EXPECT_THAT(rules_in(card["findings"]), ElementsAre("warn job.memory_leak"));
  EXPECT_EQ(card["communication"]["functions"][0]["operations"], 16 * 200 * 4);
  EXPECT_EQ(Json::diff(card, remote.final_card("1")).dump().substr(0, 2000), "[]");
}

TEST_P(SeriesStore, TakesARealAgentsSamplesAfterAnOutage) {
  const TestHub hub(settings() + "store.settle_s = 1");
  Simulated machine;
  machine.configure(hub.agent_settings("n1") + settings());
  machine.node.set_load(1, 0.5);  // Before the agent starts, or a reading under way could reach the job without it.
  const sim::RunningAgent agent(machine.path());
  machine.hook("prolog", job_environment(7, "1"));
  ASSERT_TRUE(eventually(
      [&] { return hub.call("jobs/7").status == 200 && contains(agent.log(), "cannot deliver to the series store"); }));
  EXPECT_EQ(hub.call("jobs/7/card").status, 503);
  os::sleep_for(2);
  machine.hook("epilog", job_environment(7, "1"));

  start();
  Json card;
  EXPECT_TRUE(eventually([&] {
    flush();
    card = Json::parse(hub.call("jobs/7/card").body);
    return card.value("final", false);
  })) << agent.log();
  EXPECT_EQ(card["summary"]["utilization"], 0.5);
  EXPECT_EQ(card["summary"]["gpus"], 1);
  EXPECT_EQ(store::Sqlite(hub.path() + std::string(os::paths::kHubDatabase)).number("SELECT count(*) FROM pieces"), 0);
}

// The series are made up, with the names, labels and units of dcgm-exporter.
TEST_P(SeriesStore, GivesACardFromDcgmExportersSeries) {
  start();
  const double start = std::floor(os::now().wall) - 1000;
  series::BlockBuilder builder;
  std::vector<int64_t> times;
  for (int second = 0; second <= 900; second += 30) times.push_back(std::llround(start + second) * 1000);
  builder.set_times(times);
  for (const auto& [host, gpu, job] :
       {std::tuple("n1.example.org", "0", "1"), {"n1.example.org", "1", "2"}, {"n10", "0", "1"}}) {
    const double share = std::string(host) + job == "n1.example.org1" ? 1 : 0;
    for (const auto& [name, value] : {std::pair("DEV_GPU_UTIL", 80.0),
                                      {"DEV_FB_USED", 30'000.0},
                                      {"DEV_POWER_USAGE", 250.5},
                                      {"PROF_SM_UTIL_RATIO", 0.7},
                                      {"PROF_DRAM_ACTIVE", 0.6},
                                      {"PROF_PIPE_FP64_ACTIVE", 0.125},
                                      {"DEV_GPU_TEMP", 2147483632.0}}) {
      std::ranges::fill(builder.values_of({fmt::format("DCGM_FI_{}", name)}, {{"Hostname", host},
                                                                              {"gpu", gpu},
                                                                              {"UUID", fmt::format("GPU-{}", gpu)},
                                                                              {"hpc_job", job},
                                                                              {"modelName", "NVIDIA A100-SXM4-40GB"},
                                                                              {"instance", "x:9400"}}),
                        value * share);
    }
  }
  put(builder.take(), {});
  flush();
  ASSERT_TRUE(eventually([&] {
    return contains(
        os::http_get(fmt::format("{}/api/v1/query?nocache=1&time={}&query=DCGM_FI_DEV_GPU_UTIL", url(), start + 60),
                     os::Deadline::in(30))
            .value_or(""),
        "n10");
  }));

  const TestHub hub(settings() + "store.settle_s = 0");
  const JobRecord job{.id = "1", .start = {start}, .end = Instant{start + 900}, .gpus = 1};
  hub.send({"n1",
            {{protocol::Record::Kind::Report, "", 0,
              protocol::encode_report({.time = start + 950, .jobs = {job}, .delivered_until = start + 950})}}});
  const Json card = hub.final_card("1");
  const Json& summary = card["summary"];
  EXPECT_EQ(Json({summary["gpus"], summary["utilization"], summary["sm_active"], summary["peak_memory_mib"],
                  summary["energy_j"]}),
            Json({1, 0.8, 0.7, 30'000, 250.5 * 900}));
  EXPECT_EQ(card["roofline"]["point"]["tflops"], 1.2125);
  EXPECT_TRUE(card["gpus"][0]["peak_temperature_c"].is_null());
}

INSTANTIATE_TEST_SUITE_P(Real, SeriesStore, testing::Values("prometheus", "victoria-metrics"));

}  // namespace
}  // namespace gpuward
