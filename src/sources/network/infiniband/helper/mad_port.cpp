#include "sources/network/infiniband/helper/mad_port.hpp"

#include <infiniband/umad.h>

#include <cstring>

#include "base/os/files.hpp"

namespace gpuward::infiniband {
namespace {

constexpr int kTimeoutMs = 250;
constexpr int kRetries = 2;
// The kernel returns a query itself when it has timed out, so this wait ends only if the local port is broken.
constexpr int kReceiveTimeoutMs = 10'000;

struct alignas(8) Datagram {
  uint8_t bytes[sizeof(ib_user_mad) + IB_MAD_SIZE]{};
};

}  // namespace

Result<MadPort> MadPort::open(std::string device, int port) {
  int classes[] = {IB_SMI_DIRECT_CLASS, IB_PERFORMANCE_CLASS};
  MadPort opened;
  opened.port_.reset(mad_rpc_open_port(device.empty() ? nullptr : device.data(), port, classes, std::size(classes)));
  if (opened.port_) return opened;
  return failure("cannot open {} for management: {}; it needs root, the module ib_umad, and /dev/infiniband",
                 device.empty() ? "an InfiniBand port" : fmt::format("{}/{}", device, port), os::last_error());
}

Result<> MadPort::send(const Query& query, ib_portid_t address) {
  const bool is_directed = query.route == Query::Route::Directed;
  ib_rpc_t call{.mgtclass = is_directed ? IB_SMI_DIRECT_CLASS : IB_PERFORMANCE_CLASS,
                .method = IB_MAD_METHOD_GET,
                .attr = {query.attribute, is_directed ? query.modifier : 0},
                .dataoffs = is_directed ? IB_SMP_DATA_OFFS : IB_PC_DATA_OFFS,
                .datasz = is_directed ? IB_SMP_DATA_SIZE : IB_PC_DATA_SZ,
                .trid = ++transaction_};
  uint8_t data[IB_PC_DATA_SZ]{};
  if (!is_directed) {
    mad_set_field(data, 0, IB_PC_PORT_SELECT_F, query.modifier);
    address.qp = 1;
    address.qkey = IB_DEFAULT_QP1_QKEY;
  }
  Datagram datagram;
  if (mad_build_pkt(datagram.bytes, &call, &address, nullptr, data) < 0 ||
      umad_send(mad_rpc_portid(port_.get()), mad_rpc_class_agent(port_.get(), call.mgtclass), datagram.bytes,
                IB_MAD_SIZE, kTimeoutMs, kRetries) < 0) {
    return failure("cannot send a management datagram: {}", os::last_error());
  }
  return {};
}

Result<> MadPort::run(Pacer<Query>& pacer, const Handler& handler) {
  std::map<uint32_t, std::pair<size_t, Query>> sent;  // By transaction.
  while (true) {
    while (const auto next = pacer.next()) {
      const auto address = handler.address(next->first, next->second);
      if (!address) {
        pacer.finish(next->first, true);
        continue;
      }
      if (const auto done = send(next->second, *address); !done) return done;
      sent.emplace(transaction_, *next);
    }
    if (sent.empty()) return {};

    Datagram datagram;
    int length = IB_MAD_SIZE;
    if (umad_recv(mad_rpc_portid(port_.get()), datagram.bytes, &length, kReceiveTimeoutMs) < 0)
      return failure("cannot receive a management datagram: {}", os::last_error());
    auto* mad = static_cast<uint8_t*>(umad_get_mad(datagram.bytes));
    // The kernel puts a number of its own in the upper half.
    const auto entry = sent.extract(static_cast<uint32_t>(mad_get_field64(mad, 0, IB_MAD_TRID_F)));
    if (!entry) continue;
    const auto& [device, query] = entry.mapped();
    const bool is_answered = umad_status(datagram.bytes) == 0;
    // Silence from behind a port says nothing about the switch that has the port.
    pacer.finish(device, is_answered || query.through_port != 0);
    static_assert(IB_SMP_DATA_OFFS == IB_PC_DATA_OFFS);
    if (is_answered && mad_get_field(mad, 0, IB_DRSMP_STATUS_F) == 0)
      handler.on_answer(device, query, mad + IB_SMP_DATA_OFFS);
  }
}

}  // namespace gpuward::infiniband
