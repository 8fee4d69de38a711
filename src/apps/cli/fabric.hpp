#pragma once

#include "analysis/infiniband/report.hpp"
#include "analysis/roce/cable.hpp"
#include "apps/cli/commands.hpp"
#include "model/endpoint.hpp"
#include "model/network/lldp.hpp"
#include "model/network/nic.hpp"
#include "model/network/switch.hpp"

namespace gpuward::cli {

struct VerifyOptions {
  Strings files;
  bool fleet = false;
  std::string nodes;
  std::string device;
  Strings ports;
  std::optional<int> tos;
  std::optional<int> mtu;
  std::string intent;
};

struct DropsOptions {
  Strings files;
  double minutes = 60;
  bool packets = false;
};

struct ScanOptions {
  Strings files;
  bool fleet = false;
  bool send = false;
  bool accept = false;
  bool ports = false;
};

Result<int> fabric_scan(const Globals& globals, const Config& config, const ScanOptions& options);
// Returns the scan that `fabric scan` last made on this machine, if there is one.
Result<std::optional<infiniband::Scan>> load_last_scan(const os::Root& root);
// Returns each NIC's switch port from the hub's scan, or else from this machine's. It is empty if there is neither.
std::vector<infiniband::ScanReport::NicView> known_switch_ports(const os::Root& root, const Config& config);

Result<int> fabric_verify(const Globals& globals, const VerifyOptions& options);
Result<int> fabric_drops(const Globals& globals, const DropsOptions& options);
Result<int> fabric_topology(const Globals& globals, const Config& config, const std::string& file);

struct OwnFabric {
  std::string node;
  fabric::NodeFabric fabric;
};
// Reads this node's NICs and queue pairs, as its agent would report them.
Result<OwnFabric> read_own_fabric(const Config& config, const os::Root& root);

// Returns one endpoint for each query, from the hub's snapshots.
Result<std::vector<Endpoint>> ask_for_endpoints(const Config& config, std::span<const EndpointQuery> queries);

// The contents of the files given to `fabric verify`. Each file's format is detected from its content.
struct FabricFiles {
  struct PortNeighbor {
    std::string interface;  // The host's; a capture does not name it.
    fabric::Neighbor neighbor;
  };

  std::optional<fabric::Qos> host;
  std::string host_name;  // The name of the first file that describes a NIC.
  std::vector<PortNeighbor> neighbors;
  std::vector<switches::Switch> switches;
  Strings switch_files;  // Each switch's first file, which names a switch that has no name.
  Strings notes;
};

Result<FabricFiles> read_fabric_files(const Strings& paths);

// The NICs and switches that `fabric verify` compares when it does not use the hub.
struct Layout {
  OwnFabric host;  // If it has no node name, its NICs were built from the files.
  roce::Switches switches;
};

// Takes what the files describe from them, and reads the rest from this node and the configured switches.
Result<Layout> build_layout(const Config& config, const os::Root& root, const VerifyOptions& options,
                            FabricFiles files);

}  // namespace gpuward::cli
