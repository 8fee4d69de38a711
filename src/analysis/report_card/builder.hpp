#pragma once

#include <functional>
#include <memory>

#include "analysis/report_card/card.hpp"
#include "analysis/report_card/communication.hpp"
#include "analysis/report_card/rows.hpp"
#include "analysis/report_card/settings.hpp"

namespace gpuward::report {

enum class Clock : uint8_t {
  Wall,      // Times are seconds since 1970.
  Relative,  // Seconds since some start.
  None,      // Times only count samples, so the card omits every figure that needs a duration.
};

// What a card is about.
struct Subject {
  std::string title;
  std::optional<JobRecord> job{};
  Clock clock = Clock::Wall;
  double origin = 0;              // No row is earlier.
  bool allocation_known = false;  // If false, the rows may include other people's GPUs.
  bool averaged = false;          // The rows are means over an unknown number of GPUs.
  bool is_final = true;
  Findings events{};  // What happened to the hardware meanwhile.
};

class GpuTally;

// Builds a card in one pass, keeping at most 40 KB for each open GPU, and 200 bytes a minute. Not thread-safe.
class CardBuilder {
 public:
  CardBuilder(Subject subject, Settings settings);
  CardBuilder(CardBuilder&&) noexcept;
  ~CardBuilder();

  // Returns the handle to pass to `add`.
  size_t open_gpu(GpuIdentity identity);
  // Each GPU's rows come in rising order of time. Those of different GPUs may be mixed in any way.
  void add(size_t gpu, const Row& row);
  // Frees what the open GPUs hold, for a caller that goes node by node. No row of any GPU is later than `end`.
  void close_gpus(double end);
  CommunicationTally& communication();

  void for_each_open_gpu(const std::function<void(const GpuTally&)>& visit) const;

  // Returns a builder whose GPUs are all closed, so that a card can be made while this one goes on. `subject` must have
  // the same origin.
  CardBuilder closed_copy(Subject subject, double end) const;
  Card finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::vector<std::unique_ptr<GpuTally>> tallies_;  // Null once closed.
};

}  // namespace gpuward::report
