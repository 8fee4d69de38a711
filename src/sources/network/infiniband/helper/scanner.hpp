#pragma once

#include <unordered_map>

#include "model/network/infiniband.hpp"
#include "sources/network/infiniband/helper/mad_port.hpp"

namespace gpuward::infiniband {

// Scans the subnets behind this machine's ports into one Scan. Not thread-safe.
//
// It finds the devices itself. libibnetdisc has one queue for the whole fabric, so any parallelism that it is given
// lands on one switch at a time, and a dead switch holds up the rest.
class Scanner {
 public:
  explicit Scanner(bool reads_routes) : reads_routes_(reads_routes) {}

  // It does nothing if an earlier port has reached this one's subnet.
  Result<> scan_from(MadPort& local);
  Scan finish() &&;

 private:
  struct Found {
    Device device;
    ib_dr_path_t path{};
    int port_count = 0;
    int entered_by = 0;
    int lid = 0;
    uint32_t capabilities = 0;
    bool has_extended_errors = false;
  };

  std::optional<ib_portid_t> address_of(size_t index, const Query& query) const;
  void on_directed(size_t index, const Query& query, uint8_t* data);
  void on_node_info(size_t from, int through_port, uint8_t* data);
  void on_port_info(size_t index, int number, uint8_t* data);
  void on_counters(size_t index, const Query& query, uint8_t* data);
  void ask(size_t index, uint16_t attribute, int modifier = 0, int through_port = 0);

  const bool reads_routes_;
  std::deque<Found> found_;
  std::unordered_map<Guid, size_t> indexes_;
  std::vector<Subnet> subnets_;
  std::optional<Pacer<Query>> pacer_;
};

}  // namespace gpuward::infiniband
