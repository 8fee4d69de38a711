#pragma once

#include <cstdint>
#include <memory>
#include <span>

namespace gpuward::probe {

enum class Cores : uint8_t { Plain, Tensor };

// One GPU. Each timed call returns its seconds, and any call may throw std::runtime_error. Not thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  virtual uint64_t free_bytes() = 0;
  // These give the order of the matrices, a multiple of 128, and the number of words in a test copy.
  virtual size_t order() const = 0;
  virtual size_t copied_words() const = 0;

  // Replaces the memory under test.
  virtual void reserve(uint64_t words) = 0;
  virtual double fill(int pattern) = 0;
  virtual uint64_t count_wrong(int pattern) = 0;
  virtual double upload(std::span<const uint64_t> words) = 0;
  virtual double download(std::span<uint64_t> words) = 0;

  // Multiplies the matrices whose elements, row by row, are factor_element(seed, i) and factor_element(seed + 1, i).
  virtual double multiply(Cores cores, uint64_t seed, std::span<float> product) = 0;
  // Repeats that product on the tensor cores for about a second, and counts the rows that differ from its first result.
  virtual uint64_t repeat_product(uint64_t seed) = 0;
};

// Opens the first GPU of CUDA_VISIBLE_DEVICES, or throws std::runtime_error.
std::unique_ptr<Device> open_device();

}  // namespace gpuward::probe
