#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gpuward::fabric {

// A reading for each lane, and the limits that the module gives for it.
struct Gauge {
  std::vector<double> values;
  std::optional<double> low{};
  std::optional<double> high{};
};

// What a NIC's cable module says of itself. A copper cable has no gauges.
struct Module {
  std::string nic;  // "mlx5_3/1"
  std::string part_number{};
  Gauge celsius{};
  Gauge received_dbm{};
  Gauge sent_dbm{};
  std::optional<double> raw_error_rate{};  // Of bits, before and after error correction.
  std::optional<double> effective_error_rate{};
};

}  // namespace gpuward::fabric
