#pragma once

#include <map>
#include <unordered_map>

#include "model/finding.hpp"
#include "model/network/infiniband.hpp"
#include "model/network/nic.hpp"

namespace gpuward::infiniband {

struct HostPort {
  std::string node;
  std::string nic;  // "mlx5_3/1"

  auto operator<=>(const HostPort&) const = default;
};

// The NICs that agents have reported, by their ports' GUIDs.
using KnownNics = std::unordered_map<Guid, HostPort>;
void add_known_nics(const std::string& node, const fabric::NodeFabric& reported, KnownNics& known);

// A scan with a name for every device. It never changes, so it is thread-safe.
class Fabric {
 public:
  // A NIC that no agent has reported is known by its description, if that is like "gpu5 mlx5_3".
  Fabric(Scan scan, const KnownNics& known);

  const Scan& scan() const { return scan_; }
  size_t index_of(const Device& device) const { return static_cast<size_t>(&device - scan_.devices.data()); }
  // Switches that share a description get their GUIDs too.
  const std::string& name_of(const Device& device) const { return names_[index_of(device)]; }
  // Returns null for a switch, and for a NIC whose host is not known.
  const HostPort* host_of(const Device& device) const;
  // Returns the device at the port's other end, or the one that was there. It may be null.
  const Device* peer_of(const Port& port) const { return scan_.find(port.peer.device); }
  // "leaf03 port 7", or "gpu5 mlx5_3/1".
  std::string place(End end) const;

  // These include NICs that are gone, unless another has taken their name.
  const std::map<HostPort, const Device*>& nics() const { return nics_; }
  std::vector<const Device*> nics_of(const std::string& node) const;
  // Returns the switch port that a NIC is cabled to, or was.
  std::optional<End> switch_port_of(const HostPort& host) const;

  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

 private:
  const Scan scan_;
  Strings names_;
  std::vector<HostPort> hosts_;
  std::map<HostPort, const Device*> nics_;
};

// A finding of a scan, and the port that it is about.
struct Fault {
  Finding finding;
  End at{};
};
using Faults = std::vector<Fault>;

// Makes a finding about the link at a port. If that leads to a NIC, it is a finding about that NIC.
Fault fault_of_link(const Fabric& fabric, Rule rule, End at, std::string summary);

// Hosts whose names differ only in their numbers are taken to be cabled alike.
std::string family_of(std::string_view node);

}  // namespace gpuward::infiniband
