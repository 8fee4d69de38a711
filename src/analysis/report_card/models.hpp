#pragma once

#include <array>
#include <optional>
#include <string>

#include "analysis/report_card/settings.hpp"
#include "base/result.hpp"

namespace gpuward::report {

inline constexpr std::array<std::string_view, 5> kPipeNames{"fp64", "fp64_tensor", "fp32", "fp16", "tensor"};
inline constexpr std::array<std::string_view, 5> kPipeLabels{"FP64", "FP64 tensor", "FP32", "FP16", "tensor"};
constexpr size_t kPipes = kPipeNames.size();

// What a model's data sheet gives. Whatever is not known is absent, never guessed.
struct Roofs {
  std::array<std::optional<double>, kPipes> tflops;
  std::array<std::optional<double>, kPipes> mhz;  // The SM clock that each of those assumes.
  std::optional<double> gb_per_s;
  std::optional<double> memory_mib;
  std::optional<double> watts;
};

// Looks up the driver's full model name, ignoring case, the vendor's name and a MIG suffix.
Roofs roofs_of(std::string_view model, const Settings& settings);

// Resolves a typed name such as "a100-sxm4-40gb". Fails, listing candidates, if it is unknown or ambiguous.
Result<std::string> resolve_model(std::string_view typed, const Settings& settings);

std::string_view pipe_label(std::string_view name);

}  // namespace gpuward::report
