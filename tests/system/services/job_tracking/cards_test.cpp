#include "base/http/server.hpp"
#include "tests/support/hub.hpp"
#include "tests/support/simulated.hpp"

// Cards through the real hub. The jobs are made up.
namespace gpuward {
namespace {

TEST(Cards, DistinguishEachKindOfJob) {
  const TestHub hub;
  const std::tuple<sim::Workload, std::string, Strings> kinds[] = {
      {sim::training, "compute-bound", {}},
      {sim::starved_training, "below-both-roofs", {}},
      {sim::stencil, "memory-bound", {}},
      {sim::dense_solver, "compute-bound", {}},
      {sim::leaking, "compute-bound", {"warn job.memory_leak"}},
      {sim::warming_up, "compute-bound", {}},
      {sim::one_gpu_idle, "compute-bound", {"warn job.idle_gpu"}},
      {sim::hanging, "below-both-roofs", {"critical job.hang"}}};
  std::vector<Json> cards;
  for (const auto& [workload, bound, rules] : kinds) {
    const std::string id = hub.play(std::to_string(cards.size() + 1), workload, 40).id;
    const Json& card = cards.emplace_back(hub.final_card(id));
    EXPECT_EQ(card["roofline"]["bound"], bound) << id;
    EXPECT_EQ(rules_in(card["findings"]), rules) << id;
  }
  // 2 minutes of start-up and two checkpoints of 44 s.
  EXPECT_NEAR(cards[0]["activity"]["io"], 208.0 / 2400, 0.002);
  // An H100 has 34 TFLOP/s of FP64 at 1,980 MHz, and 3,350 GB/s. These run at 1,860 MHz.
  constexpr double kTflops = 34.0 * 1860 / 1980;
  for (const auto& [card, fp64, dram] : {std::tuple(cards[2], 0.12, 0.8), {cards[3], 0.85, 0.2}}) {
    const Json& point = card["roofline"]["point"];
    EXPECT_EQ(point["pipe"], "fp64");
    EXPECT_NEAR(point["tflops"].get<double>() / (fp64 * kTflops), 1, 0.01);
    EXPECT_NEAR(point["flop_per_byte"].get<double>() / (fp64 / dram * kTflops * 1000 / 3350), 1, 0.01);
  }
  EXPECT_NEAR(cards[2]["summary"]["energy_j"].get<double>() / (8 * 520 * 2400), 1, 0.005);
  EXPECT_EQ(cards[4]["findings"][0]["gpu"]["index"], 1);
  EXPECT_NEAR(cards[4]["findings"][0]["evidence"]["mib_per_hour"], 12'000, 300);
  EXPECT_EQ(cards[6]["findings"][0]["gpu"]["index"], 2);
  EXPECT_EQ(cards[7]["findings"][0]["evidence"]["look_at"], Json({"job8-0 GPU 5"}));
}

TEST(Cards, ShowTheRanksNcclActivity) {
  const TestHub hub;
  const Json card = hub.final_card(hub.play("1", sim::straggling, 14, 2).id);
  const Json& nccl = card["communication"];
  // 16 ranks take 720 steps. They wait 21.4% on average; in the last 240, 15 of them 30 points more and one 9.2 fewer.
  constexpr double kSteps = 16 * 720, kWaited = kSteps * 0.214 + 240 * (15 * 0.3 - 0.092);
  EXPECT_EQ(nccl["ranks"], 16);
  EXPECT_NEAR(nccl["wait"], kWaited / kSteps, 1e-4);
  EXPECT_EQ(nccl["least_wait"]["gpu"], "job1-0 GPU 3");
  EXPECT_NEAR(nccl["most_wait"]["wait"], 0.328, 1e-4);
  const Json& gather = nccl["functions"].at(1);
  EXPECT_EQ(gather["function"], "AllGather");
  EXPECT_EQ(gather["operations"], 40 * kSteps);
  const double latency = 0.6 * kWaited / (40 * kSteps);
  EXPECT_NEAR(gather["latency_s"].get<double>() / latency, 1, 1e-4);
  EXPECT_NEAR(gather["algorithm_bytes_per_s"].get<double>() / (kGiB / latency), 1, 1e-4);
  EXPECT_NEAR(gather["bus_bytes_per_s"].get<double>() / (kGiB / latency), 15.0 / 16, 1e-4);
  EXPECT_EQ(nccl["message_sizes"].at(0), Json({{"most_bytes", 4096}, {"operations", 4 * kSteps}}));
  EXPECT_EQ(nccl["message_sizes"].at(9), Json({{"most_bytes", 1 << 30}, {"operations", 60 * kSteps}}));
  const Json& waits = card["timeline"]["heatmaps"].back()["percent"];
  EXPECT_EQ(Json({waits[3].front(), waits[3].back(), waits[8].back()}), Json({nullptr, 12, 50}));
  EXPECT_NEAR(card["activity"]["communication_measured"], 720.0 / 840, 1e-4);
  EXPECT_THAT(hub.command({"report", "1"}).out, testing::ContainsRegex("AllGather +460,800 +495 TB +4.59 ms"));

  // A bucket is a counter, so a step has its last value.
  const Json buckets = hub.get("series?node=job1-0&metric=gpuward_nccl_message_size_bytes_count&step=600")["items"];
  EXPECT_EQ(buckets.at(0)["values"].back(), 64 * 720);

  const Json plain = hub.final_card(hub.play("2", sim::stencil, 1).id);
  EXPECT_EQ(plain["communication"], nullptr);
  EXPECT_THAT(dump(plain["not_measured"]), HasSubstr("no rank had the plugin. `gpuward why 2`"));
}

TEST(Cards, CoverArraysSeveralJobsAndComparisons) {
  const TestHub hub;
  hub.play("11", sim::training, 10, 1, {.array_job_id = "10", .array_task_id = "0"});
  hub.play("10", sim::starved_training, 15, 1, {.array_job_id = "10", .array_task_id = "1"});
  hub.play("12", sim::stencil, 5, 2);
  for (const auto id : {"10", "11", "12"}) hub.final_card(id);
  const auto card = [&](Strings arguments, const Strings& environment = {}) {
    arguments.insert(arguments.begin(), {"report", "--json"});
    const Ran ran = hub.command(arguments, environment);
    return ran.code == 0 ? Json::parse(ran.out) : Json{{"title", ran.err}};
  };
  EXPECT_EQ(card({"10"})["title"], "Array 10");
  const Json abridged = hub.get("cards?jobs=10&runs=1");
  EXPECT_EQ(abridged["summary"], hub.get("cards?jobs=10")["summary"]);
  EXPECT_EQ(Json({abridged["runs"].size(), abridged["omitted_runs"], abridged["runs"][0]["title"]}),
            Json({1, 1, "Job 10_1"}));
  const Json whole = hub.get("cards?jobs=12"), least = hub.get("cards?jobs=12&gpus=1");
  const auto idlest =
      std::ranges::min_element(whole["gpus"], {}, [](const Json& gpu) { return gpu["sm_active"].get<double>(); });
  EXPECT_EQ(least["summary"], whole["summary"]);
  EXPECT_EQ(least["gpus"], Json::array({*idlest}));
  EXPECT_EQ(
      least["timeline"]["heatmaps"][0]["percent"],
      Json::array({whole["timeline"]["heatmaps"][0]["percent"][static_cast<size_t>(idlest - whole["gpus"].begin())]}));
  EXPECT_THAT(hub.command({"report", hub.play("13", sim::stencil, 5, 3).id}).out, HasSubstr("the 16 least busy of 24"));
  EXPECT_NEAR(card({"10", "12", "10_0"})["summary"]["gpu_hours"], (80 + 120 + 80) / 60.0, 0.02);
  EXPECT_EQ(card({}, {"SLURM_JOB_ID=12"})["summary"]["gpus"], 16);
  EXPECT_EQ(card({}, {"SLURM_JOB_ID=10", "SLURM_ARRAY_JOB_ID=10", "SLURM_ARRAY_TASK_ID=1"})["title"], "Job 10_1");
  EXPECT_EQ(card({"10_0", "10_1", "--compare"})["headline"], "Job 10_1 regressed against Job 10_0.");
  for (const auto& [arguments, message] : {std::pair(Strings{"99"}, "knows no job 99"),
                                           {{"12", "--compare"}, "takes 2 to 16 jobs"},
                                           {{"12", "--attempt", "3"}, "attempt 3"},
                                           {{"1&x=y"}, "not a job's id"},
                                           {{"12", "--html", "/no/such/x.html"}, "cannot write /no/such/x.html"},
                                           {{"12", "--hub", free_address()}, "is `gpuward hub` running?"}}) {
    EXPECT_THAT(card(arguments)["title"].get<std::string>(), HasSubstr(message));
  }
}

TEST(Cards, AreMadeOnceAndOutliveTheSamples) {
  TestHub hub;
  hub.play("1", sim::one_gpu_idle, 20);
  const Json card = hub.final_card("1");
  const std::string early =
      fmt::format("series?node=job1-0&metric=gpuward_gpu_power_watts&to={:.0f}", os::now().wall - 800);
  EXPECT_EQ(hub.get(early)["items"].size(), 8);
  hub.stop();
  hub.configure("hub.sample_days = 0\nreport.idle_s = 9999");
  hub.start();
  EXPECT_TRUE(eventually([&] { return hub.get(early)["items"].empty(); }));
  EXPECT_EQ(hub.final_card("1"), card);
}

TEST(Cards, WaitForANodeWhoseSamplesAreLate) {
  const TestHub hub;
  std::vector<sim::PlayedNode> nodes{{"n1", 1}, {"n2", 2}};
  const double start = std::floor(os::now().wall) - 1000;
  std::vector<protocol::Batch> late;
  sim::play_job(nodes, {.id = "1", .start = {start}, .end = Instant{start + 900}}, sim::stencil, start + 900,
                [&](protocol::Batch batch) {
                  if (batch.node == "n2") {
                    late.push_back(batch);
                    auto report = must(protocol::decode_report(batch.records[1].payload));
                    report.delivered_until = 0;
                    batch.records = {{protocol::Record::Kind::Report, "", 0, protocol::encode_report(report)}};
                  }
                  hub.send(batch);
                });
  hub.final_card(hub.play("2", sim::stencil, 1).id);  // The hub has looked at every ended job since.
  const Json early = hub.get("jobs/1/card");
  EXPECT_EQ(std::pair(early["final"], early["summary"]["gpus"]), std::pair(Json(false), Json(8)));
  EXPECT_THAT(dump(early["not_measured"]), HasSubstr("n2: no samples"));
  for (auto& batch : late) {
    if (&batch != &late.back()) batch.records.pop_back();
    hub.send(batch);
  }
  EXPECT_EQ(hub.final_card("1")["summary"]["gpus"], 16);
}

TEST(Cards, BecomeFinalAfterANodeDiesAndTheNodeIsEventuallyForgotten) {
  TestHub hub("hub.late_samples_s = 1");
  std::vector<sim::PlayedNode> nodes{{"n1", 1}};
  const double start = std::floor(os::now().wall) - 100;
  sim::play_job(nodes, {.id = "1", .start = {start}}, sim::stencil, start + 60,
                [&](const protocol::Batch& batch) { hub.send(batch); });
  hub.send({"n2",
            {{protocol::Record::Kind::Report, "", 0,
              protocol::encode_report({.time = start, .findings = {finding(Rule::Xid, "x", "")}})}}});
  EXPECT_EQ(hub.final_card("1")["summary"]["samples"], 8 * 60);
  EXPECT_EQ(hub.get("findings")["items"].size(), 1);
  hub.stop();
  hub.configure("hub.late_samples_s = 1\nhub.sample_days = 0");
  hub.start();
  EXPECT_TRUE(eventually([&] { return hub.call("nodes/n2").status == 404; }));
  EXPECT_THAT(hub.get("findings")["items"], IsEmpty());
}

TEST(Cards, ACardThatFailsBlocksNoOther) {
  const auto refusing = must(os::HttpServer::start(
      "127.0.0.1:0", [](const os::HttpRequest&) { return os::HttpResponse{.status = 422, .body = "too much"}; }));
  const TestHub hub(fmt::format("store.query_url = 'http://{}'\nstore.settle_s = 0", refusing.address()));
  const double now = os::now().wall;
  const JobRecord older{.id = "1", .start = {now - 900}, .end = Instant{now - 800}, .gpus = 1};
  hub.send({"n1",
            {{protocol::Record::Kind::Report, "", 0,
              protocol::encode_report({.time = now, .jobs = {older}, .delivered_until = now})}}});
  EXPECT_EQ(hub.final_card(hub.play("2", sim::stencil, 1).id)["summary"]["gpus"], 8);
  EXPECT_TRUE(eventually([&] { return contains(dump(hub.get("status")["problems"]), "422: too much"); }));
}

TEST(Cards, OfARunningJobAgreeWithTheFinalCardWheneverTheyAreAskedFor) {
  for (const sim::Workload workload : {sim::straggling, sim::leaking}) {
    TestHub hub;
    std::vector<sim::PlayedNode> nodes{{"n1", 1}, {"n2", 2}};
    const double start = std::floor(os::now().wall) - 3000;
    int batches = 0;
    sim::play_job(nodes, {.id = "1", .start = {start}}, workload, start + 2400, [&](const protocol::Batch& batch) {
      hub.send(batch);
      if (++batches % 3 == 0) hub.get("jobs/1/card");
      if (batches != 7) return;
      hub.kill();
      hub.start();
    });
    Json running;
    EXPECT_TRUE(eventually([&] { return (running = hub.get("jobs/1/card"))["summary"]["samples"] == 16 * 2400; }));
    for (auto& node : nodes) node.end_job(start + 2400);
    for (auto& node : nodes) hub.send(node.batch(start + 2400, 5));
    const Json final = hub.final_card("1");
    for (const char* part : {"gpus", "roofline", "activity", "communication"})
      EXPECT_EQ(Json::diff(running[part], final[part]).dump().substr(0, 1000), "[]") << part;
    EXPECT_EQ(rules_in(running["findings"]), rules_in(final["findings"]));
  }
}

TEST(Watching, RaisesACardsFindingsWhileTheJobRunsEvenAcrossARestart) {
  TestHub hub;
  std::vector<sim::PlayedNode> nodes{{"n1", 1}};
  const double start = std::floor(os::now().wall) - 2000;
  const JobRecord job{.id = "1", .start = {start}, .gpus = 8};
  sim::play_job(nodes, job, sim::hanging, start + 1700, [&](const protocol::Batch& batch) { hub.send(batch); });
  EXPECT_TRUE(eventually([&] { return hub.get("jobs/1")["utilization"] > 0.5; }));
  EXPECT_THAT(hub.get("findings?job=1")["items"], IsEmpty());
  hub.kill();
  hub.start();
  hub.send(nodes[0].batch(start + 1700, 150));
  EXPECT_TRUE(eventually([&] { return rules_in(hub.get("findings?job=1")["items"]) == Strings{"critical job.hang"}; }));
  EXPECT_THAT(hub.command({"status"}).out, HasSubstr("job.hang job 1: suspected hang: 7 of 8 GPUs"));

  nodes[0].start_job(job, sim::stencil);
  hub.send(nodes[0].batch(start + 1850, 60));
  EXPECT_TRUE(eventually([&] { return hub.get("findings")["items"].empty(); }));
  EXPECT_THAT(rules_in(hub.get("findings?state=closed")["items"]), ElementsAre("critical job.hang"));
  EXPECT_THAT(rules_in(hub.get("jobs/1/card")["findings"]), testing::Contains("warn job.hang"));
}

TEST(Jobs, ArePagedAndSearchedAsText) {
  const TestHub hub;
  for (int id = 1; id <= 7; ++id)
    hub.play(std::to_string(id), sim::stencil, 0.1, 1, {.name = id == 3 ? "100%_'; -- [*?]" : "Plain"});
  Strings ids;
  for (Json next = ""; !next.is_null();) {
    const Json page = hub.get("jobs?limit=3&after=" + os::url_encoded(next.get<std::string>()));
    for (const auto& job : page["items"]) ids.push_back(job["id"]);
    next = page["next"];
  }
  EXPECT_THAT(ids, ElementsAre("7", "6", "5", "4", "3", "2", "1"));
  for (const auto& [text, count] : {std::pair("%", 1),
                                    {"'; --", 1},
                                    {"PLAIN", 6},
                                    {"p_a", 0},
                                    {"pla  5", 1},
                                    {"plain 3", 0},
                                    {"*", 1},
                                    {"?", 1},
                                    {"[*?]", 1},
                                    {"[p]", 0},
                                    {"p?a", 0}})
    EXPECT_EQ(hub.get("jobs?q=" + os::url_encoded(text))["items"].size(), count) << text;
  for (const auto route : {"jobs?limit=0", "jobs?state=odd", "findings?limit=x", "series?node=job1-0&metric=none",
                           "series?node=job1-0&from=9&to=1"})
    EXPECT_EQ(hub.call(route).status, 400) << route;
}

}  // namespace
}  // namespace gpuward
