#include "analysis/fleet_test/speeds.hpp"

#include <algorithm>
#include <cmath>

#include "base/json.hpp"

namespace gpuward::fleet {

void json_fields(UsualSpeeds::Usual& u, auto&& field) {
  field("value", u.value);
  field("least_ratio", u.least_ratio);
}

namespace {

constexpr int kSpeedsVersion = 1;
constexpr size_t kEnoughValues = 8;
// A shortfall is this many deviations, within a test's margin and twice that.
constexpr double kDeviations = 5;

struct SpeedTest {
  std::string_view name;
  std::string_view label;
  std::string_view unit;
  double margin;
  bool is_lower_better = false;
};

// One H100's copies from the host differed by 14% between runs, and its other figures by under 1%.
constexpr SpeedTest kSpeedTests[] = {{"fp32_tflops", "FP32 compute", "TFLOP/s", 0.1},
                                     {"tensor_tflops", "tensor compute", "TFLOP/s", 0.1},
                                     {"memory_gb_per_s", "memory", "GB/s", 0.1},
                                     {"to_device_gb_per_s", "copying from the host", "GB/s", 0.2},
                                     {"to_host_gb_per_s", "copying to the host", "GB/s", 0.2},
                                     {"network_all_reduce", "all_reduce through the NICs", "GB/s", 0.1},
                                     {kPairAllReduce, "all_reduce between nodes", "GB/s", 0.1},
                                     {kRdmaBandwidth, "RDMA writes", "Gb/s", 0.1},
                                     // A path over a spine takes twice as long as one within a leaf.
                                     {kRdmaLatency, "RDMA latency", "us", 0.6, true}};

SpeedTest test_named(std::string_view name) {
  const auto* known = std::ranges::find(kSpeedTests, name, &SpeedTest::name);
  return known != std::end(kSpeedTests) ? *known : SpeedTest{name, name, "GB/s", 0.1};
}

std::string key_of(const Measurement& measured) { return measured.test + "|" + measured.hardware; }

UsualSpeeds::Usual usual_of(std::vector<double> values, const SpeedTest& test) {
  std::ranges::sort(values);
  // Of two middle values the better counts, so that the slower of two nodes stands out.
  const double median = values[test.is_lower_better ? (values.size() - 1) / 2 : values.size() / 2];
  for (double& value : values) value = std::abs(value - median);
  std::ranges::sort(values);
  constexpr double kDeviationsPerMedian = 1.4826;
  const double spread = kDeviations * kDeviationsPerMedian * values[values.size() / 2] / median;
  const double widest = test.is_lower_better ? test.margin : 2 * test.margin;
  return {median, 1 - (values.size() < kEnoughValues ? widest : std::clamp(spread, test.margin, widest))};
}

}  // namespace

void remember(SpeedHistory& history, const std::string& node, const Measurement& measured) {
  history[key_of(measured)][std::string(trim(node + " " + measured.part))] = measured.value;
}

std::string encode_speeds(const SpeedHistory& history) {
  return nlohmann::json{{"version", kSpeedsVersion}, {"speeds", history}}.dump(
             -1, ' ', false, nlohmann::json::error_handler_t::replace) +
         "\n";
}

Result<SpeedHistory> decode_speeds(const std::string& text) {
  return decode_versioned(text, kSpeedsVersion, [](const Json& json) { return json.at("speeds").get<SpeedHistory>(); });
}

UsualSpeeds::UsualSpeeds(const SpeedHistory& history, std::span<const Measurement> batch) {
  std::map<std::string, std::vector<double>> values;
  for (const auto& [key, parts] : history) {
    for (const auto& [part, value] : parts) values[key].push_back(value);
  }
  for (const Measurement& measured : batch) {
    const std::string key = key_of(measured);
    if (!history.contains(key) || history.at(key).size() < kEnoughValues) values[key].push_back(measured.value);
  }
  for (auto& [key, all] : values) {
    std::erase_if(all, [](double value) { return !(value > 0); });
    if (all.size() >= 2) by_key_[key] = usual_of(std::move(all), test_named(key.substr(0, key.find('|'))));
  }
}

std::optional<double> UsualSpeeds::ratio_of(const Measurement& measured) const {
  const auto usual = by_key_.find(key_of(measured));
  if (usual == by_key_.end()) return std::nullopt;
  if (!(measured.value > 0)) return 0;
  return test_named(measured.test).is_lower_better ? usual->second.value / measured.value
                                                   : measured.value / usual->second.value;
}

bool UsualSpeeds::is_short(const Measurement& measured) const {
  const auto ratio = ratio_of(measured);
  return ratio && *ratio < by_key_.at(key_of(measured)).least_ratio;
}

Strings UsualSpeeds::shortfalls(std::span<const Measurement> all) const {
  Strings texts;
  for (const Measurement& measured : all) {
    if (!is_short(measured)) continue;
    texts.push_back(fmt::format("{}: {:.4g} {}, where the fleet has {:.4g}", label_of(measured), measured.value,
                                test_named(measured.test).unit, by_key_.at(key_of(measured)).value));
  }
  return texts;
}

std::string UsualSpeeds::encode() const { return dump({{"version", kSpeedsVersion}, {"usual", by_key_}}); }

Result<UsualSpeeds> UsualSpeeds::decode(const std::string& text) {
  return decode_versioned(text, kSpeedsVersion, [](const Json& json) {
    UsualSpeeds speeds;
    json.at("usual").get_to(speeds.by_key_);
    return speeds;
  });
}

void keep_better(Measurements& all, const Measurements& again) {
  for (Measurement& measured : all) {
    for (const Measurement& other : again) {
      if (other.test == measured.test && other.part == measured.part && other.hardware == measured.hardware)
        measured.value = std::max(measured.value, other.value);
    }
  }
}

std::string label_of(const Measurement& measured) {
  return std::string(trim(fmt::format("{} {}", measured.part, test_named(measured.test).label)));
}

}  // namespace gpuward::fleet
