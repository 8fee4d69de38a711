#include "sources/network/infiniband/helper/attributes.hpp"

#include <infiniband/mad.h>

#include <algorithm>
#include <bit>

namespace gpuward::infiniband {
namespace {

constexpr uint32_t kHasExtendedSpeeds = 1 << 14;
constexpr uint32_t kPhysicalDisabled = 3, kPhysicalLinkUp = 5, kLogicalActive = 4;

// In the order of Count.
constexpr std::pair<MAD_FIELDS, MAD_FIELDS> kCountFields[] = {{IB_PC_ERR_SYM_F, IB_PC_EXT_ERR_SYM_F},
                                                              {IB_PC_LINK_RECOVERS_F, IB_PC_EXT_LINK_RECOVERS_F},
                                                              {IB_PC_ERR_RCV_F, IB_PC_EXT_ERR_RCV_F},
                                                              {IB_PC_ERR_LOCALINTEG_F, IB_PC_EXT_ERR_LOCALINTEG_F},
                                                              {IB_PC_ERR_EXCESS_OVR_F, IB_PC_EXT_ERR_EXCESS_OVR_F},
                                                              {IB_PC_XMT_DISCARDS_F, IB_PC_EXT_XMT_DISCARDS_F},
                                                              {IB_PC_LINK_DOWNED_F, IB_PC_EXT_LINK_DOWNED_F},
                                                              {IB_PC_XMT_WAIT_F, IB_PC_EXT_XMT_WAIT_F}};

// Each of these is a set of bits, of which the best counts.
Rate rate_of(uint32_t widths, uint32_t speeds, uint32_t extended_speeds) {
  constexpr int kLanesOfBit[] = {1, 4, 8, 12, 2};
  Rate rate;
  for (size_t bit = 0; bit < std::size(kLanesOfBit); ++bit) {
    if (widths >> bit & 1) rate.lanes = std::max(rate.lanes, kLanesOfBit[bit]);
  }
  const auto step = extended_speeds != 0 ? static_cast<uint32_t>(Speed::Qdr) + std::bit_width(extended_speeds & 0xf)
                                         : std::bit_width(speeds & 0x7);
  rate.speed = static_cast<Speed>(step);
  return rate;
}

}  // namespace

void read_port_info(uint8_t* data, uint32_t capabilities, Port& port) {
  const auto field = [&](MAD_FIELDS which) { return mad_get_field(data, 0, which); };
  const auto extended = [&](MAD_FIELDS which) { return capabilities & kHasExtendedSpeeds ? field(which) : 0; };
  const uint32_t physical = field(IB_PORT_PHYS_STATE_F);
  if (physical != kPhysicalLinkUp) {
    port.state = physical == kPhysicalDisabled ? State::Disabled : State::Down;
    return;
  }
  port.state = field(IB_PORT_STATE_F) >= kLogicalActive ? State::Active : State::Initializing;
  port.rate = rate_of(field(IB_PORT_LINK_WIDTH_ACTIVE_F), field(IB_PORT_LINK_SPEED_ACTIVE_F),
                      extended(IB_PORT_LINK_SPEED_EXT_ACTIVE_F));
  port.supported = rate_of(field(IB_PORT_LINK_WIDTH_SUPPORTED_F), field(IB_PORT_LINK_SPEED_SUPPORTED_F),
                           extended(IB_PORT_LINK_SPEED_EXT_SUPPORTED_F));
}

void read_counters(uint8_t* data, Port& port) {
  for (size_t i = 0; i < std::size(kCountFields); ++i) port.counts[i] = mad_get_field(data, 0, kCountFields[i].first);
}

void read_extended_counters(uint8_t* data, bool has_errors, Port& port) {
  port.counts[static_cast<size_t>(Count::TransmitData)] = mad_get_field64(data, 0, IB_PC_EXT_XMT_BYTES_F);
  port.has_extended_counts = has_errors;
  for (size_t i = 0; has_errors && i < std::size(kCountFields); ++i)
    port.counts[i] = mad_get_field64(data, 0, kCountFields[i].second);
}

bool read_partition_keys(const uint8_t* data, Port& port) {
  constexpr uint16_t kWithoutMembership = 0x7fff;
  uint16_t key = 0;
  for (size_t at = 0; at < IB_SMP_DATA_SIZE; at += 2) {
    key = static_cast<uint16_t>(data[at] << 8 | data[at + 1]);
    if (key & kWithoutMembership) port.partition_keys.push_back(key);
  }
  std::ranges::sort(port.partition_keys);
  return (key & kWithoutMembership) != 0;
}

}  // namespace gpuward::infiniband
