#pragma once

#include <mutex>

#include "analysis/infiniband/report.hpp"
#include "analysis/roce/cable.hpp"

namespace gpuward::hub {

// A snapshot of all NICs and switches, and of the cables between them. The cables point into the snapshot.
struct Cabling {
  std::map<std::string, std::shared_ptr<const fabric::NodeFabric>, NaturalOrder> nodes;
  roce::Switches switches;
  std::vector<roce::Cable> cables;
  // The node is empty for an address that several nodes have, such as a container bridge's.
  std::map<std::string, std::string> node_by_address;
};

// Holds the latest state of every node's NICs and of every switch in memory. Thread-safe.
class FabricRegistry {
 public:
  FabricRegistry(std::map<std::string, fabric::NodeFabric> stored, std::span<const switches::Settings> configured);

  void ingest(const std::string& node, fabric::NodeFabric fabric);
  void forget(const std::string& node);
  // `index` is the switch's position in the config. Counters are compared with its previous reading.
  void set_switch(size_t index, switches::Switch read);

  // Returns the same snapshot until something changes.
  std::shared_ptr<const Cabling> cabling();

  void set_scan(std::shared_ptr<const infiniband::JudgedScan> scan);
  // Returns the latest scan of the InfiniBand fabric, or null if there has been none.
  std::shared_ptr<const infiniband::JudgedScan> scan();
  // Adds its switch port to each finding about a NIC that a scan has seen.
  void name_switch_ports(Findings& findings);

 private:
  std::mutex mutex_;
  Cabling latest_;  // Its cables are not filled in.
  std::shared_ptr<const Cabling> snapshot_;
  std::shared_ptr<const infiniband::JudgedScan> scan_;
};

}  // namespace gpuward::hub
