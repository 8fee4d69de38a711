#pragma once

#include <map>
#include <optional>
#include <span>

#include "base/result.hpp"
#include "base/text.hpp"
#include "model/measurement.hpp"

// Compares measured speeds with the fleet's own, so that there is no threshold to configure.
namespace gpuward::fleet {

inline constexpr const char* kRdmaBandwidth = "rdma_gbps";
inline constexpr const char* kRdmaLatency = "rdma_latency_us";
inline constexpr const char* kPairAllReduce = "pair_all_reduce";

// The latest passing value of each part: by test and hardware, and then by node and part.
using SpeedHistory = std::map<std::string, std::map<std::string, double>>;
void remember(SpeedHistory& history, const std::string& node, const Measurement& measured);
std::string encode_speeds(const SpeedHistory& history);
Result<SpeedHistory> decode_speeds(const std::string& text);

// What healthy parts reach. Thread-safe once it is made.
class UsualSpeeds {
 public:
  UsualSpeeds() = default;
  // The history alone counts where it is long enough, so that a whole batch of slow nodes is not its own standard.
  UsualSpeeds(const SpeedHistory& history, std::span<const Measurement> batch);

  // Returns the value as a share of the usual one, so that less is worse, or nothing if there is none to compare with.
  std::optional<double> ratio_of(const Measurement& measured) const;
  bool is_short(const Measurement& measured) const;
  // Returns a text for each one that is short, such as "all_reduce: 301 GB/s, where the fleet reaches 478".
  Strings shortfalls(std::span<const Measurement> all) const;

  std::string encode() const;
  static Result<UsualSpeeds> decode(const std::string& text);

  struct Usual {
    double value = 0;
    double least_ratio = 0;
  };

 private:
  std::map<std::string, Usual> by_key_;
};

// Replaces each value with the one in `again`, if that is better.
void keep_better(Measurements& all, const Measurements& again);
// "GPU 3 tensor compute"
std::string label_of(const Measurement& measured);

}  // namespace gpuward::fleet
