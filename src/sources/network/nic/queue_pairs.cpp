#include "sources/network/nic/queue_pairs.hpp"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/os/netlink.hpp"
#include "model/json.hpp"
#include "sources/network/nic/saved.hpp"

namespace gpuward::fabric {
namespace {

constexpr size_t kMaxQueuePairs = 50'000;
constexpr double kFreshFor = 5 * kMinute;

os::NetlinkRequest dump_of(int command) { return {NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), true}; }

Result<std::vector<std::pair<uint32_t, uint64_t>>> count_by_device() {
  std::vector<std::pair<uint32_t, uint64_t>> counts;
  const auto asked = os::query_netlink(dump_of(RDMA_NLDEV_CMD_RES_GET), [&](std::string_view payload) {
    const os::NetlinkAttributes device(payload);
    for (const auto bytes : device.nested(RDMA_NLDEV_ATTR_RES_SUMMARY).all(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY)) {
      const os::NetlinkAttributes entry(bytes);
      if (entry.text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME) != "qp") continue;
      counts.emplace_back(device.get<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX).value_or(0),
                          entry.get<uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR).value_or(0));
    }
  });
  return asked.map([&] { return counts; });
}

Result<> list(uint32_t index, QueuePairs& into) {
  os::NetlinkRequest request = dump_of(RDMA_NLDEV_CMD_RES_QP_GET);
  request.attributes = {{RDMA_NLDEV_ATTR_DEV_INDEX, std::string(reinterpret_cast<const char*>(&index), sizeof index)}};
  return os::query_netlink(request, [&](std::string_view payload) {
    const os::NetlinkAttributes device(payload);
    for (const auto bytes : device.nested(RDMA_NLDEV_ATTR_RES_QP).all(RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
      const os::NetlinkAttributes entry(bytes);
      const auto number = entry.get<int32_t>(RDMA_NLDEV_ATTR_RES_LQPN);
      const auto pid = entry.get<int32_t>(RDMA_NLDEV_ATTR_RES_PID);
      if (number && pid > 0 && into.size() < kMaxQueuePairs)
        into.push_back({device.text(RDMA_NLDEV_ATTR_DEV_NAME), *number, *pid});
    }
  });
}

}  // namespace

Result<QueuePairs> parse_queue_pairs(const std::string& text) {
  return parse_shallow(text).and_then([](const Json& json) -> Result<QueuePairs> {
    QueuePairs pairs;
    try {
      for (const Json& each : json) {
        if (each.contains("pid")) pairs.push_back({each.at("ifname"), each.at("lqpn"), each.at("pid")});
      }
    } catch (const Json::exception&) {
      return failure("it is not the JSON of `rdma -j res show qp`");
    }
    return pairs;
  });
}

Result<QueuePairs> QueuePairReader::read() {
  if (!root_.is_real()) return read_saved(root_, "rdma-res-qp.json").and_then(parse_queue_pairs);
  const auto counts = count_by_device();
  if (!counts) return failure(counts);
  int seen = 0;
  const bool has_lost_an_owner = std::ranges::any_of(known_, [&](const QueuePair& pair) {
    return std::exchange(seen, pair.pid) != pair.pid && !os::exists(fmt::format("/proc/{}", pair.pid));
  });
  if (*counts == counts_ && !has_lost_an_owner && !fresh_until_.passed()) return known_;
  QueuePairs pairs;
  for (const auto& [index, count] : *counts) {
    if (const auto listed = list(index, pairs); !listed) return failure(listed);
  }
  counts_ = *counts;
  fresh_until_ = os::Deadline::in(kFreshFor);
  known_ = std::move(pairs);
  return known_;
}

}  // namespace gpuward::fabric
