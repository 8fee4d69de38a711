#pragma once

#include <string>
#include <vector>

namespace gpuward {

// A speed that a test measured. It can be compared with others of the same test and hardware.
struct Measurement {
  std::string test;      // "tensor_tflops", "all_reduce"
  std::string hardware;  // All that makes healthy parts differ, such as the model and its power limit.
  std::string part;      // "GPU 3", or empty for the whole node.
  double value = 0;

  bool operator==(const Measurement&) const = default;
};
using Measurements = std::vector<Measurement>;

void json_fields(Measurement& m, auto&& field) {
  field("test", m.test);
  field("hardware", m.hardware);
  field("part", m.part);
  field("value", m.value);
}

}  // namespace gpuward
