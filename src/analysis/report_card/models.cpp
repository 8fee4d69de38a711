#include "analysis/report_card/models.hpp"

#include <algorithm>
#include <map>

namespace gpuward::report {
namespace {

// Dense TFLOP/s; the tensor figure is for FP16 and BF16. 0 is a pipe that the model lacks, or an unknown figure.
struct DataSheet {
  std::string_view name;
  std::array<double, kPipes> tflops;
  double gb_per_s, gib, watts;
  double mhz,
      tensor_mhz;  // The clocks at which the SMs reach those figures. Hopper's tensor figure assumes a lower one.
  std::string_view alias{};
};

constexpr DataSheet kDataSheets[] = {
    {"Tesla V100-SXM2-16GB", {7.8, 0, 15.7, 31.3, 125}, 900, 16, 300, 1530, 1530},
    {"Tesla V100-SXM2-32GB", {7.8, 0, 15.7, 31.3, 125}, 900, 32, 300, 1530, 1530},
    {"Tesla V100-PCIE-16GB", {7, 0, 14, 28, 112}, 900, 16, 250, 1380, 1380},
    {"Tesla V100-PCIE-32GB", {7, 0, 14, 28, 112}, 900, 32, 250, 1380, 1380},
    {"NVIDIA A100-SXM4-40GB", {9.7, 19.5, 19.5, 78, 312}, 1555, 40, 400, 1410, 1410},
    {"NVIDIA A100-SXM4-80GB", {9.7, 19.5, 19.5, 78, 312}, 2039, 80, 400, 1410, 1410},
    {"NVIDIA A100-PCIE-40GB", {9.7, 19.5, 19.5, 78, 312}, 1555, 40, 250, 1410, 1410},
    {"NVIDIA A100 80GB PCIe", {9.7, 19.5, 19.5, 78, 312}, 1935, 80, 300, 1410, 1410},
    {"NVIDIA H100 80GB HBM3", {34, 67, 67, 134, 989}, 3350, 80, 700, 1980, 1830, "H100 SXM"},
    {"NVIDIA H100 PCIe", {26, 51, 51, 102, 756}, 2000, 80, 350, 1755, 1620},
    {"NVIDIA H100 NVL", {30, 60, 60, 120, 835.5}, 3900, 94, 400, 1785, 1545},
    {"NVIDIA H200", {34, 67, 67, 134, 989}, 4800, 141, 700, 1980, 1830, "H200 SXM"},
    {"NVIDIA H200 NVL", {30, 60, 60, 120, 835.5}, 4800, 141, 600, 1785, 1545},
    {"NVIDIA GH200 120GB", {34, 67, 67, 134, 989}, 4000, 96, 900, 1980, 1830},
    {"NVIDIA GH200 480GB", {34, 67, 67, 134, 989}, 4000, 96, 900, 1980, 1830},
    {"NVIDIA GH200 144G HBM3e", {34, 67, 67, 134, 989}, 4800, 141, 900, 1980, 1830},
    {"NVIDIA B200", {37, 37, 75, 0, 2250}, 8000, 180, 1000, 1965, 1855},
    {"NVIDIA L40S", {1.4, 0, 91.6, 91.6, 362}, 864, 48, 350, 2520, 2490},
    {"NVIDIA A40", {0.58, 0, 37.4, 37.4, 149.7}, 696, 48, 300, 1740, 1740},
    {"NVIDIA L4", {0.5, 0, 30.3, 30.3, 121}, 300, 24, 72, 2040, 2040},
};

Strings words_of(std::string_view model) {
  std::string text = lower(model);
  std::ranges::replace(text, '-', ' ');
  std::ranges::replace(text, '_', ' ');
  Strings result;
  for (const auto word : words(text)) {
    if (word == "mig") break;
    if (word != "nvidia" && word != "tesla") result.emplace_back(word);
  }
  return result;
}

const DataSheet* find_sheet(const Strings& model) {
  static const auto kByWords = [] {
    std::map<Strings, const DataSheet*> sheets;
    for (const DataSheet& each : kDataSheets) {
      sheets.emplace(words_of(each.name), &each);
      if (!each.alias.empty()) sheets.emplace(words_of(each.alias), &each);
    }
    return sheets;
  }();
  const auto found = kByWords.find(model);
  return found == kByWords.end() ? nullptr : found->second;
}

std::optional<double> known(double figure) { return figure > 0 ? std::optional(figure) : std::nullopt; }

}  // namespace

Roofs roofs_of(std::string_view model, const Settings& settings) {
  const Strings wanted = words_of(model);
  Roofs roofs;
  if (const DataSheet* sheet = find_sheet(wanted)) {
    std::ranges::transform(sheet->tflops, roofs.tflops.begin(), known);
    roofs.gb_per_s = sheet->gb_per_s;
    roofs.memory_mib = sheet->gib * 1024;
    roofs.watts = sheet->watts;
    roofs.mhz.fill(sheet->mhz);
    roofs.mhz.back() = sheet->tensor_mhz;
  }
  for (const auto& [key, figure] : settings.roofs) {
    if (words_of(key.substr(0, key.rfind('/'))) != wanted) continue;
    const auto pipe = std::ranges::find(kPipeNames, after_last(key, "/").value_or(""));
    (pipe == kPipeNames.end() ? roofs.gb_per_s : roofs.tflops[static_cast<size_t>(pipe - kPipeNames.begin())]) =
        known(figure);
  }
  return roofs;
}

Result<std::string> resolve_model(std::string_view typed, const Settings& settings) {
  const Strings wanted = words_of(typed);
  if (const DataSheet* sheet = find_sheet(wanted)) return std::string(sheet->name);
  if (roofs_of(typed, settings).gb_per_s) return std::string(typed);
  Strings all, fitting;
  for (const auto& sheet : kDataSheets) {
    const Strings known_words = words_of(sheet.name);
    all.emplace_back(sheet.name);
    if (std::ranges::all_of(wanted, [&](const std::string& word) { return has(known_words, word); }))
      fitting.emplace_back(sheet.name);
  }
  if (fitting.size() == 1) return fitting[0];
  if (!fitting.empty()) return failure("the GPU model \"{}\" could be any of: {}", typed, join(fitting, ", "));
  return failure("the GPU model \"{}\" is unknown; describe it under report.roofs, or use one of: {}", typed,
                 join(all, ", "));
}

std::string_view pipe_label(std::string_view name) {
  const auto pipe = std::ranges::find(kPipeNames, name);
  return pipe == kPipeNames.end() ? name : kPipeLabels[static_cast<size_t>(pipe - kPipeNames.begin())];
}

}  // namespace gpuward::report
