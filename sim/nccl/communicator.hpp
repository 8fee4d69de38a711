#pragma once

#include <atomic>

#include "sim/nccl/meeting.hpp"
#include "sim/nccl/profiler.hpp"
#include "sim/nccl/stream.hpp"

namespace gpuward::sim {

struct Operation {
  Shape shape;
  // If both are given, an AllReduce really sums the first few floats.
  const void* input = nullptr;
  void* output = nullptr;
};

// An NCCL communicator: it raises the profiler events of NCCL 2.28 in their order and on their threads, and its
// operations truly wait for the other members'. Its stream must be idle when it is destroyed.
class Communicator {
 public:
  struct Options {
    std::string directory;  // Where the members meet.
    uint64_t id = 0;
    int size = 1;
    int rank = 0;
    int nodes = 1;
    // After a send to self, the host's count of work lags the GPU's, and operations get their forerunners' stamps.
    bool drifts = false;
  };

  explicit Communicator(Options options);
  const Options& options() const { return options_; }
  // Its transfers take this many times as long from now on.
  void slow_down(double factor) { slowdown_ = factor; }

  // One call, or what lies between ncclGroupStart and ncclGroupEnd. Returns once it is enqueued.
  void call(const std::vector<Operation>& group, Stream& stream);

 private:
  struct Task {
    Operation operation;
    void* api_handle = nullptr;
    void* handle = nullptr;
  };
  struct Plan {
    int wanted = 0;
    std::vector<Task> tasks;
  };
  struct Stamps {
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
  };

  void announce(Plan& plan, bool is_replay);
  void execute(const Plan& plan, const Stream& stream);
  std::vector<void*> start_channels(const Plan& plan, uint64_t start_ns) const;
  void end_channels(const std::vector<void*>& channels, uint64_t end_ns) const;
  bool is_to_self(const Shape& shape) const { return is_p2p(shape.function) && shape.peer == options_.rank; }

  const Options options_;
  std::atomic<double> slowdown_ = 1;
  Meeting meeting_;
  Profiler profiler_;
  std::array<std::atomic<uint64_t>, kFunctionNames.size()> sequences_{};
  Stamps last_;
  bool has_drifted_ = false;
};

}  // namespace gpuward::sim
