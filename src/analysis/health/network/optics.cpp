#include "analysis/health/network/optics.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gpuward::fabric {
namespace {

constexpr size_t kMinOpticalPeers = 3;
constexpr double kDimmerDb = 4;  // More than half of the light is lost.
constexpr double kHotterC = 15;
constexpr double kUnusedLaneDbm = -30;
// These are the rate that InfiniBand and Ethernet require after correction, and one near what correction can bear.
constexpr double kMaxEffectiveErrorRate = 1e-12;
constexpr double kHighRawErrorRate = 1e-5;
constexpr double kNoisierFactor = 100;

// The link is up, so a lane with no light at all is one that it does not use, as in a split cable.
std::vector<double> lit_lanes(const Gauge& gauge) {
  std::vector<double> lit = gauge.values;
  std::erase_if(lit, [](double dbm) { return dbm <= kUnusedLaneDbm; });
  return lit;
}

std::optional<double> dimmest(const Gauge& gauge) {
  const auto lit = lit_lanes(gauge);
  return lit.empty() ? std::nullopt : std::optional(std::ranges::min(lit));
}

std::optional<double> hottest(const Module& module) {
  return module.celsius.values.empty() ? std::nullopt : std::optional(module.celsius.values[0]);
}

std::optional<std::string> beyond_own_limits(const Module& module) {
  for (const auto& [gauge, what, unit] :
       {std::tuple(&module.received_dbm, "receives", "dBm"), std::tuple(&module.sent_dbm, "sends", "dBm"),
        std::tuple(&module.celsius, "is at", "C")}) {
    // A module with no thresholds reports both as 0.
    if (gauge->low == gauge->high) continue;
    for (const double value : lit_lanes(*gauge)) {
      const bool is_low = value < gauge->low;
      if (is_low || (gauge->high && value > *gauge->high))
        return fmt::format("{} {:.1f} {}, {} its limit of {:.1f}", what, value, unit, is_low ? "below" : "above",
                           is_low ? *gauge->low : *gauge->high);
    }
  }
  if (module.effective_error_rate > kMaxEffectiveErrorRate)
    return fmt::format("has a bit error rate of {:.0e} after correction", *module.effective_error_rate);
  return std::nullopt;
}

std::optional<std::string> unlike_peers(const Module& own, std::span<const Module> all) {
  const auto usual = [&](const auto& read) -> std::optional<double> {
    std::vector<double> values;
    for (const Module& peer : all) {
      if (const std::optional<double> value = read(peer); value && &peer != &own && peer.part_number == own.part_number)
        values.push_back(*value);
    }
    std::ranges::sort(values);
    return values.size() >= kMinOpticalPeers ? std::optional(values[values.size() / 2]) : std::nullopt;
  };
  for (const auto& [gauge, what] :
       {std::pair(&Module::received_dbm, "receives"), std::pair(&Module::sent_dbm, "sends")}) {
    const auto light = dimmest(own.*gauge),
               theirs = usual([gauge = gauge](const Module& peer) { return dimmest(peer.*gauge); });
    if (light && theirs && *light < *theirs - kDimmerDb)
      return fmt::format("{} {:.1f} dBm, where its peers have {:.1f}", what, *light, *theirs);
  }
  if (const auto theirs = usual(hottest); theirs && hottest(own) > *theirs + kHotterC)
    return fmt::format("is at {:.0f} C, where its peers are at {:.0f}", *hottest(own), *theirs);
  const auto theirs = usual([](const Module& peer) { return peer.raw_error_rate; });
  if (theirs && own.raw_error_rate > std::max(kHighRawErrorRate, kNoisierFactor * *theirs))
    return fmt::format("has a raw bit error rate of {:.0e}, where its peers have {:.0e}", *own.raw_error_rate, *theirs);
  return std::nullopt;
}

}  // namespace

Findings judge_optics(std::span<const Module> modules) {
  Findings findings;
  for (const Module& module : modules) {
    auto problem = beyond_own_limits(module);
    if (!problem) problem = unlike_peers(module, modules);
    if (problem)
      findings.push_back(
          finding(Rule::Optics, module.nic, "its module " + *problem).with("part_number", module.part_number));
  }
  return findings;
}

}  // namespace gpuward::fabric
