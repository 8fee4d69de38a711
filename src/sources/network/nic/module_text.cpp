#include "sources/network/nic/module_text.hpp"

#include <re2/re2.h>

#include "base/text.hpp"

namespace gpuward::fabric {
namespace {

constexpr double kNoLightDbm = -40;

// "0.8,0.6,0.9,-14.2 [-11.1..4.0]"
void read_mlxlink_gauge(std::string_view value, Gauge& gauge) {
  for (const auto lane : split(value.substr(0, value.find('[')), ',')) {
    if (const auto number = to_number<double>(lane)) gauge.values.push_back(*number);
  }
  const auto limits = after(value.substr(0, value.find(']')), "[").value_or("");
  gauge.low = to_number<double>(limits.substr(0, limits.find("..")));
  gauge.high = to_number<double>(after(limits, "..").value_or(""));
}

// "0.9522 mW / -0.21 dBm", or "41.00 degrees C / 105.80 degrees F"
std::optional<double> ethtool_number(std::string_view value) {
  if (contains(value, "-inf dBm")) return kNoLightDbm;
  if (contains(value, "dBm")) value = trim(after(value, "/").value_or(""));
  return take_number<double>(value);
}

void read_ethtool_line(std::string_view key, std::string_view value, Module& module) {
  const auto number = ethtool_number(value);
  const auto is_any = [&](auto... starts) { return (key.starts_with(starts) || ...); };
  Gauge* gauge = is_any("Module temperature")                                 ? &module.celsius
                 : is_any("Rcvr signal", "Receiver signal", "Laser rx power") ? &module.received_dbm
                 : is_any("Transmit avg optical power", "Laser output power") ? &module.sent_dbm
                                                                              : nullptr;
  if (!gauge || !number) return;
  if (key.ends_with("low warning threshold")) gauge->low = number;
  if (key.ends_with("high warning threshold")) gauge->high = number;
  if (!key.ends_with("threshold")) gauge->values.push_back(*number);
}

}  // namespace

Module parse_module(std::string nic, std::string_view text) {
  static const RE2 colours("\x1b\\[[0-9;]*m");
  std::string plain(text);
  RE2::GlobalReplace(&plain, colours, "");
  Module module{std::move(nic)};
  for (const auto line : lines(plain)) {
    const auto key = trim(line.substr(0, line.find(':'))), value = trim(after(line, ":").value_or(""));
    if (key == "Vendor Part Number" || key == "Vendor PN") module.part_number = printable(value, 40);
    if (key == "Temperature [C]") read_mlxlink_gauge(value, module.celsius);
    if (key == "Rx Power Current [dBm]") read_mlxlink_gauge(value, module.received_dbm);
    if (key == "Tx Power Current [dBm]") read_mlxlink_gauge(value, module.sent_dbm);
    if (key == "Raw Physical BER") module.raw_error_rate = to_number<double>(value);
    if (key == "Effective Physical BER") module.effective_error_rate = to_number<double>(value);
    read_ethtool_line(key, value, module);
  }
  return module;
}

}  // namespace gpuward::fabric
