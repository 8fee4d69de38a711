#include "analysis/fleet_reports/allocation.hpp"

#include <algorithm>

namespace gpuward::fleet {
namespace {

// "_nvidia_a100_80gb_"
std::string as_words(std::string_view name) {
  std::string text = "_" + lower(name) + "_";
  std::ranges::replace_if(text, [](char c) { return c == ' ' || c == '-' || c == ':'; }, '_');
  return text;
}

}  // namespace

int64_t parts_of(std::string_view type) {
  const size_t at = type.find("g.");
  if (at == type.npos || at == 0 || !is_digit(type[at - 1])) return kWholeGpu;
  const int compute = type[at - 1] - '0';
  auto rest = type.substr(at + 2);
  const auto gb = take_number<int>(rest);
  if (!gb || !rest.starts_with("gb") || compute < 1 || compute > 7) return kWholeGpu;
  if (*gb == 6 * compute) return kWholeGpu * compute / 4;  // An A30 has four slices.
  // 1g.10gb is the double slice only of a card with 40 GB.
  const bool is_double = *gb == 10 ? contains(type.substr(0, at), "40") : *gb == 20 || *gb >= 24;
  const int memory = compute == 1 ? 1 + is_double : compute == 3 ? 4 : compute == 7 ? 8 : compute;
  return std::max(kWholeGpu * compute / 7, kWholeGpu * memory / 8);
}

std::optional<double> rate_of(std::string_view type, const CostSettings& settings) {
  if (settings.rates.empty()) return settings.rate;
  const std::string words = as_words(type);
  std::optional<double> rate = settings.rate;
  size_t longest = 0;
  for (const auto& [name, price] : settings.rates) {
    if (name.size() <= longest || !contains(words, as_words(name))) continue;
    longest = name.size();
    rate = price;
  }
  return rate;
}

Result<> set_rate(std::string_view text, CostSettings& settings) {
  const auto price = to_number<double>(after(text, "=").value_or(text));
  if (!price || *price < 0 || text.starts_with('='))
    return failure("\"{}\" is not a rate, such as 2.5 or a100=2.5", printable(text, 60));
  if (!contains(text, "=")) {
    settings.rate = price;
    return {};
  }
  const std::string type(trim(text.substr(0, text.find('='))));
  std::erase_if(settings.rates, [&](const auto& rate) { return as_words(rate.first) == as_words(type); });
  settings.rates[type] = *price;
  return {};
}

}  // namespace gpuward::fleet
