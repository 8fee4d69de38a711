#pragma once

#include <cstring>

#include "core/ranks.hpp"
#include "nccl/layout.hpp"

namespace gpuward::plugin {

template <class Value>
struct Named {
  const char* name;
  Value value;
};

template <class Value, size_t Count>
Value look_up(const char* name, const Named<Value> (&table)[Count], Value otherwise) {
  if (!name) return otherwise;
  for (const auto& row : table) {
    if (row.name[0] == name[0] && std::strcmp(row.name, name) == 0) return row.value;
  }
  return otherwise;
}

// The commonest come first.
inline constexpr Named<Function> kFunctions[] = {{"AllReduce", Function::AllReduce},
                                                 {"Send", Function::Send},
                                                 {"Recv", Function::Recv},
                                                 {"AllGather", Function::AllGather},
                                                 {"ReduceScatter", Function::ReduceScatter},
                                                 {"Broadcast", Function::Broadcast},
                                                 {"Reduce", Function::Reduce}};

inline constexpr Named<Datatype> kDatatypes[] = {{"ncclBfloat16", Datatype::Bfloat16},
                                                 {"ncclFloat32", Datatype::Float32},
                                                 {"ncclInt8", Datatype::Int8},
                                                 {"ncclFloat16", Datatype::Float16},
                                                 {"ncclInt64", Datatype::Int64},
                                                 {"ncclInt32", Datatype::Int32},
                                                 {"ncclFloat8e4m3", Datatype::Float8e4m3},
                                                 {"ncclFloat8e5m2", Datatype::Float8e5m2},
                                                 {"ncclFloat64", Datatype::Float64},
                                                 {"ncclUint32", Datatype::Uint32},
                                                 {"ncclUint64", Datatype::Uint64}};

constexpr Function function_of(const nccl::layout::Shape& shape) { return static_cast<Function>(shape.function); }

constexpr uint64_t bytes_of(const nccl::layout::Shape& shape) {
  return shape.count * (shape.datatype < kDatatypeNames.size() ? width(static_cast<Datatype>(shape.datatype)) : 1);
}

inline nccl::layout::Shape shape_of(const char* function_name, const char* datatype_name, uint64_t count, int peer) {
  const Function function = look_up(function_name, kFunctions, Function::Other);
  const Datatype datatype = look_up(datatype_name, kDatatypes, Datatype::Unknown);
  return {count, synchronises(function) ? 0 : peer, static_cast<uint16_t>(function), static_cast<uint16_t>(datatype)};
}

// NCCL turns an AllGather or a Broadcast into bytes after the call and before the operation.
constexpr nccl::layout::Shape as_enqueued(const nccl::layout::Shape& called) {
  if (function_of(called) != Function::AllGather && function_of(called) != Function::Broadcast) return called;
  return {bytes_of(called), called.peer, called.function, static_cast<uint16_t>(Datatype::Int8)};
}

}  // namespace gpuward::plugin
