#pragma once

#include "analysis/fleet_test/speeds.hpp"

// Plans tests between pairs of nodes, and tells from their results whether a NIC, a node or a switch is at fault.
// One good result clears both NICs. A NIC is blamed only after bad results with two NICs that are cleared.
namespace gpuward::fleet {

constexpr int kMaxRounds = 4;
constexpr size_t kMaxRails = 32;

struct RailPort {
  std::string hardware;     // Empty if the node is not to be tested on this rail.
  std::string switch_name;  // Empty if it is not known.
};

struct TestedHost {
  int group = 0;  // Only hosts of one group are paired, since they have the same hardware.
  std::vector<RailPort> ports;
};

struct Pairing {
  size_t a;
  size_t b;
  std::vector<size_t> rails;
};

// A value of 0 means that the transfer failed. One that is absent could not be measured, which is no evidence.
struct PairResult {
  int round = 0;
  size_t a = 0;
  size_t b = 0;
  size_t rail = 0;
  std::optional<double> forward{};  // From a to b.
  std::optional<double> backward{};
  std::optional<double> latency{};
};

struct Network {
  Strings rails;  // The NICs' names. The one named kPairAllReduce stands for a test of the whole node.
  std::vector<TestedHost> hosts;
  std::vector<PairResult> results{};

  Measurements measurements_of(const PairResult& result) const;
  // Returns those of the first round. Later rounds are mostly of suspects, and would set too low a standard.
  Measurements first_measurements() const;
};

struct PortVerdict {
  enum class Kind : uint8_t { Nic, Node, Switch, Undecided, Untested };

  Kind kind;
  size_t host;
  size_t rail;
};

// Pairs each host at most once, across switches where it can. It is empty when more tests would show nothing new.
std::vector<Pairing> plan_round(const Network& network, const UsualSpeeds& usual);
// Returns an entry for each port that no result has cleared.
std::vector<PortVerdict> isolate(const Network& network, const UsualSpeeds& usual);
// Returns nothing if the result is no evidence.
std::optional<bool> is_good(const Network& network, const UsualSpeeds& usual, const PairResult& result);

}  // namespace gpuward::fleet
