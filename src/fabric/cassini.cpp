#include "fabric/cassini.hpp"

namespace gpuward::fabric {
namespace {

constexpr int kTrafficClasses = 8;
constexpr std::string_view kSizes[] = {"27",           "35",           "36_to_63",     "64",
                                       "65_to_127",    "128_to_255",   "256_to_511",   "512_to_1023",
                                       "1024_to_2047", "2048_to_4095", "4096_to_8191", "8192_to_max"};

struct Direction {
  const char* label;
  const char* prefix;
  const char* verb;
};
constexpr Direction kDirections[] = {{"transmit", "tx", "sent"}, {"receive", "rx", "recv"}};

}  // namespace

void read_cassini(const os::Root& root, SampleSet& into) {
  const std::string devices = root / "/sys/class/cxi/";
  for (const auto& device : os::list_directory(devices).value_or(Strings{})) {
    const os::Fd directory = os::open_directory(devices + device + "/device/telemetry");
    if (!directory) continue;
    for (const auto& [label, prefix, verb] : kDirections) {
      const auto add = [&, direction = label](Metric metric, const std::string& file, Labels labels) {
        const std::string text = os::read_attribute(directory.get(), file.c_str()).value_or("");  // VALUE@TIME
        labels.insert(labels.begin(), {{"device", device}, {"direction", direction}});
        if (const auto value = to_number<uint64_t>(std::string_view(text).substr(0, text.find('@'))))
          into.add(metric, into.part(std::move(labels)), static_cast<double>(*value));
      };
      add(Metric::CassiniBytes, fmt::format("hni_sts_{}_ok_octets", prefix), {});
      for (int each = 0; each < kTrafficClasses; ++each)
        add(Metric::CassiniClassPackets, fmt::format("hni_pkts_{}_by_tc_{}", verb, each),
            {{"class", std::to_string(each)}});
      for (const auto size : kSizes)
        add(Metric::CassiniSizePackets, fmt::format("hni_{}_ok_{}", prefix, size), {{"size", std::string(size)}});
    }
  }
}

}  // namespace gpuward::fabric
