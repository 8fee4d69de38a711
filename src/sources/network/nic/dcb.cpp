#include "sources/network/nic/dcb.hpp"

#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>

#include "base/os/netlink.hpp"

namespace gpuward::fabric {
namespace {

constexpr std::string_view kSource = "DCB netlink";
constexpr std::string_view kPeerSource = "DCBX, through the NIC";

std::optional<std::vector<int>> dscp_map_in(const os::NetlinkAttributes& table) {
  DscpMap map;
  for (const auto bytes : table.all(DCB_ATTR_IEEE_APP)) {
    const auto entry = os::NetlinkAttributes::as<dcb_app>(bytes);
    if (entry && entry->selector == IEEE_8021QAZ_APP_SEL_DSCP) map.set(entry->protocol, entry->priority);
  }
  return map.get();
}

}  // namespace

Dcb parse_dcb(std::string_view payload, bool is_mlx5) {
  const os::NetlinkAttributes ieee =
      os::NetlinkAttributes(payload.substr(std::min(sizeof(dcbmsg), payload.size()))).nested(DCB_ATTR_IEEE);
  Dcb dcb;
  if (const auto pfc = ieee.get<ieee_pfc>(DCB_ATTR_IEEE_PFC)) dcb.own.pfc.learn(priorities_in(pfc->pfc_en), kSource);
  dcb.own.dscp_map.learn(dscp_map_in(ieee.nested(DCB_ATTR_IEEE_APP_TABLE)), kSource);
  if (is_mlx5 && dcb.own.pfc.value) dcb.own.trust.learn(dcb.own.dscp_map.value ? "dscp" : "pcp", kSource);
  // A driver that has received no DCBX reports zeros, whereas a real peer can pause at least one class.
  if (const auto pfc = ieee.get<ieee_pfc>(DCB_ATTR_IEEE_PEER_PFC); pfc && pfc->pfc_cap > 0)
    dcb.peer.pfc.learn(priorities_in(pfc->pfc_en), kPeerSource);
  dcb.peer.dscp_map.learn(dscp_map_in(ieee.nested(DCB_ATTR_IEEE_PEER_APP)), kPeerSource);
  return dcb;
}

Result<Dcb> read_dcb(const std::string& interface, bool is_mlx5) {
  const dcbmsg header{.cmd = DCB_CMD_IEEE_GET};
  Dcb dcb;
  os::NetlinkRequest request{.protocol = NETLINK_ROUTE, .type = RTM_GETDCB, .is_dump = false};
  request.header.assign(reinterpret_cast<const char*>(&header), sizeof header);
  request.attributes = {{DCB_ATTR_IFNAME, interface + '\0'}};
  const auto answered =
      os::query_netlink(request, [&](std::string_view payload) { dcb = parse_dcb(payload, is_mlx5); });
  return answered.map([&] { return dcb; });
}

}  // namespace gpuward::fabric
