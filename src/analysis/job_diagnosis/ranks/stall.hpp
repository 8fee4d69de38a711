#pragma once

#include <functional>

#include "analysis/job_diagnosis/ranks/wait_graph.hpp"

namespace gpuward::diagnosis {

// Returns text such as "AllReduce #812 (group of ranks 0-7)".
std::string describe(const Topology& topology, const Operation& operation);
// Returns "called AllGather where others called AllReduce, at " and the operation.
std::string mismatch_text(const Shape& odd, const Shape& usual, const std::string& operation);
using Describe = std::function<std::string(const Operation&)>;

// Lets the caller add to a root what only it knows, such as a line of code.
struct RootCandidate;
using Amend = std::function<void(const RootCandidate&, Root&)>;

// Finds a stall's root causes: the sinks of the wait-for graph. It takes linear time, and less if no rank has paused.
std::optional<Stall> find_stall(const StallContext& context, const Describe& describe_operation = {},
                                const Amend& amend = {});

// Finds a stall that launch counts cannot show: every host has launched the same operations, or they are replayed from
// a CUDA graph. It shows in GPUs that spin. A rank is named only if it is the only one that does not spin.
std::optional<Stall> find_spinning_stall(const StallContext& context);

// A possible root cause of a stall: the end of some chains of waits.
struct RootCandidate {
  RootKind ending{};
  std::vector<uint32_t> ranks;
  std::vector<uint32_t> vertices;  // Where they end in the graph: a rank's index, or an operation's after all those.
  const Operation* operation = nullptr;  // The operation to name in the text.
  bool is_doubtful = false;              // The rank may itself be waiting, in something that cannot be seen.
};

// Classifies a rank that others wait for in `operation`, and that itself waits for nobody.
RootCandidate classify_rank(const StallContext& context, const WaitGraph& graph, uint32_t rank,
                            const Operation& operation);
std::string detail_of(const StallContext& context, const RootCandidate& candidate, const Describe& describe_operation);

}  // namespace gpuward::diagnosis
