#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define GPUWARD_ON_BOTH __host__ __device__
#else
#define GPUWARD_ON_BOTH
#endif

// What the GPU and the host both compute, and must agree on to the bit.
namespace gpuward::probe {

GPUWARD_ON_BOTH inline uint64_t scrambled(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Each odd pattern is the complement of the one before, so every bit is read as 0 and as 1. The words' own addresses
// and the random ones show two addresses that lead to one cell.
constexpr int kPatterns = 8;

GPUWARD_ON_BOTH inline uint64_t pattern_word(int pattern, uint64_t index) {
  const int kind = pattern / 2;
  const uint64_t word = kind == 0   ? 0
                        : kind == 1 ? (index % 2 ? 0x5555555555555555 : 0xaaaaaaaaaaaaaaaa)
                        : kind == 2 ? index
                                    : scrambled(index + 1);
  return pattern % 2 ? ~word : word;
}

// Whole numbers from -8 to 7, which half precision holds. No sum of up to 2^18 products passes 2^24, so single
// precision adds them exactly in any order.
GPUWARD_ON_BOTH inline int factor_element(uint64_t seed, uint64_t index) {
  return static_cast<int>(scrambled(seed * 0x100000000 + index + 1) >> 60) - 8;
}

}  // namespace gpuward::probe
