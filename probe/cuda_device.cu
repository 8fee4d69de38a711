#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

#include <cstring>
#include <stdexcept>
#include <string>

#include "probe/device.hpp"
#include "probe/exact.hpp"

namespace gpuward::probe {
namespace {

constexpr unsigned kBlocks = 4096, kThreads = 256;
constexpr unsigned kTile = 16, kBlockSide = 128;
constexpr unsigned kOrder = 4096;
constexpr size_t kElements = size_t{kOrder} * kOrder;
constexpr size_t kCopiedWords = size_t{32} << 20;
constexpr int kRepeats = 8;  // Each product is repeated, so that the clocks have risen for the timed one.

void require(cudaError_t status, const char* what) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}

template <class T>
using Owned = std::unique_ptr<T, cudaError_t (*)(void*)>;

template <class T>
Owned<T> on_device(size_t count) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, count * sizeof(T)), "cannot allocate");
  return {static_cast<T*>(memory), cudaFree};
}

template <class T>
Owned<T> pinned(size_t count) {
  void* memory = nullptr;
  require(cudaMallocHost(&memory, count * sizeof(T)), "cannot pin memory");
  return {static_cast<T*>(memory), cudaFreeHost};
}

__device__ uint64_t first_index() { return uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ uint64_t index_step() { return uint64_t{gridDim.x} * blockDim.x; }

__global__ void fill_words(uint64_t* words, uint64_t count, int pattern) {
  for (uint64_t i = first_index(); i < count; i += index_step()) words[i] = pattern_word(pattern, i);
}

__global__ void count_wrong_words(const uint64_t* words, uint64_t count, int pattern, unsigned long long* total) {
  unsigned long long wrong = 0;
  for (uint64_t i = first_index(); i < count; i += index_step()) wrong += words[i] != pattern_word(pattern, i);
  if (wrong > 0) atomicAdd(total, wrong);
}

template <class T>
__global__ void fill_factor(T* elements, uint64_t seed) {
  for (uint64_t i = first_index(); i < kElements; i += index_step())
    elements[i] = T(static_cast<float>(factor_element(seed, i)));
}

// One thread computes each element.
__global__ void multiply_tiles(const float* a, const float* b, float* product) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const unsigned x = threadIdx.x, y = threadIdx.y;
  const unsigned row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (unsigned start = 0; start < kOrder; start += kTile) {
    left[y][x] = a[row * kOrder + start + x];
    right[y][x] = b[(start + y) * kOrder + column];
    __syncthreads();
    for (unsigned k = 0; k < kTile; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  product[row * kOrder + column] = sum;
}

// A block of 8 warps computes a square of kBlockSide, and each warp 64 rows by 32 columns of it. The factors pass
// through shared memory, and the next slice is loaded while this one is multiplied, which keeps the tensor cores busy.
__global__ void __launch_bounds__(kThreads) multiply_tiles(const half* a, const half* b, float* product) {
  namespace wmma = nvcuda::wmma;
  constexpr unsigned kDepth = 32, kVector = 8;  // A slice's depth, and the elements in one 16-byte load.
  constexpr unsigned kLeftStride = kDepth + kVector, kRightStride = kBlockSide + kVector;  // Padding spreads the banks.
  constexpr unsigned kDown = 4, kAcross = 2, kLoads = kBlockSide * kDepth / kVector / kThreads;
  __shared__ alignas(32) half left[2][kBlockSide * kLeftStride], right[2][kDepth * kRightStride];
  const unsigned warp = threadIdx.x / 32, row = warp / 4 * kDown * kTile, column = warp % 4 * kAcross * kTile;
  a += blockIdx.y * kBlockSide * kOrder;
  b += blockIdx.x * kBlockSide;

  int4 next_left[kLoads], next_right[kLoads];
  const auto load = [&](unsigned start) {
    for (unsigned i = 0; i < kLoads; ++i) {
      const unsigned at = (i * kThreads + threadIdx.x) * kVector;
      next_left[i] = *reinterpret_cast<const int4*>(a + at / kDepth * kOrder + start + at % kDepth);
      next_right[i] = *reinterpret_cast<const int4*>(b + (start + at / kBlockSide) * kOrder + at % kBlockSide);
    }
  };
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums[kDown][kAcross];
  for (auto& line : sums) {
    for (auto& sum : line) wmma::fill_fragment(sum, 0.0F);
  }
  load(0);
  for (unsigned start = 0, side = 0; start < kOrder; start += kDepth, side ^= 1) {
    for (unsigned i = 0; i < kLoads; ++i) {
      const unsigned at = (i * kThreads + threadIdx.x) * kVector;
      *reinterpret_cast<int4*>(left[side] + at / kDepth * kLeftStride + at % kDepth) = next_left[i];
      *reinterpret_cast<int4*>(right[side] + at / kBlockSide * kRightStride + at % kBlockSide) = next_right[i];
    }
    __syncthreads();
    if (start + kDepth < kOrder) load(start + kDepth);
    for (unsigned k = 0; k < kDepth; k += kTile) {
      wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, half, wmma::row_major> rows;
      wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, half, wmma::row_major> columns[kAcross];
      for (unsigned x = 0; x < kAcross; ++x)
        wmma::load_matrix_sync(columns[x], right[side] + k * kRightStride + column + x * kTile, kRightStride);
      for (unsigned y = 0; y < kDown; ++y) {
        wmma::load_matrix_sync(rows, left[side] + (row + y * kTile) * kLeftStride + k, kLeftStride);
        for (unsigned x = 0; x < kAcross; ++x) wmma::mma_sync(sums[y][x], rows, columns[x], sums[y][x]);
      }
    }
  }
  product += (blockIdx.y * kBlockSide + row) * kOrder + blockIdx.x * kBlockSide + column;
  for (unsigned y = 0; y < kDown; ++y) {
    for (unsigned x = 0; x < kAcross; ++x)
      wmma::store_matrix_sync(product + y * kTile * kOrder + x * kTile, sums[y][x], kOrder, wmma::mem_row_major);
  }
}

// One block compares each row.
__global__ void count_changed_rows(const float* first, const float* again, unsigned long long* total) {
  bool differs = false;
  for (unsigned i = blockIdx.x * kOrder + threadIdx.x; i < (blockIdx.x + 1) * kOrder; i += kThreads)
    differs |= first[i] != again[i];
  if (__syncthreads_or(differs) && threadIdx.x == 0) atomicAdd(total, 1ULL);
}

class CudaDevice : public Device {
 public:
  CudaDevice() {
    require(cudaSetDevice(0), "cannot open the GPU");
    require(cudaEventCreate(&began_), "cannot make an event");
    require(cudaEventCreate(&ended_), "cannot make an event");
  }

  uint64_t free_bytes() override {
    size_t available = 0, total = 0;
    require(cudaMemGetInfo(&available, &total), "cannot read the free memory");
    return available;
  }
  size_t order() const override { return kOrder; }
  size_t copied_words() const override { return kCopiedWords; }

  void reserve(uint64_t words) override {
    words_.reset();
    words_ = on_device<uint64_t>(count_ = words);
  }

  double fill(int pattern) override {
    return timed([&] { fill_words<<<kBlocks, kThreads>>>(words_.get(), count_, pattern); });
  }

  uint64_t count_wrong(int pattern) override {
    return counted(
        [&](auto* total) { count_wrong_words<<<kBlocks, kThreads>>>(words_.get(), count_, pattern, total); });
  }

  // Copies go through pinned memory, so that the time is that of the link.
  double upload(std::span<const uint64_t> words) override {
    std::memcpy(staging(), words.data(), words.size_bytes());
    return timed([&] { copy(words_.get(), staging(), words.size_bytes()); });
  }

  double download(std::span<uint64_t> words) override {
    std::memset(staging(), 0, words.size_bytes());
    const double seconds = timed([&] { copy(staging(), words_.get(), words.size_bytes()); });
    std::memcpy(words.data(), staging(), words.size_bytes());
    return seconds;
  }

  double multiply(Cores cores, uint64_t seed, std::span<float> product) override {
    constexpr unsigned kTiles = kOrder / kTile;
    return cores == Cores::Plain ? multiply_as<float>(dim3(kTiles, kTiles), dim3(kTile, kTile), seed, product)
                                 : multiply_as<half>(tensor_grid(), kThreads, seed, product);
  }

  uint64_t repeat_product(uint64_t seed) override {
    constexpr int kProducts = 1000;
    const auto a = factor<half>(seed), b = factor<half>(seed + 1);
    const auto first = on_device<float>(kElements), again = on_device<float>(kElements);
    return counted([&](auto* total) {
      multiply_tiles<<<tensor_grid(), kThreads>>>(a.get(), b.get(), first.get());
      for (int i = 0; i < kProducts; ++i) {
        multiply_tiles<<<tensor_grid(), kThreads>>>(a.get(), b.get(), again.get());
        count_changed_rows<<<kOrder, kThreads>>>(first.get(), again.get(), total);
      }
    });
  }

 private:
  static dim3 tensor_grid() { return {kOrder / kBlockSide, kOrder / kBlockSide}; }

  template <class T>
  static Owned<T> factor(uint64_t seed) {
    auto elements = on_device<T>(kElements);
    fill_factor<<<kBlocks, kThreads>>>(elements.get(), seed);
    return elements;
  }

  static void copy(void* to, const void* from, size_t bytes) {
    require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "cannot copy");
  }

  uint64_t* staging() {
    if (!staging_) staging_ = pinned<uint64_t>(kCopiedWords);
    return staging_.get();
  }

  template <class Work>
  double timed(Work work) {
    require(cudaEventRecord(began_), "cannot start a timer");
    work();
    require(cudaGetLastError(), "cannot launch");
    require(cudaEventRecord(ended_), "cannot stop a timer");
    require(cudaEventSynchronize(ended_), "the GPU failed");
    float milliseconds = 0;
    require(cudaEventElapsedTime(&milliseconds, began_, ended_), "cannot read a timer");
    return milliseconds / 1000.0;
  }

  // Runs kernels that add to a counter, and returns its value.
  template <class Work>
  uint64_t counted(Work work) {
    const auto total = on_device<unsigned long long>(1);
    unsigned long long count = 0;
    require(cudaMemset(total.get(), 0, sizeof count), "cannot clear a counter");
    timed([&] { work(total.get()); });
    copy(&count, total.get(), sizeof count);
    return count;
  }

  template <class T>
  double multiply_as(dim3 grid, dim3 block, uint64_t seed, std::span<float> product) {
    const auto a = factor<T>(seed), b = factor<T>(seed + 1);
    const auto result = on_device<float>(kElements);
    double seconds = 0;
    for (int repeat = 0; repeat < kRepeats; ++repeat)
      seconds = timed([&] { multiply_tiles<<<grid, block>>>(a.get(), b.get(), result.get()); });
    copy(product.data(), result.get(), product.size_bytes());
    return seconds;
  }

  cudaEvent_t began_{}, ended_{};
  Owned<uint64_t> words_{nullptr, cudaFree};
  uint64_t count_ = 0;
  Owned<uint64_t> staging_{nullptr, cudaFreeHost};
};

}  // namespace

std::unique_ptr<Device> open_device() { return std::make_unique<CudaDevice>(); }

}  // namespace gpuward::probe
