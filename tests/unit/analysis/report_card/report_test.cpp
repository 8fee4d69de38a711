#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "analysis/report_card/builder.hpp"
#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/models.hpp"
#include "analysis/report_card/text.hpp"
#include "analysis/report_card/verdict.hpp"
#include "tests/support/support.hpp"

// All the series here are made up.
namespace gpuward::report {
namespace {

using enum Channel;
using testing::Contains;
using testing::DoubleNear;
using testing::Optional;

constexpr double kStart = 1.7e9;

// `fill` may leave a row out by returning false.
Card card_of(int gpus, double seconds, double interval, const std::function<bool(double, int, Row&)>& fill,
             const std::string& model = "NVIDIA H100 80GB HBM3") {
  CardBuilder builder({.title = "test", .origin = kStart, .allocation_known = true}, {});
  for (int gpu = 0; gpu < gpus; ++gpu) {
    builder.open_gpu({"n1", {.index = gpu}, model});
    for (int i = 0; i * interval <= seconds; ++i) {
      Row row;
      row.time = kStart + i * interval;
      if (fill(i * interval, gpu, row)) builder.add(static_cast<size_t>(gpu), row);
    }
  }
  return builder.finish();
}

bool set(Row& row, std::initializer_list<std::pair<Channel, double>> values) {
  for (const auto& [channel, value] : values) row[channel] = value;
  return true;
}

Card with_memory(double seconds, double (*mib)(double)) {
  return card_of(1, seconds, 5, [&](double t, int, Row& row) {
    return set(row, {{Utilization, 0.9}, {MemoryUsedMib, mib(t)}, {MemoryTotalMib, 80'000}});
  });
}

TEST(Leak, PercentilesAndThePowerHistogramHoldForFewRowsAndForMany) {
  for (const int rows : {20, 60, 80, 2000}) {
    const Summary summary =
        card_of(1, rows - 1, 1, [](double t, int, Row& row) {
          const int place = static_cast<int>(t) % 20;
          return set(row, {{Utilization, place == 0 ? 1 : place == 1 ? 0.75 : 0.25}, {PowerW, place < 5 ? 10 : 60}});
        }).summary;
    EXPECT_EQ(summary.utilization_p95, 0.75) << rows;
    EXPECT_THAT(summary.power_histogram, ElementsAre(rows / 4, 0, 3 * rows / 4));
  }
}

TEST(Leak, IsDistinguishedFromEveryKindOfWarmUp) {
  const std::pair<const char*, double (*)(double)> leaks[] = {
      {"a line", [](double t) { return 9000 + t; }},
      {"a staircase", [](double t) { return 9000 + 512 * std::floor(t / 500); }},
      {"a rising sawtooth", [](double t) { return 9000 + t / 2 + 20 * std::fmod(t, 100); }}};
  const std::pair<const char*, double (*)(double)> others[] = {
      {"a saturating curve", [](double t) { return 60'000 - 50'000 * std::exp(-t / 1200); }},
      {"a logarithm", [](double t) { return 9000 + 4000 * std::log(1 + t); }},
      {"one step", [](double t) { return 9000 + t / 100 + (t > 4000 ? 30'000 : 0); }},
      {"a flat sawtooth", [](double t) { return 9000 + 20 * std::fmod(t, 300); }},
      {"under 1% of the card", [](double t) { return 9000 + t / 10; }}};
  for (const auto& [what, mib] : leaks)
    EXPECT_THAT(brief(with_memory(7200, mib).findings), ElementsAre("warn job.memory_leak GPU 0")) << what;
  for (const auto& [what, mib] : others) EXPECT_THAT(with_memory(7200, mib).findings, IsEmpty()) << what;
}

TEST(Leak, GivesItsRateAndTheTimeUntilFullOrSaysThatItIsTooShortToTell) {
  const auto line = [](double t) { return 9000 + t; };
  const Finding leak = with_memory(7200, line).findings.at(0);
  const auto number = [&](const char* key) { return leak.get(evidence::Field<double>{key}).value_or(0); };
  EXPECT_NEAR(number("mib_per_hour"), 3600, 18);
  EXPECT_NEAR(number("time_until_full_s"), 80'000 - 16'200, 320);
  const Card brief_run = with_memory(1490, line);
  EXPECT_THAT(brief_run.findings, IsEmpty());
  EXPECT_THAT(brief_run.not_measured, Contains(HasSubstr("too short to tell")));
}

TEST(Idle, IsTenMinutesInARowWhateverTheMeanAndNeverAGap) {
  const auto busy_until = [](double until, double hole_from, double hole_to) {
    return card_of(1, 3600, 1, [=](double t, int, Row& row) {
      return (t < hole_from || t > hole_to) && set(row, {{Utilization, t < until ? 1 : 0.04}, {MemoryUsedMib, 2048}});
    });
  };
  const Card stopped = busy_until(3000, 1e9, 1e9);
  ASSERT_THAT(brief(stopped.findings), ElementsAre("warn job.idle_gpu GPU 0"));
  EXPECT_EQ(stopped.findings[0].summary, "idle for the last 10 min, holding 2.0 GiB");
  EXPECT_EQ(stopped.findings[0].first_seen, kStart + 3000);
  EXPECT_THAT(busy_until(3001, 1e9, 1e9).findings, IsEmpty());
  const Card holed = busy_until(2000, 2300, 3300);
  EXPECT_THAT(holed.findings, IsEmpty());
  EXPECT_THAT(holed.not_measured, Contains(HasSubstr("28% of the time")));
}

TEST(Idle, OnThousandsOfGpusIsOneFinding) {
  const Card card =
      card_of(2000, 700, 50, [](double, int gpu, Row& row) { return set(row, {{Utilization, gpu % 2 * 1.0}}); });
  ASSERT_THAT(brief(card.findings), ElementsAre("warn job.idle_gpu", "warn job.imbalance"));
  EXPECT_EQ(card.findings[0].get(evidence::Field<int64_t>{"gpu_count"}), 1000);
}

TEST(Hang, NeedsLowPowerAndNoWorkOfAnyKind) {
  const auto spinning = [](std::initializer_list<std::pair<Channel, double>> more) {
    return brief(card_of(1, 700, 1, [=](double, int, Row& row) {
                   return set(row, {{Utilization, 1}, {PowerW, 140}}) && set(row, more);
                 }).findings);
  };
  EXPECT_THAT(spinning({{DramActive, 0}, {SmActive, 1}}), ElementsAre("critical job.hang GPU 0"));
  EXPECT_THAT(spinning({}), ElementsAre("warn job.hang GPU 0"));
  EXPECT_THAT(spinning({{PowerW, 220}}), IsEmpty());
  EXPECT_THAT(spinning({{PowerLimitW, 300}}), IsEmpty());
  for (const Channel channel : {DramActive, Fp64Active, TensorActive})
    EXPECT_THAT(spinning({{channel, 0.01}}), IsEmpty());
  for (const Channel channel : {NvlinkReceiveRate, NetworkRate}) EXPECT_THAT(spinning({{channel, 2e8}}), IsEmpty());
}

TEST(Throttling, CountsHeatButNotThePowerCap) {
  const Card card = card_of(2, 300, 1, [](double t, int gpu, Row& row) {
    return set(row, {{Utilization, 1}, {ClockEvents, t <= 200 ? 0 : gpu == 0 ? 0x4 : 0x20}});
  });
  ASSERT_THAT(brief(card.findings), ElementsAre("warn job.throttled GPU 1"));
  EXPECT_EQ(card.findings[0].summary, "slowed by heat for 100 s");
  EXPECT_THAT(card.gpus[0].power_capped_ratio, Optional(DoubleNear(100.0 / 301, 1e-9)));
}

TEST(Balance, UsesSmActivityAndMinuteWindows) {
  // GPU 0 has 0.8 in both minutes, and GPU 1 has 0.8 and then 0.
  const Card card = card_of(2, 119, 1, [](double t, int gpu, Row& row) {
    return set(row, {{Utilization, 1}, {DramActive, 0.01}, {SmActive, gpu == 1 && t >= 60 ? 0 : 0.8}});
  });
  EXPECT_THAT(card.summary.load_balance, Optional(DoubleNear(0.75, 1e-9)));
  EXPECT_THAT(card.summary.spatial_imbalance, Optional(DoubleNear(0.25, 1e-9)));
  EXPECT_THAT(card.summary.temporal_imbalance, Optional(DoubleNear(0.5, 1e-9)));
  ASSERT_EQ(card.findings.size(), 1);
  EXPECT_THAT(card.findings[0].get(evidence::Field<Strings>{"gpus"}), Optional(ElementsAre("n1 GPU 1")));
  const Card idle = card_of(2, 119, 1, [](double, int gpu, Row& row) { return set(row, {{Utilization, 0.01 * gpu}}); });
  EXPECT_FALSE(idle.summary.load_balance || idle.summary.spatial_imbalance || idle.summary.temporal_imbalance);
}

TEST(Energy, SumsACountersPiecesAndBridgesNoGapInPower) {
  const Card counter = card_of(1, 100, 1, [](double t, int, Row& row) {
    return set(row, {{EnergyJ, t <= 50 ? 9000 + 100 * t : 100 * (t - 51)}, {PowerW, 1}});
  });
  EXPECT_EQ(counter.summary.energy_j, 9900);
  const Card power =
      card_of(1, 100, 1, [](double t, int, Row& row) { return (t <= 30 || t >= 70) && set(row, {{PowerW, 200}}); });
  EXPECT_EQ(power.summary.energy_j, 12'000);
  EXPECT_EQ(power.summary.energy_coverage, 0.6);
}

TEST(Roofline, PlacesTheJobByTheRatioOfMeansAndGuessesNoPeak) {
  const auto fill = [](double t, int, Row& row) {
    return t < 50 ? set(row, {{Fp64Active, 0.9}, {Fp32Active, 0}, {DramActive, 0.1}})
                  : set(row, {{Fp64Active, 0.1}, {Fp32Active, 0}, {DramActive, 0.7}});
  };
  const Roofline known = card_of(1, 99, 1, fill, "NVIDIA A100-SXM4-40GB").roofline;
  EXPECT_EQ(known.bound, "compute-bound");
  EXPECT_THAT(known.point->tflops, Optional(DoubleNear(4.85, 1e-9)));
  EXPECT_THAT(known.point->flop_per_byte, Optional(DoubleNear(0.5 / 0.4 * 9700 / 1555, 1e-9)));
  EXPECT_EQ(std::pair(known.memory_side_samples, known.compute_side_samples), (std::pair<int64_t, int64_t>(50, 50)));
  std::vector<std::tuple<int, int, double>> cells;
  for (const auto& cell : known.pipes.at(0).cells) cells.emplace_back(cell.x, cell.y, cell.share);
  EXPECT_THAT(cells, ElementsAre(std::tuple(-9, -10, 0.5), std::tuple(9, -1, 0.5)));
  const Roofline unknown = card_of(1, 99, 1, fill, "NVIDIA GB200").roofline;
  EXPECT_FALSE(unknown.point->tflops || unknown.bandwidth_gb_per_s);
  EXPECT_EQ(unknown.bound, "compute-bound");
}

TEST(Models, MatchWholeNamesAndASiteCanOverrideThem) {
  const Settings site{.roofs = {{"NVIDIA H200/bandwidth", 4890}, {"Acme X1/fp64", 3}}};
  EXPECT_EQ(roofs_of("NVIDIA L4", site).gb_per_s, 300);
  EXPECT_EQ(roofs_of("NVIDIA H200", site).gb_per_s, 4890);
  EXPECT_EQ(roofs_of("NVIDIA H200 NVL", site).gb_per_s, 4800);
  EXPECT_EQ(roofs_of("NVIDIA H100 NVL MIG 4g.47gb", site).gb_per_s, 3900);
  EXPECT_EQ(roofs_of("Acme X1", site).tflops[0], 3);
  EXPECT_FALSE(roofs_of("", site).gb_per_s);
  EXPECT_THAT(resolve_model("a100", site).error(), HasSubstr("could be any of"));
}

TEST(Activity, SortsSamplesAndNamesWhatItCouldNotSee) {
  const Card card = card_of(1, 99, 1, [](double t, int, Row& row) {
    return set(row, {{SmActive, t < 50 ? 0.5 : 0},
                     {NetworkRate, t >= 40 && t < 60 ? 1e9 : 0},
                     {IoRate, t >= 60 && t < 65 ? 2e7 : 0},
                     {CpuBusy, t >= 50 ? 0.5 : 0}});
  });
  const Activity& a = card.activity;
  EXPECT_EQ((Figures{a.compute, a.communication, a.io, a.mixed, a.idle, a.communication_with_compute, a.cpu_with_gpu}),
            (Figures{0.4, 0.1, 0.05, 0.1, 0.35, 0.5, 0}));
  EXPECT_EQ(a.idle_label, "idle");
  const Card bare =
      card_of(1, 99, 1, [](double, int, Row& row) { return set(row, {{Utilization, 0}, {PcieReceiveRate, 1e9}}); });
  EXPECT_FALSE(bare.activity.communication || bare.activity.io);
  EXPECT_EQ(bare.activity.idle_label, "GPU idle");
}

Card steady(int gpus, double seconds, double utilization) {
  return card_of(gpus, seconds, 10, [=](double, int, Row& row) {
    return set(row, {{Utilization, utilization}, {Fp64Active, utilization}, {DramActive, 0.1}, {PowerW, 400}});
  });
}

TEST(Advice, OnFiguresNeedsTenSamplesOfAGpu) {
  for (const double utilization : {0.0, 0.95}) {
    const auto fill = [&](double, int, Row& row) { return set(row, {{Utilization, utilization}}); };
    EXPECT_THAT(card_of(8, 8, 1, fill).advice, testing::IsEmpty());
    EXPECT_THAT(card_of(8, 9, 1, fill).advice, testing::SizeIs(1));
  }
}

TEST(Advice, OnAStragglerIsGivenOnceAndNamesTheJob) {
  Card card{.job = JobRecord{.id = "7"}};
  card.findings.push_back({.rule = Rule::Thermal, .severity = Verdict::Critical});
  set_verdict(card);
  EXPECT_THAT(card.advice, ElementsAre(HasSubstr("A fault of the node may have slowed")));
  card.findings.push_back({.rule = Rule::JobStraggler, .severity = Verdict::Warn});
  set_verdict(card);
  EXPECT_THAT(card.advice, ElementsAre(HasSubstr("`gpuward why 7` has the evidence")));
}

TEST(Card, ListsNodesAsTheClustersPageDoes) {
  CardBuilder builder({}, {});
  for (const auto* node : {"b1", "a10", "a9", "aa1"}) builder.add(builder.open_gpu({node}), {});
  Strings nodes;
  const Card card = builder.finish();
  for (const auto& gpu : card.gpus) nodes.push_back(gpu.node);
  EXPECT_THAT(nodes, ElementsAre("a9", "a10", "aa1", "b1"));
}

TEST(Workflow, WeighsJobsByGpuHours) {
  const Card all = workflow_of(std::vector{steady(3, 3600, 1), steady(1, 3600, 0.2), card_of(0, 0, 1, nullptr)}, "all");
  EXPECT_THAT(all.summary.utilization, Optional(DoubleNear(0.8, 1e-9)));
  EXPECT_THAT(all.roofline.point->fraction_of_peak, DoubleNear(0.8, 1e-9));
  EXPECT_EQ(all.summary.gpu_hours, 4);
  EXPECT_EQ(all.summary.energy_j, 4 * 3600 * 400);
  EXPECT_EQ(all.runs.size(), 3);
}

TEST(Comparison, PointsOutRegressionsAndNotNoise) {
  const Card card = comparison_of(
      std::vector{steady(1, 1000, 0.9), steady(1, 1050, 0.87), steady(1, 1500, 0.6), steady(1, 500, 0.9)}, {});
  EXPECT_THAT(std::ranges::find(card.comparison, "duration_s", &ComparedFigure::name)->changes,
              ElementsAre("", "", "regression", "improvement"));
  EXPECT_THAT(std::ranges::find(card.comparison, "utilization", &ComparedFigure::name)->changes,
              ElementsAre("", "", "regression", ""));
  EXPECT_EQ(card.verdict, "warn");
}

TEST(Text, ShowsRoutineNotesOnlyIfVerboseAndWarningsAlways) {
  Card card = steady(1, 100, 1);
  card.notes.emplace_back("Skipped 3 rows.");
  card.not_measured.emplace_back("n2: no samples name this job.");
  const auto warnings = testing::AllOf(HasSubstr("Skipped 3 rows."), HasSubstr("no samples name this job"));
  EXPECT_THAT(render_text(card, {}), testing::AllOf(warnings, HasSubstr("--verbose"), Not(HasSubstr("CPU activity"))));
  EXPECT_THAT(render_text(card, {.verbose = true}),
              testing::AllOf(warnings, HasSubstr("CPU activity"), Not(HasSubstr("--verbose"))));
}

TEST(Text, LetsNoUsersTextControlTheTerminal) {
  Card card = steady(1, 100, 1);
  card.job = JobRecord{.name = "a\x1b[2J\nCRITICAL\xff", .account = "\x1b]0;x\a"};
  const std::string text = render_text(card, {});
  EXPECT_EQ(text.find_first_of("\x1b\a\xff"), text.npos);
  EXPECT_THAT(text, Not(HasSubstr("\nCRITICAL")));
}

RC_GTEST_PROP(Card, HasValidFiguresForAnyRowsAndRoundTripsThroughJson, ()) {
  const int gpus = *rc::gen::inRange(1, 4);
  const auto numbers = *rc::gen::container<std::vector<int>>(97, rc::gen::resize(100, rc::gen::inRange(-30, 101)));
  size_t next = 0;
  const auto draw = [&] { return numbers[next++ % numbers.size()]; };
  std::vector<std::pair<double, double>> sums(static_cast<size_t>(gpus));
  const Card card = card_of(gpus, *rc::gen::inRange(0, 200) * 10, 7, [&](double, int gpu, Row& row) {
    for (double& value : row.values) {
      const int drawn = draw();
      value = drawn < 0 ? kMissing : drawn / 100.0;
    }
    if (draw() < 0) return false;
    if (is_valid(row[Utilization])) sums[gpu].first += row[Utilization], ++sums[gpu].second;
    return true;
  });
  for (const auto& gpu : card.gpus) {
    if (sums[*gpu.index].second > 0)
      RC_ASSERT(std::abs(*gpu.utilization - sums[*gpu.index].first / sums[*gpu.index].second) < 1e-9);
  }
  const Summary& s = card.summary;
  for (const Figure ratio :
       {s.utilization, s.load_balance, s.spatial_imbalance, s.temporal_imbalance, s.energy_coverage})
    RC_ASSERT(ratio.value_or(0) >= 0 && ratio.value_or(0) <= 1);
  const Activity& a = card.activity;
  if (a.idle)
    RC_ASSERT(std::abs(*a.compute + a.communication.value_or(0) + a.io.value_or(0) + a.mixed.value_or(0) + *a.idle -
                       1) < 1e-9);
  const std::string json = encode_card(card);
  RC_ASSERT(encode_card(must(decode_card(encode_card(card, true)))) == json);
}

}  // namespace
}  // namespace gpuward::report
