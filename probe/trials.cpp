#include "probe/trials.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "probe/exact.hpp"

namespace gpuward::probe {
namespace {

constexpr int kTries = 6;

void keep_best(double& best, double work, double seconds) { best = std::max(best, seconds > 0 ? work / seconds : 0); }

void test_memory(Device& device, const Plan& plan, Results& results) {
  const auto words =
      static_cast<uint64_t>(std::min(plan.max_bytes, plan.memory_ratio * static_cast<double>(device.free_bytes()))) / 8;
  device.reserve(words);
  results.tested_bytes = 8 * words;
  for (int pattern = 0; pattern < kPatterns; ++pattern) {
    keep_best(results.memory_gb_per_s, static_cast<double>(results.tested_bytes) / 1e9, device.fill(pattern));
    results.wrong_words += device.count_wrong(pattern);
  }
}

void test_copies(Device& device, Results& results) {
  std::vector<uint64_t> sent(device.copied_words()), received(sent.size());
  device.reserve(sent.size());
  const double gigabytes = 8e-9 * static_cast<double>(sent.size());
  for (int pattern = kPatterns - kTries; pattern < kPatterns; ++pattern) {
    for (size_t i = 0; i < sent.size(); ++i) sent[i] = pattern_word(pattern, i);
    keep_best(results.to_device_gb_per_s, gigabytes, device.upload(sent));
    keep_best(results.to_host_gb_per_s, gigabytes, device.download(received));
    results.wrong_copied_words +=
        std::inner_product(sent.begin(), sent.end(), received.begin(), uint64_t{0}, std::plus(), std::not_equal_to());
  }
}

void test_products(Device& device, Cores cores, uint64_t& wrong_rows, double& tflops) {
  const size_t order = device.order();
  std::vector<float> product(order * order);
  for (uint64_t seed = 0; seed < uint64_t{2} * kTries; seed += 2) {
    keep_best(tflops, 2e-12 * std::pow(order, 3), device.multiply(cores, seed, product));
    wrong_rows += count_wrong_rows(product, order, seed);
  }
}

}  // namespace

// Freivalds' test, modulo 2^64: (AB)x must be A(Bx). The weights are odd, so no single error can vanish.
uint64_t count_wrong_rows(std::span<const float> product, size_t order, uint64_t seed) {
  std::vector<uint64_t> weights(order), through_b(order);
  for (size_t j = 0; j < order; ++j) weights[j] = mix_bits(~(seed * order + j)) | 1;
  for (size_t k = 0; k < order; ++k) {
    for (size_t j = 0; j < order; ++j)
      through_b[k] += static_cast<uint64_t>(factor_element(seed + 1, k * order + j)) * weights[j];
  }
  uint64_t wrong = 0;
  for (size_t i = 0; i < order; ++i) {
    uint64_t difference = 0;
    bool is_whole = true;
    for (size_t j = 0; j < order && is_whole; ++j) {
      const float element = product[i * order + j];
      is_whole = std::abs(element) < 1e9F && element == static_cast<float>(static_cast<int32_t>(element));
      if (is_whole)
        difference += static_cast<uint64_t>(static_cast<int64_t>(element)) * weights[j] -
                      static_cast<uint64_t>(factor_element(seed, i * order + j)) * through_b[j];
    }
    wrong += !is_whole || difference != 0;
  }
  return wrong;
}

Results run_trials(Device& device, const Plan& plan) {
  Results results;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(plan.burn_s);
  for (uint64_t seed = 0; std::chrono::steady_clock::now() < end; ++seed)
    results.wrong_tensor_rows += device.repeat_product(seed);
  test_memory(device, plan, results);
  if (plan.only_memory) return results;
  test_copies(device, results);
  test_products(device, Cores::Plain, results.wrong_fp32_rows, results.fp32_tflops);
  test_products(device, Cores::Tensor, results.wrong_tensor_rows, results.tensor_tflops);
  return results;
}

std::string to_json(const Results& r) {
  std::string text = "{\"tested_bytes\":" + std::to_string(r.tested_bytes);
  const auto add = [&](const char* key, auto value) {
    text.append(",\"").append(key).append("\":").append(std::to_string(value));
  };
  for (const auto& [key, count] : {std::pair("wrong_words", r.wrong_words),
                                   {"wrong_copied_words", r.wrong_copied_words},
                                   {"wrong_fp32_rows", r.wrong_fp32_rows},
                                   {"wrong_tensor_rows", r.wrong_tensor_rows}})
    add(key, count);
  for (const auto& [key, speed] : {std::pair("memory_gb_per_s", r.memory_gb_per_s),
                                   {"to_device_gb_per_s", r.to_device_gb_per_s},
                                   {"to_host_gb_per_s", r.to_host_gb_per_s},
                                   {"fp32_tflops", r.fp32_tflops},
                                   {"tensor_tflops", r.tensor_tflops}}) {
    if (speed > 0) add(key, speed);
  }
  return text + "}\n";
}

}  // namespace gpuward::probe
