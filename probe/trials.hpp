#pragma once

#include <string>

#include "probe/device.hpp"

namespace gpuward::probe {

struct Plan {
  double memory_ratio = 0.9;  // The share of the free memory to test.
  double max_bytes = 1e18;
  bool only_memory = false;
  double burn_s = 0;  // How long to heat the GPU before the other tests.
};

struct Results {
  uint64_t tested_bytes = 0;
  uint64_t wrong_words = 0, wrong_copied_words = 0, wrong_fp32_rows = 0, wrong_tensor_rows = 0;
  // Each speed is the best of several tries, or 0 if it was not measured.
  double memory_gb_per_s = 0, to_device_gb_per_s = 0, to_host_gb_per_s = 0, fp32_tflops = 0, tensor_tflops = 0;

  bool is_right() const { return wrong_words + wrong_copied_words + wrong_fp32_rows + wrong_tensor_rows == 0; }
};

// Tests the memory, copies and matrix products. Wrong answers are counted, and the device's exceptions pass through.
Results run_trials(Device& device, const Plan& plan);
std::string to_json(const Results& results);

// Counts the rows of `product` that differ from the exact result of Device::multiply. A row with one wrong element is
// always found, and one with several almost always.
uint64_t count_wrong_rows(std::span<const float> product, size_t order, uint64_t seed);

}  // namespace gpuward::probe
