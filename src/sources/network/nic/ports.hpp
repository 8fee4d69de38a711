#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/attribute_directory.hpp"
#include "base/result.hpp"
#include "model/depth.hpp"
#include "model/ids.hpp"
#include "model/network/known_ports.hpp"
#include "model/network/port.hpp"
#include "model/network/settings.hpp"

namespace gpuward::fabric {

// Reads the InfiniBand, RoCE, EFA and Slingshot ports, except virtual functions and NVLink management bridges. A bad
// file fails only its own value, and having no devices is not an error. Not thread-safe.
class Reader {
 public:
  Reader(const os::Root& root, Strings skip_counters)
      : root_(root), directory_(root / "/sys/class/infiniband/"), skip_counters_(std::move(skip_counters)) {}

  Result<Ports> read(Depth depth);

 private:
  struct PortDirectories {
    os::AttributeDirectory link;
    std::vector<os::AttributeDirectory> counters{};  // By the counters' origin.
  };

  Ports discover(const Strings& devices) const;
  void prepare_directories();
  void read_counters(bool keep_open);
  void read_interface_counters(Port& port) const;

  os::Root root_;
  std::string directory_;
  Strings skip_counters_;
  Strings devices_;
  Ports ports_;
  Ports slingshot_;
  std::vector<PortDirectories> directories_;  // In the order of the ports.
  std::optional<double> discovered_at_;
};

// Whether the port has been given to a virtual machine or moved into a pod, so that the host cannot judge it.
bool is_assigned_elsewhere(const os::Root& root, const KnownPort& port);

}  // namespace gpuward::fabric
