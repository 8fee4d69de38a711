#include <rapidcheck/gtest.h>

#include <set>

#include "analysis/infiniband/history.hpp"
#include "analysis/infiniband/routes.hpp"
#include "analysis/infiniband/rules.hpp"
#include "protocol/scan_codec.hpp"
#include "sources/network/infiniband/pacer.hpp"
#include "sources/network/infiniband/saved_scans.hpp"
#include "tests/support/support.hpp"

namespace gpuward::infiniband {
namespace {

constexpr Guid kLeaf = 100, kSpine = 200, kNic = 1000;

// 16 nodes with two rails, on four leaves whose ports 9 to 12 lead to four spines. NIC R of the node N has the LID 2N +
// R.
class SmallFabric : public testing::Test {
 protected:
  SmallFabric() {
    for (int i = 0; i < 4; ++i) {
      now_.devices.push_back({kLeaf + i, true, fmt::format("leaf{}", i)});
      now_.devices.push_back({kSpine + i, true, fmt::format("spine{}", i)});
    }
    for (int lid = 2; lid < 34; ++lid)
      now_.devices.push_back({kNic + lid, false, fmt::format("gpu{} mlx5_{}", lid / 2, lid % 2)});
    now_.sort_devices();
    for (int lid = 2; lid < 34; ++lid) {
      link({kNic + lid, 1}, {kLeaf + (lid - 2) / 16 * 2 + lid % 2, (lid / 2 - 1) % 8 + 1});
      port({kNic + lid, 1}).lid = lid;
      port({kNic + lid, 1}).partition_keys = {0x8001, 0xffff};
    }
    for (int i = 0; i < 16; ++i) link({kLeaf + i / 4, 9 + i % 4}, {kSpine + i % 4, i / 4 + 1});
    now_.subnets = {{kNic + 2, {{{kNic + 4, 1}, Role::Master}}}};
    EXPECT_THAT(next_scan(), IsEmpty());
  }

  Device& device(Guid guid) { return *std::ranges::find(now_.devices, guid, &Device::guid); }
  Port& port(End at) { return device(at.device).find_or_add(at.port); }
  void link(End a, End b) {
    for (const auto& [own, far] : {std::pair(a, b), std::pair(b, a)}) {
      port(own) = {own.port, State::Active, 0, far, {4, Speed::Ndr}};
      port(own).counts.fill(0);
    }
  }
  void unplug(End at) {
    const End far = port(at).peer;
    for (const End end : {at, far}) port(end) = {end.port, State::Down};
    std::erase_if(now_.devices, [&](const Device& each) { return !each.is_switch && !each.ports[0].is_linked(); });
  }
  void raise(End at, Count count, uint64_t by) { *port(at).counts[static_cast<size_t>(count)] += by; }

  // Returns the findings of a scan a minute after the last, which is read back as it is stored.
  Strings next_scan(double later = kMinute) {
    now_.time += later;
    Scan scan = now_;
    if (fabric_) add_history(must(decode_scan(encode_scan(fabric_->scan()))), scan);
    fabric_.emplace(scan, KnownNics{});
    Strings notes, texts;
    faults_ = judge(*fabric_, {}, notes);
    for (const auto& [found, at] : faults_) texts.emplace_back(trim(found.node + " " + headline(found)));
    return texts;
  }

