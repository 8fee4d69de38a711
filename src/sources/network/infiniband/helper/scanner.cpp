#include "sources/network/infiniband/helper/scanner.hpp"

#include <algorithm>
#include <cstring>

#include "sources/network/infiniband/helper/attributes.hpp"

namespace gpuward::infiniband {
namespace {

// The lane for subnet management has no flow control, so its window is the smaller.
constexpr size_t kDirectedWindow = 16;
constexpr size_t kCountersWindow = 64;
constexpr int kMaxHops = 32;
constexpr int kMaxKeyBlocks = 4;
constexpr int kMaxUnicastLid = 0xbfff;
constexpr uint32_t kIsManager = 1 << 1;
constexpr uint32_t kManagerIsMaster = 3;
constexpr uint32_t kHasExtendedCounters = 1 << 9 | 1 << 10;
constexpr uint32_t kHasExtendedErrors = 1 << 1;

}  // namespace

void Scanner::ask(size_t index, uint16_t attribute, int modifier, int through_port) {
  pacer_->add(index, {Query::Route::Directed, attribute, static_cast<uint32_t>(modifier), through_port});
}

std::optional<ib_portid_t> Scanner::address_of(size_t index, const Query& query) const {
  if (index == found_.size()) return ib_portid_t{};  // The local device, before it has answered.
  const Found& found = found_[index];
  if (query.route == Query::Route::Counters) return ib_portid_t{.lid = found.lid};
  ib_portid_t address{.drpath = found.path};
  if (query.through_port == 0) return address;
  // The link may have been found from its other end meanwhile.
  if (found.device.find(query.through_port)->is_linked() || found.path.cnt == kMaxHops) return std::nullopt;
  address.drpath.p[++address.drpath.cnt] = static_cast<uint8_t>(query.through_port);
  return address;
}

void Scanner::on_node_info(size_t from, int through_port, uint8_t* data) {
  const bool is_switch = mad_get_field(data, 0, IB_NODE_TYPE_F) == IB_NODE_SWITCH;
  const Guid guid = mad_get_field64(data, 0, is_switch ? IB_NODE_GUID_F : IB_NODE_PORT_GUID_F);
  const auto entered_by = static_cast<int>(mad_get_field(data, 0, IB_NODE_LOCAL_PORT_F));
  const auto [entry, is_new] = indexes_.try_emplace(guid, found_.size());
  const size_t index = entry->second;
  if (is_new) {
    Found& found = found_.emplace_back(Found{.device = {guid, is_switch},
                                             .port_count = static_cast<int>(mad_get_field(data, 0, IB_NODE_NPORTS_F)),
                                             .entered_by = entered_by});
    if (through_port == 0) {
      subnets_.push_back({guid});
    } else {
      found.path = found_[from].path;
      found.path.p[++found.path.cnt] = static_cast<uint8_t>(through_port);
    }
    ask(index, IB_ATTR_PORT_INFO, is_switch ? 0 : entered_by);
    ask(index, IB_ATTR_NODE_DESC);
    if (!is_switch) ask(index, IB_ATTR_PKEY_TBL);
    if (is_switch && reads_routes_) ask(index, IB_ATTR_SWITCH_INFO);
  }
  if (through_port == 0) return;
  found_[from].device.find_or_add(through_port).peer = {guid, entered_by};
  found_[index].device.find_or_add(entered_by).peer = {found_[from].device.guid, through_port};
}

void Scanner::on_port_info(size_t index, int number, uint8_t* data) {
  Found& found = found_[index];
  Device& device = found.device;
  if (number == 0 || !device.is_switch) {
    found.lid = static_cast<int>(mad_get_field(data, 0, IB_PORT_LID_F));
    found.capabilities = mad_get_field(data, 0, IB_PORT_CAPMASK_F);
    if (found.capabilities & kIsManager) {
      subnets_.back().managers.push_back({{device.guid, number}});
      ask(index, IB_ATTR_SMINFO);
    }
  }
  if (device.is_switch && number == 0) {
    for (int port = 1; port <= found.port_count; ++port) ask(index, IB_ATTR_PORT_INFO, port);
    return;
  }
  Port& port = device.find_or_add(number);
  read_port_info(data, found.capabilities, port);
  if (!device.is_switch) port.lid = found.lid;
  if (port.state >= State::Initializing && !port.is_linked()) ask(index, IB_ATTR_NODE_INFO, 0, number);
}

void Scanner::on_directed(size_t index, const Query& query, uint8_t* data) {
  const auto modifier = static_cast<int>(query.modifier);
  if (query.attribute == IB_ATTR_NODE_INFO) return on_node_info(index, query.through_port, data);
  if (query.attribute == IB_ATTR_PORT_INFO) return on_port_info(index, modifier, data);
  Found& found = found_[index];
  const std::string_view bytes(reinterpret_cast<const char*>(data), IB_SMP_DATA_SIZE);
  if (query.attribute == IB_ATTR_NODE_DESC) {
    found.device.description = bytes.substr(0, bytes.find('\0'));
  } else if (query.attribute == IB_ATTR_PKEY_TBL) {
    if (read_partition_keys(data, found.device.find_or_add(found.entered_by)) && modifier + 1 < kMaxKeyBlocks)
      ask(index, IB_ATTR_PKEY_TBL, modifier + 1);
  } else if (query.attribute == IB_ATTR_SMINFO) {
    const bool is_master = mad_get_field(data, 0, IB_SMINFO_STATE_F) == kManagerIsMaster;
    for (auto& manager : subnets_.back().managers) {
      if (manager.at.device == found.device.guid) manager.role = is_master ? Role::Master : Role::Standby;
    }
  } else if (query.attribute == IB_ATTR_SWITCH_INFO) {
    const int top = std::min(static_cast<int>(mad_get_field(data, 0, IB_SW_LINEAR_FDB_TOP_F)), kMaxUnicastLid);
    const int blocks = top / IB_SMP_DATA_SIZE + 1;
    found.device.routes.assign(static_cast<size_t>(blocks) * IB_SMP_DATA_SIZE, '\0');
    for (int block = 0; block < blocks; ++block) ask(index, IB_ATTR_LINEARFORWTBL, block);
  } else if (query.attribute == IB_ATTR_LINEARFORWTBL) {
    found.device.routes.replace(size_t{query.modifier} * IB_SMP_DATA_SIZE, IB_SMP_DATA_SIZE, bytes);
  }
}

void Scanner::on_counters(size_t index, const Query& query, uint8_t* data) {
  Found& found = found_[index];
  if (query.attribute != CLASS_PORT_INFO) {
    Port& port = found.device.find_or_add(static_cast<int>(query.modifier));
    return query.attribute == IB_GSI_PORT_COUNTERS ? read_counters(data, port)
                                                   : read_extended_counters(data, found.has_extended_errors, port);
  }
  const bool has_extended = mad_get_field(data, 0, IB_CPI_CAPMASK_F) & kHasExtendedCounters;
  found.has_extended_errors = has_extended && mad_get_field(data, 0, IB_CPI_CAPMASK2_F) & kHasExtendedErrors;
  for (const Port& port : found.device.ports) {
    if (port.state < State::Initializing) continue;
    const auto number = static_cast<uint32_t>(port.number);
    if (!found.has_extended_errors) pacer_->add(index, {Query::Route::Counters, IB_GSI_PORT_COUNTERS, number});
    if (has_extended) pacer_->add(index, {Query::Route::Counters, IB_GSI_PORT_COUNTERS_EXT, number});
  }
}

Result<> Scanner::scan_from(MadPort& local) {
  const size_t first = found_.size(), known_subnets = subnets_.size();
  bool has_answered = false;
  const MadPort::Handler handler{
      std::bind_front(&Scanner::address_of, this), [&](size_t index, const Query& query, uint8_t* data) {
        has_answered = true;
        query.route == Query::Route::Directed ? on_directed(index, query, data) : on_counters(index, query, data);
      }};
  pacer_.emplace(kDirectedWindow);
  ask(first, IB_ATTR_NODE_INFO);
  if (const auto done = local.run(*pacer_, handler); !done) return done;
  if (!has_answered) return failure("the local port does not answer management queries");
  if (subnets_.size() > known_subnets && found_.size() == first + 1) {
    indexes_.erase(found_.back().device.guid);
    found_.pop_back();
    subnets_.pop_back();
    return failure("nothing answers behind the local port; its cable is down, or the fabric requires an M_Key");
  }

  pacer_.emplace(kCountersWindow);
  for (size_t index = first; index < found_.size(); ++index) {
    if (found_[index].lid != 0) pacer_->add(index, {Query::Route::Counters, CLASS_PORT_INFO});
  }
  return local.run(*pacer_, handler);
}

Scan Scanner::finish() && {
  Scan scan{.subnets = std::move(subnets_)};
  scan.devices.reserve(found_.size());
  for (auto& found : found_) scan.devices.push_back(std::move(found.device));
  scan.sort_devices();
  return scan;
}

}  // namespace gpuward::infiniband
