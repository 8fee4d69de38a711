#include "sim/nccl/communicator.hpp"

#include <fmt/core.h>

#include <cstring>

#include "os/clock.hpp"

namespace gpuward::sim {
namespace {

using namespace profiler;

constexpr uint8_t kChannels = 4;
constexpr double kLatency = 20e-6;
constexpr double kBytesPerSecond = 40e9;

constexpr std::array<const char*, kDatatypeNames.size()> kNcclDatatypes{
    "Unknown",     "ncclInt8",    "ncclInt32",   "ncclUint32",   "ncclInt64",      "ncclUint64",
    "ncclFloat16", "ncclFloat32", "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};

const char* function_of(const Shape& shape) { return kFunctionNames[static_cast<size_t>(shape.function)].begin(); }
const char* datatype_of(const Shape& shape) { return kNcclDatatypes[static_cast<size_t>(shape.datatype)]; }
uint64_t bytes_of(const Shape& shape) { return shape.count * width(shape.datatype); }

Descriptor api_event(const Shape& shape, void* parent, Stream& stream) {
  Descriptor event{.kind = is_p2p(shape.function) ? kP2pApi : kCollApi, .parent = parent};
  if (is_p2p(shape.function)) {
    event.p2p_api = {function_of(shape), shape.count, datatype_of(shape), &stream, stream.is_capturing()};
  } else {
    event.coll_api = {function_of(shape), shape.count, datatype_of(shape), shape.peer, &stream, stream.is_capturing()};
  }
  return event;
}

Descriptor task_event(const Operation& operation, uint64_t sequence, void* group) {
  Shape shape = operation.shape;
  Descriptor event{.kind = is_p2p(shape.function) ? kP2p : kColl};
  if (is_p2p(shape.function)) {
    event.p2p = {function_of(shape), operation.output, datatype_of(shape), shape.count, shape.peer, kChannels, group};
    return event;
  }
  if (shape.function == Function::AllGather || shape.function == Function::Broadcast)
    shape = {shape.function, Datatype::Int8, shape.peer, bytes_of(shape)};
  event.coll = {sequence,
                function_of(shape),
                operation.input,
                operation.output,
                shape.count,
                shape.peer,
                datatype_of(shape),
                kChannels,
                16,
                "RING",
                "SIMPLE",
                group};
  return event;
}

size_t payload_bytes(const Operation& operation) {
  const bool is_summed = operation.input && operation.output && operation.shape.function == Function::AllReduce &&
                         operation.shape.datatype == Datatype::Float32;
  return is_summed ? std::min(sizeof(Meeting::Payload), bytes_of(operation.shape)) : 0;
}

}  // namespace

Communicator::Communicator(Options options)
    : options_(std::move(options)),
      meeting_(fmt::format("{}/communicator.{:016x}", options_.directory, options_.id), options_.size, options_.rank),
      profiler_(options_.id, options_.nodes, options_.size, options_.rank) {}

void Communicator::call(const std::vector<Operation>& group, Stream& stream) {
  Plan plan{.wanted = profiler_.wanted()};
  for (const Operation& operation : group) {
    // Any other is a plain copy, with no events.
    if (is_p2p(operation.shape.function) || (options_.size > 1 && operation.shape.count > 0))
      plan.tasks.push_back({operation});
  }
  if (plan.tasks.empty()) return;

  Descriptor outer_event{.kind = kGroupApi};
  outer_event.group_api = {stream.is_capturing(), group.size() > 1 ? 2 : 1};
  void* outer = profiler_.start(plan.wanted, outer_event);
  profiler_.record(outer, kGroupStartReturned);
  for (Task& task : plan.tasks) {
    task.api_handle = profiler_.start(plan.wanted, api_event(task.operation.shape, outer, stream));
    profiler_.stop(task.api_handle);
  }
  profiler_.record(outer, kGroupEndEntered);

  for (const Task& task : plan.tasks) meeting_.offer_connection(task.operation.shape);
  for (const Task& task : plan.tasks) meeting_.wait_until([&] { return meeting_.is_connected(task.operation.shape); });
  profiler_.stop(profiler_.start(plan.wanted, {.kind = kKernelLaunch, .parent = outer}));

  const bool is_captured = stream.is_capturing();
  if (!is_captured) announce(plan, false);
  stream.push([this, plan, is_captured, &stream]() mutable {
    if (is_captured) announce(plan, true);
    execute(plan, stream);
  });
  profiler_.stop(outer);
}

void Communicator::announce(Plan& plan, bool is_replay) {
  if (is_replay && !(plan.wanted & kKernelChannel)) return;
  void* group = profiler_.start(plan.wanted, {.kind = kGroup});
  for (Task& task : plan.tasks) {
    const uint64_t sequence = sequences_[static_cast<size_t>(task.operation.shape.function)]++;
    Descriptor event = task_event(task.operation, sequence, group);
    event.parent = task.api_handle;
    event.rank = options_.rank;
    task.handle = profiler_.start(plan.wanted, event);
  }
  for (const Task& task : plan.tasks) profiler_.stop(task.handle);
  profiler_.stop(group);
}

std::vector<void*> Communicator::start_channels(const Plan& plan, uint64_t start_ns) const {
  std::vector<void*> handles;
  for (const Task& task : plan.tasks) {
    for (uint8_t channel = 0; channel < kChannels && !is_to_self(task.operation.shape); ++channel) {
      Descriptor event{.kind = kKernelChannel, .parent = task.handle};
      event.kernel = {channel, start_ns};
      handles.push_back(profiler_.start(plan.wanted, event));
    }
  }
  return handles;
}

void Communicator::end_channels(const std::vector<void*>& channels, uint64_t end_ns) const {
  for (void* channel : channels) {
    profiler_.record(channel, kChannelEnded, &end_ns);
    profiler_.stop(channel);
  }
}

void Communicator::execute(const Plan& plan, const Stream& stream) {
  Stamps stamps{.start_ns = stream.gpu_now_ns()};
  if (has_drifted_) end_channels(start_channels(plan, last_.start_ns), last_.end_ns);
  const auto channels = has_drifted_ ? std::vector<void*>{} : start_channels(plan, stamps.start_ns);

  // Sends and receives go on together, and collectives one after another.
  std::vector<uint64_t> positions;
  for (const Task& task : plan.tasks)
    positions.push_back(is_p2p(task.operation.shape.function) ? meeting_.arrive(task.operation.shape, {}) : 0);
  for (size_t i = 0; i < plan.tasks.size(); ++i) {
    const Operation& operation = plan.tasks[i].operation;
    const size_t carried = payload_bytes(operation);
    Meeting::Payload payload{};
    if (carried > 0) memcpy(payload.data(), operation.input, carried);
    if (!is_p2p(operation.shape.function)) positions[i] = meeting_.arrive(operation.shape, payload);
    meeting_.wait_until([&] { return meeting_.is_joined(operation.shape, positions[i]); });
    if (carried > 0) memcpy(operation.output, meeting_.sum(positions[i]).data(), carried);
    os::sleep_for(kLatency + slowdown_ * static_cast<double>(bytes_of(operation.shape)) / kBytesPerSecond);
    has_drifted_ = has_drifted_ || (options_.drifts && is_to_self(operation.shape));
  }

  stamps.end_ns = stream.gpu_now_ns();
  end_channels(channels, stamps.end_ns);
  last_ = stamps;
}

}  // namespace gpuward::sim