  Scan now_;
  std::optional<Fabric> fabric_;
  Faults faults_;
};

TEST_F(SmallFabric, ErrorsCountByTheirRiseAndAreForgottenOnceTheyStop) {
  raise({kSpine, 2}, Count::SymbolErrors, 5);
  EXPECT_THAT(next_scan(), IsEmpty());
  raise({kSpine, 2}, Count::SymbolErrors, 700);
  EXPECT_THAT(next_scan(), ElementsAre(HasSubstr("spine0 port 2 (to leaf1 port 9): symbol_error rose by 705")));
  EXPECT_THAT(next_scan(2 * kHour), IsEmpty());
  port({kSpine, 2}).counts[0] = 0;  // Someone else has reset it.
  EXPECT_THAT(next_scan(), IsEmpty());
  port({kSpine, 2}).counts[0] = 65535;
  next_scan();
  EXPECT_THAT(next_scan(2 * kHour), ElementsAre(HasSubstr("has stopped at 65,535")));
}

TEST_F(SmallFabric, AHostThatRebootsIsNoFaultButOneOfItsLinksDroppingIs) {
  const Scan whole = now_;
  for (const End at : {End{kLeaf, 3}, End{kLeaf + 1, 3}}) unplug(at);
  EXPECT_THAT(next_scan(), IsEmpty());
  now_.devices = whole.devices;
  for (const End at : {End{kLeaf, 3}, End{kLeaf + 1, 3}})
    raise(at, Count::LinkDowns, 1), raise(at, Count::SymbolErrors, 9000);
  EXPECT_THAT(next_scan(), IsEmpty());
  raise({kLeaf, 4}, Count::LinkDowns, 2);
  unplug({kLeaf + 3, 8});
  EXPECT_THAT(next_scan(), ElementsAre("gpu16 mlx5_1/1 (to leaf3 port 8): the link is down",
                                       "gpu4 mlx5_0/1 (to leaf0 port 4): the link dropped 2 times in 60 s"));
}

TEST_F(SmallFabric, OnlyAPortThatWaitsFarMoreThanTheOthersIsCongested) {
  for (int number = 9; number <= 12; ++number) raise({kLeaf, number}, Count::TransmitWait, 900'000'000);
  EXPECT_THAT(next_scan(), IsEmpty());
  for (int number = 9; number <= 12; ++number) raise({kLeaf, number}, Count::TransmitData, 900'000'000);
  raise({kLeaf, 10}, Count::TransmitWait, 1'800'000'000);
  EXPECT_THAT(next_scan(), ElementsAre(HasSubstr("leaf0 port 10 waits to send for 30,000,000 ticks a second")));
}

TEST_F(SmallFabric, AMissingPartitionKeyIsAFaultAndAnotherTenantIsNot) {
  for (const int lid : {20, 22}) port({kNic + lid, 1}).partition_keys = {0x8002, 0xffff};
  port({kNic + 7, 1}).partition_keys = {0xffff};
  EXPECT_THAT(next_scan(), ElementsAre("gpu3 mlx5_1/1 (to leaf1 port 3): it has the partition keys 0xffff, where its "
                                       "peers have 0x8001, 0xffff"));
}

TEST_F(SmallFabric, AFailoverIsNoFaultButTwoMastersOrRestlessOnesAre) {
  auto& managers = now_.subnets[0].managers;
  managers.push_back({{kNic + 6, 1}, Role::Standby});
  for (int change = 1; change <= 3; ++change) {
    std::swap(managers[0].role, managers[1].role);
    EXPECT_EQ(next_scan().size(), change / 3);
  }
  EXPECT_THAT(faults_.at(0).finding.summary, HasSubstr("changed 3 times in a day"));
  managers[0].role = Role::Master;
  EXPECT_THAT(next_scan(2 * kDay),
              ElementsAre(HasSubstr("2 subnet managers are masters at once, on gpu2 mlx5_0/1 (leaf0 port 2)")));
}

TEST_F(SmallFabric, RoutesFollowTheForwardingTablesUnlessRoutingIsAdaptive) {
  // Each leaf sends to the node N through the spine N % 4.
  for (Device& each : now_.devices) {
    for (int lid = 0; each.is_switch && lid < 34; ++lid) {
      const End home = lid < 2 ? End{} : port({kNic + lid, 1}).peer;
      const auto out = each.guid >= kSpine        ? static_cast<int>(home.device - kLeaf + 1)
                       : each.guid == home.device ? home.port
                                                  : 9 + lid / 2 % 4;
      each.routes.push_back(static_cast<char>(out));
    }
  }
  raise({kSpine + 1, 1}, Count::SymbolErrors, 700);
  ASSERT_EQ(next_scan().size(), 1);
  EXPECT_THAT(count_routes(*fabric_, faults_, {"gpu1", "gpu9"}, {}, false), ElementsAre(2));
  EXPECT_THAT(count_routes(*fabric_, faults_, {"gpu2", "gpu10"}, {}, false), ElementsAre(0));
  EXPECT_THAT(count_routes(*fabric_, faults_, {"gpu2", "gpu10"}, {}, true), ElementsAre(testing::Gt(0)));
  EXPECT_THAT(count_routes(*fabric_, faults_, {"gpu1", "gpu5"}, {}, true), ElementsAre(0));
}

TEST_F(SmallFabric, AStoredScanComesBackWholeAndACutOneIsRefused) {
  unplug({kLeaf, 9});
  raise({kSpine, 2}, Count::SymbolErrors, 700);
  next_scan();
  const std::string bytes = encode_scan(fabric_->scan());
  EXPECT_EQ(must(decode_scan(bytes)), fabric_->scan());
  for (size_t size = 0; size < bytes.size(); size += 7) EXPECT_FALSE(decode_scan(bytes.substr(0, size))) << size;
}

TEST(SavedScans, OtherTextIsRefusedWithTheToolsThatAreRead) {
  EXPECT_THAT(SavedScans().add("JobID|State\n7|FAILED\n").error().message(), HasSubstr("ibnetdiscover"));
}

RC_GTEST_PROP(Pacer, AsksEachDeviceOneThingAtATimeAndGivesUpOnlyOnTheDead, (const std::vector<uint8_t>& devices)) {
  constexpr size_t kWindow = 4, kDead = 0;
  Pacer<size_t> pacer(kWindow);
  std::map<size_t, int> wanted, asked;
  for (const size_t device : devices) pacer.add(device % 9, device), ++wanted[device % 9];
  std::set<size_t> busy;
  do {
    while (const auto next = pacer.next()) {
      RC_ASSERT(busy.insert(next->first).second);
      ++asked[next->first];
    }
    RC_ASSERT(busy.size() <= kWindow);
    if (busy.empty()) break;
    const size_t device = *rc::gen::elementOf(busy);
    busy.erase(device);
    pacer.finish(device, device != kDead);
  } while (true);
  if (wanted.contains(kDead)) wanted[kDead] = std::min(wanted[kDead], Pacer<size_t>::kMaxUnanswered);
  RC_ASSERT(asked == wanted);
}

}  // namespace
}  // namespace gpuward::infiniband
