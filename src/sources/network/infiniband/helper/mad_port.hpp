#pragma once

#include <infiniband/mad.h>

#include <functional>
#include <map>
#include <memory>

#include "base/result.hpp"
#include "sources/network/infiniband/pacer.hpp"

namespace gpuward::infiniband {

// A management datagram that reads one attribute. There is no way to send one that sets anything.
struct Query {
  enum class Route : uint8_t { Directed, Counters };  // To the subnet agent along a path, or to the counters by LID.

  Route route{};
  uint16_t attribute = 0;
  uint32_t modifier = 0;  // For counters, the port.
  int through_port = 0;   // If set, it goes on to the device behind this port.
};

// The local port from which queries are sent. Not thread-safe.
class MadPort {
 public:
  struct Handler {
    // Returns the address, or nothing if the query is no longer needed.
    std::function<std::optional<ib_portid_t>(size_t device, const Query&)> address;
    // This is called only for a good answer, and may add queries.
    std::function<void(size_t device, const Query&, uint8_t* data)> on_answer;
  };

  // An empty `device` means the first port that is up.
  static Result<MadPort> open(std::string device, int port);

  // Sends all the pacer's queries. It fails only if the local port does.
  Result<> run(Pacer<Query>& pacer, const Handler& handler);

 private:
  MadPort() = default;
  Result<> send(const Query& query, ib_portid_t address);

  std::unique_ptr<ibmad_port, decltype(&mad_rpc_close_port)> port_{nullptr, mad_rpc_close_port};
  uint32_t transaction_ = 0;
};

}  // namespace gpuward::infiniband
