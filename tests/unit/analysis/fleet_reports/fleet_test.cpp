#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "analysis/fleet_reports/advice.hpp"
#include "analysis/fleet_reports/chargeback.hpp"
#include "analysis/fleet_reports/cooling.hpp"
#include "analysis/fleet_reports/incidents.hpp"
#include "analysis/fleet_reports/inventory.hpp"
#include "services/maintenance/power.hpp"
#include "services/maintenance/repair.hpp"
#include "services/maintenance/rollout.hpp"
#include "sources/host/thermals.hpp"
#include "sources/scheduler/kubernetes/devices.hpp"
#include "tests/support/receiver.hpp"

namespace gpuward::fleet {
namespace {

Json json_of(const View& view) { return Json::parse(encode_view(view)); }

RC_GTEST_PROP(Bill, AdjacentPeriodsAddUpExactly, ()) {
  const int64_t cut = *rc::gen::inRange(1, 100'000);
  std::vector<Bill> bills;
  for (const Period period : {Period{0, cut}, Period{cut, 200'000}, Period{0, 200'000}})
    bills.emplace_back(period, "account", CostSettings{}, nullptr);
  for (int jobs = *rc::gen::inRange(0, 50); jobs > 0; --jobs) {
    const int64_t start = *rc::gen::inRange(0, 100'000);
    const Allocation held{.account = "a",
                          .parts = *rc::gen::element(kWholeGpu, 8 * kWholeGpu, kWholeGpu / 7),
                          .start = start,
                          .end = start + *rc::gen::inRange(0, 150'000)};
    for (auto& bill : bills) bill.add(held);
  }
  const auto sevenths = [&](size_t i) {
    return std::llround(7 * json_of(bills[i].chargeback())["gpu_seconds"].get<double>());
  };
  RC_ASSERT(sevenths(0) + sevenths(1) == sevenths(2));
}

TEST(Bill, AMigInstanceCostsTheLargerOfItsSharesAndTheLongestRateApplies) {
  for (const auto& [type, share] : {std::pair("a100", 1.0),
                                    {"a100_1g.10gb", 1 / 7.0},
                                    {"a100_40gb_1g.10gb", 0.25},
                                    {"3g.40gb", 0.5},
                                    {"4g.40gb", 4 / 7.0},
                                    {"a30_2g.12gb", 0.5}})
    EXPECT_DOUBLE_EQ(static_cast<double>(parts_of(type)) / kWholeGpu, share) << type;
  const CostSettings cost{.rates = {{"a10", 1}, {"a100", 2}, {"a100_80gb", 3}}};
  EXPECT_EQ(rate_of("NVIDIA A100-SXM4-40GB", cost), 2);
  EXPECT_EQ(rate_of("nvidia_a100_80gb_pcie", cost), 3);
  EXPECT_EQ(rate_of("a1000", cost), std::nullopt);
}

TEST(Windows, HoursPastMidnightBelongToTheDayOnWhichTheyStart) {
  Zone zone;
  const auto is_open_on = [&](int day, int hour) {  // The 5th is a Monday.
    return is_open({"Mon-Fri 22:00-06:00"}, zone.moment_of(std::llround(utc_seconds(2026, 1, day, hour, 0, 0))), zone);
  };
  EXPECT_EQ(std::vector({is_open_on(5, 3), is_open_on(5, 22), is_open_on(6, 6), is_open_on(10, 5), is_open_on(10, 23)}),
            std::vector({false, true, false, true, false}));
  for (const auto* text : {"", "Mo", "22:00", "25:00-01:00", "01:00-01:00"}) EXPECT_FALSE(read_window(text)) << text;
}

RC_GTEST_PROP(Power, TheFormerLimitComesBackWhereverACrashFalls, ()) {
  const double former = *rc::gen::element(700.0, 600.0, 350.0);
  maintenance::PowerLimits gpu{"GPU-a", former, 700, 300, 700};
  std::optional<maintenance::PowerCap> record;
  const auto apply = [&](std::optional<double> ratio, int steps) {
    const auto step = maintenance::plan_power(gpu, record, ratio);
    if (steps > 0 && step.keep) record = step.keep;
    if (steps > 1) gpu.now_w = step.set_w.value_or(gpu.now_w);
    if (steps > 2 && !step.keep) record.reset();
  };
  for (int turns = *rc::gen::inRange(0, 12); turns > 0; --turns) {
    apply(*rc::gen::element<std::optional<double>>(std::nullopt, 0.3, 0.7, 0.9), *rc::gen::element(1, 2, 3));
    RC_ASSERT(gpu.now_w >= 300 && gpu.now_w <= former);
  }
  apply(std::nullopt, 3);
  RC_ASSERT(gpu.now_w == former && !record);
}

TEST(Repairs, EachIsTriedOnceAndThenEscalatedToAnOperator) {
  using enum maintenance::Repair;
  remediation::Drain drain;
  drain.causes.emplace_back().finding.action = Action::ResetGpu;
  const RepairSettings both{.reset_gpus = true, .reboot = true};
  EXPECT_EQ(maintenance::next_repair(drain, false, {}, 0), Nothing);
  EXPECT_EQ(maintenance::next_repair(drain, false, both, 0), Reset);
  drain.repairs = {"reset"}, drain.repaired_at = 0;
  EXPECT_EQ(maintenance::next_repair(drain, true, both, 1), Verify);
  EXPECT_EQ(maintenance::next_repair(drain, false, both, 59), Nothing);
  EXPECT_EQ(maintenance::next_repair(drain, false, both, 61), Reboot);
  drain.repairs.emplace_back("reboot");
  EXPECT_EQ(maintenance::next_repair(drain, false, both, 800), Nothing);
  EXPECT_EQ(maintenance::next_repair(drain, false, both, 901), Hold);
}

TEST(Rollouts, APercentageIsOfThePoweredUpGpuNodes) {
  const std::vector<NodeStatus> cluster{{"a", {"idle"}},
                                        {"b", {"down"}},
                                        {.name = "cpu", .states = {"idle"}, .has_gpus = false},
                                        {"cloud", {"idle", "powered_down"}}};
  EXPECT_EQ(maintenance::next_to_start({.max_out = "50%", .nodes = {{"a"}}}, cluster), std::nullopt);
  EXPECT_EQ(maintenance::next_to_start({.max_out = "100%", .nodes = {{"a"}}}, cluster), 0);
}

TEST(Rollouts, TheLimitCountsNodesThatAreAlreadyDownAndIdleNodesGoFirst) {
  const std::vector<NodeStatus> cluster{{"a", {"allocated"}}, {"b", {"idle"}}, {"c", {"down"}}, {"d", {"idle"}}};
  Rollout rollout{.max_out = "1", .nodes = {{"a"}, {"b"}, {"c"}}};
  EXPECT_EQ(maintenance::next_to_start(rollout, cluster), std::nullopt);
  rollout.max_out = "75%";
  EXPECT_EQ(maintenance::next_to_start(rollout, cluster), 1);
  rollout.nodes[1].stage = Stage::Draining;
  EXPECT_EQ(maintenance::next_to_start(rollout, cluster), 0);
  rollout.nodes[1].stage = Stage::Failed;
  EXPECT_EQ(maintenance::next_to_start(rollout, cluster), std::nullopt);
}

TEST(Incidents, AFlappingFaultAndItsEffectsAreNotifiedOnce) {
  Finding warning = finding(Rule::Xid, "a", "").as(Verdict::Warn),
          fault = finding(Rule::Xid, "b", "").as(Verdict::Critical);
  warning.node = fault.node = "gpu1";
  Incidents incidents;
  Strings reported;
  double now = 0;
  for (const Findings& open :
       std::vector<Findings>{{warning}, {}, {warning}, {warning, fault}, {fault}, {}, {}, {}, {}}) {
    for (const auto& news : advance(incidents, open, {}, now += 60))
      reported.push_back(fmt::format("{} {}", now, news.state));
  }
  EXPECT_THAT(reported, ElementsAre("60 open", "240 escalated", "480 resolved"));
}

TEST(Cooling, OneHotNodeIsItsOwnFaultAndHalfARackIsTheRacks) {
  Racks racks({});
  for (const auto* node : {"a", "b", "c", "d"}) racks.ingest(node, {.rack = "r1", .inlet_c = 20}, false, 0);
  racks.ingest("a", {.rack = "r1", .inlet_c = 20}, true, 60);
  EXPECT_THAT(racks.findings(60), IsEmpty());
  racks.ingest("b", {.rack = "r1", .inlet_c = 26}, false, 90);
  EXPECT_THAT(brief(racks.findings(90)), ElementsAre("critical rack.cooling r1"));
  EXPECT_THAT(racks.findings(1000), IsEmpty());
}

TEST(Cooling, OnlyTheRoomsAirCountsAsTheInlet) {
  host::CoolingReadings air;
  host::add_bmc_sensors(
      "1,Inlet Temp,Temperature,24.00,C,'OK'\n2,PSU1 Inlet,Temperature,41.00,C,'OK'\n"
      "3,Fan1,Fan,8400.00,RPM,'OK'\n4,Fan2,Fan,N/A,RPM,N/A\n",
      air);
  EXPECT_EQ(air.inlet_c, 24);
  EXPECT_THAT(air.fan_rpm, ElementsAre(testing::Pair("Fan1", 8400)));
}

TEST(Inventory, APartThatComesFromAnotherNodeHasMoved) {
  const Part old{"gpu", "1", "slot0"}, spare{"gpu", "2", "slot0", "", "", {{"vbios", "b"}}};
  Strings reported;
  for (const auto& change : changes_between("n1", {old}, {spare}, 0, [](const Part&) {
         return PlacedPart{"n2", {"gpu", "2", "slot5", "", "", {{"vbios", "a"}}}};
       }))
    reported.push_back(fmt::format("{} {} {}", change.id, change.change, change.detail));
  EXPECT_THAT(reported,
              ElementsAre("1 removed from slot0", "2 moved from n2 slot5 to slot0", "2 updated vbios a to b"));
}

TEST(Advice, EachKindHasItsEvidenceAndItsSaving) {
  report::Summary light{.gpus = 1,
                        .nodes = 1,
                        .gpu_model = "NVIDIA A100-SXM4-80GB",
                        .duration_s = 36000,
                        .gpu_hours = 10,
                        .utilization = 0.1,
                        .peak_memory_mib = 9000,
                        .memory_total_mib = 81920,
                        .sm_active_p95 = 0.1};
  report::Summary bursty = light, hot = light;
  bursty.sm_active_p95 = 0.9;
  hot.gpus = 8, hot.power_limit_w = 400, hot.power_histogram = std::vector<int64_t>(16), hot.power_histogram[15] = 100;
  Advisor advisor({.rate = 2, .kwh = 0.1, .restartable = {"ml"}}, {});
  for (const JobLoad& load : {JobLoad{{.id = "1"}, light}, {{.id = "2"}, bursty}, {{.id = "3", .account = "ml"}, hot}})
    advisor.add(load);
  const Json rows = json_of(advisor.view({}))["rows"];
  // 9,000 MiB would fit a 1g.10gb, but not with the margin.
  EXPECT_EQ(column(rows, "/change"),
            (Json{"use a 1g.20gb", "share a GPU 4 ways", "run on spot capacity", "cap at 280 W"}));
  EXPECT_EQ(rows[0]["saved_cost"], 15);
  EXPECT_NEAR(rows[2]["saved_cost"], 20 * (1 - 0.35 / (1 - 660 / kDay)), 1e-9);
  EXPECT_NEAR(rows[3]["saved_kwh"], 1.075, 1e-9);
}

TEST(Csv, NamesStayTextInASpreadsheet) {
  View view;
  auto& rows = view.sheet("rows", "", {{"name", "Name"}, {"n", "N", Kind::Number}});
  for (const auto* name : {"=1+1", "0012", "3-4", "a,\"b\"", "@x"}) rows.add({name, -1.5});
  EXPECT_EQ(must(csv_of(view, "rows")),
            "name,n\n\"'=1+1\",-1.5\n'0012,-1.5\n'3-4,-1.5\n\"a,\"\"b\"\"\",-1.5\n\"'@x\",-1.5\n");
}

TEST(Pods, AreKnownByTheOutermostCgroupUnderEitherDriver) {
  const std::string uid = "0a1b2c3d-0000-4000-8000-000000000001", other = "ffffffff-0000-4000-8000-000000000002";
  EXPECT_EQ(kube::pod_of("0::/kubepods/burstable/pod" + uid + "/abc/pod" + other), uid);
  EXPECT_EQ(kube::pod_of("0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod0a1b2c3d_0000_4000_8000_"
                         "000000000001.slice/cri-containerd-1.scope"),
            uid);
  EXPECT_EQ(kube::pod_of("0::/user.slice/user-1.slice/pod" + uid), std::nullopt);
}

}  // namespace
}  // namespace gpuward::fleet
