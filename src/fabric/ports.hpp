#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/depth.hpp"
#include "core/result.hpp"
#include "os/files.hpp"

namespace gpuward::fabric {

// src/config/schema.cpp describes each setting.
struct Settings {
  std::map<std::string, double> ports;   // "mlx5_0/1" to its rate in Gb/s.
  std::map<std::string, double> limits;  // A counter's name to the most it may rise in its window.
  Strings skip_counters;
};

struct Counter {
  std::string name;
  bool is_standard = false;  // From counters/, where it stops at its ceiling, rather than from hw_counters/.
  Result<uint64_t> value;
};

struct Port {
  std::string device;
  std::string number;
  std::string firmware;
  std::string link_layer;
  Result<std::string> state;  // "ACTIVE", "DOWN", "INIT"...
  std::string physical_state;
  std::optional<double> rate_gbps;
  std::vector<Counter> counters;
  std::string roce_gid;  // The RoCE v2 address, IPv4 if it has one.
  std::string netdev;

  std::string name() const { return device + "/" + number; }
  bool is_active() const { return state == "ACTIVE" || state == "ACTIVE_DEFER"; }
};

using Ports = std::vector<Port>;

// Reads the InfiniBand and RoCE ports from sysfs, leaving out virtual functions and NVLink management bridges. A bad
// file spoils only its own value, and having no devices is no error. Not thread-safe.
class Reader {
 public:
  Reader(const os::Root& root, Strings skip_counters)
      : directory_(root / "/sys/class/infiniband/"), skip_counters_(std::move(skip_counters)) {}

  Result<Ports> read(Depth depth);

 private:
  Ports discover(const Strings& devices) const;
  void read_counters(bool keep_open);

  std::string directory_;
  Strings skip_counters_;
  Strings devices_;
  Ports ports_;
  std::vector<os::Fd> counter_files_;  // In the order of the ports' counters.
  std::optional<double> discovered_at_;
};

}  // namespace gpuward::fabric
