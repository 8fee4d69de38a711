#include <gtest/gtest.h>

#include "analysis/report_card/builder.hpp"
#include "analysis/report_card/combine.hpp"
#include "analysis/report_card/job_nccl.hpp"
#include "analysis/report_card/text.hpp"
#include "tests/support/support.hpp"

// Tests of how the card uses the NCCL plugin's measurements. All the series here are made up.
namespace gpuward::report {
namespace {

using enum Channel;
using testing::Contains;
using testing::DoubleNear;
using testing::Optional;

constexpr double kStart = 1.7e9;

auto about(double expected) { return Optional(DoubleNear(expected, 1e-9 + expected * 1e-9)); }

// Ten minutes at full utilisation, with busy links and a GPU for each wait.
Card card_of(const std::vector<double>& waits, double sm_active,
             const std::function<void(CommunicationTally&)>& measure = nullptr, const std::string& id = "7") {
  CardBuilder builder({.title = "Job " + id, .job = JobRecord{.id = id}, .origin = kStart, .allocation_known = true},
                      {});
  for (size_t gpu = 0; gpu < waits.size(); ++gpu) {
    builder.open_gpu({"n1", {.index = static_cast<int>(gpu)}});
    for (int second = 0; second < 600; ++second) {
      Row row;
      row.time = kStart + second;
      row[Utilization] = 1;
      row[SmActive] = sm_active;
      row[NvlinkTransmitRate] = 1e10;
      row[NcclWait] = waits[gpu];
      builder.add(gpu, row);
    }
  }
  if (measure) measure(builder.communication());
  return builder.finish();
}

TEST(Communication, MeasuredTimeReplacesTheEstimateAndTheCardSaysWhich) {
  const Card estimated = card_of({kMissing, kMissing}, 0.6);
  EXPECT_THAT(estimated.activity.mixed, about(1));
  EXPECT_EQ(estimated.activity.communication_measured, 0);
  EXPECT_THAT(render_text(estimated, {}), HasSubstr("communication is estimated from link traffic"));

  const Card serial = card_of({0.4, 0.4}, 0.6);
  EXPECT_THAT(serial.activity.communication, about(0.4));
  EXPECT_THAT(serial.activity.compute, about(0.6));
  EXPECT_THAT(serial.activity.mixed, about(0));
  EXPECT_EQ(serial.headline,
            "The GPUs were busy 100% of the time and inside NCCL for 40%, with 60% of the SMs active.");
  EXPECT_THAT(serial.advice, ElementsAre(HasSubstr("For up to 40% of the time only NCCL ran")));
  EXPECT_THAT(render_text(serial, {}), HasSubstr("communication is measured in NCCL\n"));

  // NCCL's own kernels explain at most 0.1 of this SM activity, and the time outside NCCL 0.6.
  const Card overlapped = card_of({0.4, 0.4}, 0.95);
  EXPECT_THAT(overlapped.activity.mixed, about(0.25));
  EXPECT_THAT(overlapped.activity.communication, about(0.15));
  EXPECT_THAT(overlapped.advice, ElementsAre(HasSubstr("Nothing stands out")));

  const Card partly = card_of({0.4, kMissing}, 0.6);
  EXPECT_THAT(partly.activity.communication_measured, about(0.5));
  EXPECT_THAT(partly.not_measured, Contains("The time inside NCCL on 1 of 2 GPUs."));
}

TEST(Communication, AJobThatMostlyWaitsIsNotOkThoughItReadsAsBusy) {
  const Card waiting = card_of({0.7, 0.7}, 0.35);
  EXPECT_EQ(waiting.verdict, "warn");
  EXPECT_THAT(waiting.advice, ElementsAre(HasSubstr("only NCCL ran")));
  EXPECT_EQ(card_of({0.7, 0.7}, 0.95).verdict, "ok");
  EXPECT_EQ(card_of({0.7, 0.7}, kMissing).verdict, "ok");  // It may all be overlapped.
}

TEST(Communication, PointsAtTheGpuThatWaitsLeast) {
  const Card card = card_of({0.5, 0.1, 0.5, 0.54}, 0.6);
  EXPECT_THAT(card.advice, ElementsAre("n1 GPU 1 was inside NCCL for 10% of the time and the mean GPU for 41%, so the "
                                       "others may be waiting for it. See `gpuward why 7`."));
  EXPECT_THAT(render_text(card, {}), HasSubstr("41% of the time, from 10% on n1 GPU 1 to 54% on n1 GPU 3"));
  ASSERT_EQ(card.timeline.heatmaps.back().name, "nccl_wait");
  EXPECT_EQ(card.timeline.heatmaps.back().percent.at(1).back(), 10);
}

TEST(Communication, ThatIsMissingIsExplainedOnceEvenInAWorkflow) {
  const std::vector<double> none{kMissing, kMissing};
  const std::vector<Card> cards{card_of(none, 0.6), card_of(none, 0.6, nullptr, "8")};
  EXPECT_EQ(cards[0].communication, std::nullopt);
  EXPECT_THAT(cards[0].not_measured,
              Contains("NCCL operations: no rank had the plugin. `gpuward why 7` gives the reason."));
  EXPECT_THAT(workflow_of(cards, "").not_measured, Contains(HasSubstr("NCCL")).Times(1));
  EXPECT_THAT(card_of(none, 0.6, [](auto& tally) { tally.is_instrumented = true; }).not_measured,
              Contains(HasSubstr("the plugin was loaded, but measured none")));
  EXPECT_THAT(card_of({kMissing}, 0.6).not_measured, Not(Contains(HasSubstr("NCCL"))));
}

Card with_all_reduces(double seconds_each) {
  return card_of({0.2, 0.2}, 0.8, [&](CommunicationTally& tally) {
    tally.ranks = 2;
    tally.add(Function::AllReduce, kStart + 5, {1200, 1000, 1000 * seconds_each, 1e11, 1.5e11});
    tally.add(Function::Send, kStart + 5, {.count = 300});
    tally.add_sizes(4096, 300);
    tally.add_sizes(1 << 30, 0);
    tally.add_sizes(INFINITY, 1200);
  });
}

TEST(Communication, GivesEachFunctionsFiguresAndAddsThemUpInAWorkflow) {
  const std::vector<Card> cards{must(decode_card(encode_card(with_all_reduces(0.002)))), with_all_reduces(0.008)};
  const std::string text = render_text(cards[0], {});
  EXPECT_THAT(text, testing::ContainsRegex(
                        "AllReduce +1,200 +100 GB +2.00 ms +50.0 GB/s +75.0 GB/s\n +Send +300 +- +- +- +-\n"));
  EXPECT_THAT(text, HasSubstr("Message sizes: up to 4 KiB: 20%, over 1 GiB: 80%"));
  EXPECT_EQ(cards[0].timeline.step_s, 2);
  EXPECT_THAT(cards[0].communication->functions[0].latency_s_by_step, ElementsAre(std::nullopt, std::nullopt, 0.002));

  const Communication both = workflow_of(cards, "").communication.value();
  EXPECT_EQ(both.functions.at(0).operations, 2400);
  EXPECT_THAT(both.functions.at(0).latency_s, about(0.005));
  EXPECT_THAT(both.functions.at(0).bus_bytes_per_s, about(30e9));
  EXPECT_THAT(both.wait, about(0.2));
  EXPECT_EQ(both.message_sizes.back().operations, 2400);
}

TEST(Communication, IsAbsentFromACardThatWasStoredBeforeIt) {
  const Card card = must(decode_card(R"({"version": 1, "activity": {"communication": 0.25, "idle": 0.75}})"));
  EXPECT_THAT(render_text(card, {}), testing::AllOf(HasSubstr("communication only 25%"), Not(HasSubstr("NCCL"))));
}

series::Block block_of(const std::vector<std::tuple<Metric, series::LabelSet, std::vector<double>>>& all) {
  series::BlockBuilder builder;
  builder.set_times({1000, 2000, 3000, 4000});
  for (const auto& [metric, labels, values] : all) builder.values_of({std::string(info(metric).name)}, labels) = values;
  return builder.take();
}

TEST(Communication, CountsFromZeroAcrossANewAgentAndOnlyTheJobsOwn) {
  const auto of = [](const char* job) -> series::LabelSet {
    return {{"job_id", job}, {"rank", "0"}, {"uuid", "GPU-a"}, {"function", "AllReduce"}};
  };
  const series::Block block = block_of({{Metric::NcclOperations, of("7"), {10, 30, NAN, 5}},
                                        {Metric::NcclTimedOperations, of("7"), {10, 30, NAN, 5}},
                                        {Metric::NcclBytes, of("7"), {4e15, 4e15 - 1000, 4e15, 4e15}},
                                        {Metric::NcclOperations, of("8"), {99, 99, 99, 99}},
                                        {Metric::NcclTimedTime, of("7"), {2, 3, 3, 1}},
                                        {Metric::NcclWaitTime, of("7"), {1, 1.25, 1.25, 0.75}}});
  CommunicationTally tally;
  hub::NcclTotals totals("7");
  totals.add(block, tally);
  totals.add(block, tally);  // As after a clock was set back.
  totals.finish(tally);
  const Communication all = tally.finish({}).value();
  EXPECT_EQ(all.ranks, 1);
  EXPECT_EQ(all.functions.at(0).operations, 35);
  EXPECT_EQ(all.functions.at(0).bytes, 4e15);
  EXPECT_THAT(hub::NcclWaits().shares(block, "7").at("GPU-a"), ElementsAre(0.5, 0.25, testing::IsNan(), 0.75));
  EXPECT_THAT(hub::NcclWaits().shares(block, "8"), IsEmpty());
}

TEST(Communication, CountsOnceWhatARankDidBeforeItMovedToAnotherGpu) {
  const auto on = [](const char* uuid) -> series::LabelSet {
    return {{"job_id", "7"}, {"rank", "0"}, {"uuid", uuid}, {"function", "Send"}};
  };
  CommunicationTally tally;
  hub::NcclTotals totals("7");
  totals.add(block_of({{Metric::NcclOperations, on("GPU-a"), {NAN, NAN, 120, 130}},
                       {Metric::NcclOperations, on("GPU-b"), {NAN, 100, NAN, NAN}},
                       {Metric::NcclOperations, on(""), {50, NAN, NAN, NAN}}}),
             tally);
  EXPECT_EQ(tally.finish({}).value().functions.at(0).operations, 130);
}

}  // namespace
}  // namespace gpuward::report
