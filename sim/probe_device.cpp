// The GPU under gpuward-probe, on the CPU. SIMULATED_FAULTS plants errors, as "GPU-UUID=stuck-bit,GPU-UUID=slow".

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "probe/device.hpp"
#include "probe/exact.hpp"

namespace gpuward::probe {
namespace {

class SimulatedDevice : public Device {
 public:
  SimulatedDevice() {
    if (has_fault("absent")) throw std::runtime_error("cannot open the GPU: no CUDA-capable device is detected");
  }

  uint64_t free_bytes() override { return 1 << 20; }
  size_t order() const override { return 128; }
  size_t copied_words() const override { return 4096; }
  void reserve(uint64_t words) override { words_.assign(words, 0); }

  double fill(int pattern) override {
    for (uint64_t i = 0; i < words_.size(); ++i) words_[cell_of(i)] = pattern_word(pattern, i);
    if (has_fault("stuck-bit")) words_.back() |= uint64_t{1} << 41;
    return seconds_for(words_.size() * 8, 3000e9, "slow-memory");
  }

  uint64_t count_wrong(int pattern) override {
    uint64_t wrong = 0;
    for (uint64_t i = 0; i < words_.size(); ++i) wrong += words_[cell_of(i)] != pattern_word(pattern, i);
    return wrong;
  }

  double upload(std::span<const uint64_t> words) override {
    words_.assign(words.begin(), words.end());
    if (has_fault("bad-copy")) words_[7] ^= 4;
    return seconds_for(words.size_bytes(), 50e9, "slow-link");
  }

  double download(std::span<uint64_t> words) override {
    std::copy(words_.begin(), words_.end(), words.begin());
    return seconds_for(words.size_bytes(), 50e9, "slow-link");
  }

  double multiply(Cores cores, uint64_t seed, std::span<float> product) override {
    const size_t n = order();
    std::vector<float> b(n * n);
    for (size_t i = 0; i < b.size(); ++i) b[i] = static_cast<float>(factor_element(seed + 1, i));
    std::fill(product.begin(), product.end(), 0.0F);
    for (size_t i = 0; i < n * n; ++i) {
      const auto a = static_cast<float>(factor_element(seed, i));
      for (size_t j = 0; j < n; ++j) product[i / n * n + j] += a * b[i % n * n + j];
    }
    if (has_fault(cores == Cores::Plain ? "bad-fp32" : "bad-tensor") && seed == 4) product[777] += 1;
    return seconds_for(2 * n * n * n, cores == Cores::Plain ? 8e12 : 40e12, "slow");
  }

  uint64_t repeat_product(uint64_t) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return has_fault("bad-when-hot") ? 1 : 0;
  }

 private:
  static std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }
  bool has_fault(const std::string& fault) const {
    return faults_.find(variable("CUDA_VISIBLE_DEVICES") + "=" + fault + ",") != std::string::npos;
  }
  uint64_t cell_of(uint64_t index) const { return has_dead_line_ ? index & ~uint64_t{1024} : index; }
  double seconds_for(size_t work, double rate, const char* fault) const {
    return static_cast<double>(work) / rate * (has_fault(fault) ? 1.5 : 1);
  }

  const std::string faults_ = variable("SIMULATED_FAULTS") + ",";
  const bool has_dead_line_ = has_fault("dead-address-line");
  std::vector<uint64_t> words_;
};

}  // namespace

std::unique_ptr<Device> open_device() { return std::make_unique<SimulatedDevice>(); }

}  // namespace gpuward::probe
