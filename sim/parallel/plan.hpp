#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

// A model of training jobs, operation by operation, for measuring the diagnosis. It stands in for the GPUs, NCCL and
// the plugin.
namespace gpuward::sim::parallel {

// The same on every platform, which the standard distributions are not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) { state_ = next(); }

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
  }
  double between(double low, double high) { return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53; }
  double log_between(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
  int below(int count) { return static_cast<int>(next() % count); }
  bool chance(double probability) { return between(0, 1) < probability; }
  // Nearly normal, with a deviation of 1 and no value beyond 3.5.
  double bell() {
    const uint64_t bits = next();
    const auto sum = static_cast<int>((bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48));
    return (sum - 2 * 0xffff) * (1.732 / 0xffff);
  }

 private:
  uint64_t state_;
};

enum class Fault : uint8_t {
  None,
  Sleeps,
  Killed,
  Exits,
  Stopped,
  StreamStuck,
  LeftBehind,
  Mismatch,
  WrongOrder,
  LinkDown,
  NodeDown,
  SlowRank,
  SlowNode,
  SlowLink,
  Flap,  // These three are of the port that serves the faulty rank.
  PfcMismatch,
  PauseStorm,
};
std::string_view name(Fault fault);
constexpr bool is_hang(Fault fault) { return fault >= Fault::Sleeps && fault <= Fault::NodeDown; }
constexpr bool is_straggler(Fault fault) { return fault == Fault::SlowRank || fault == Fault::SlowNode; }

// A checkpoint, an evaluation or a compilation, before a step.
struct Break {
  enum class Kind : uint8_t { FirstRank, FirstReplica, Everyone, ForwardOnly };
  Kind kind{};
  int step = 0;
  double seconds = 0;
};

constexpr int kRanksPerNode = 8;

// Ranks are numbered by tensor slice, then replica, then stage.
struct Plan {
  uint64_t seed = 0;
  int tensor = 1;
  int replicas = 8;
  int stages = 1;
  int microbatches = 1;
  double step_s = 1;            // With nothing uneven.
  double transfer_share = 0.1;  // Of that.
  double jitter = 0;            // These three are deviations: of each piece of work,
  double speed_spread = 0;      // of healthy GPUs' speeds,
  double data_spread = 0;       // and of the logarithm of a microbatch's work.
  int heavy_stage = 0;
  double heavy_factor = 1;
  std::vector<Break> breaks;
  bool is_light = false;

  double lost_reports = 0;
  double late_reports = 0;

  Fault fault = Fault::None;
  int fault_rank = 0;
  int fault_step = 0;
  int fault_steps = INT32_MAX;  // For which a slowness lasts.
  double slow_factor = 1;
  bool is_inside = false;  // The process is killed or stopped inside an operation, not between two.

  int ranks() const { return tensor * replicas * stages; }
  int stage_of(int rank) const { return rank / (tensor * replicas); }
  int replica_of(int rank) const { return rank / tensor % replicas; }
  bool is_faulty(int rank) const;
};

// For how long a job is watched, after its fault if it has one.
double watch_seconds(const Plan& plan);

// Half have no fault. docs/performance.md gives the distributions.
Plan random_plan(uint64_t seed, int most_ranks = 4096);
// A job on several nodes whose transfers slow down: for each of the fabric's three faults, or for none that shows.
Plan random_fabric_plan(uint64_t seed, int most_ranks = 4096);

}  // namespace gpuward::sim::parallel
