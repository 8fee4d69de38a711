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

// Each follows "nccl".
inline constexpr Named<Datatype> kDatatypes[] = {
    {"Bfloat16", Datatype::Bfloat16},     {"Float32", Datatype::Float32},       {"Int8", Datatype::Int8},
    {"Float16", Datatype::Float16},       {"Int64", Datatype::Int64},           {"Int32", Datatype::Int32},
    {"Float8e4m3", Datatype::Float8e4m3}, {"Float8e5m2", Datatype::Float8e5m2}, {"Float64", Datatype::Float64},
    {"Uint32", Datatype::Uint32},         {"Uint64", Datatype::Uint64}};

constexpr Function function_of(const nccl::layout::Shape& shape) { return static_cast<Function>(shape.function); }

constexpr uint64_t bytes_of(const nccl::layout::Shape& shape) {
  return shape.count * (shape.datatype < kDatatypeNames.size() ? width(static_cast<Datatype>(shape.datatype)) : 1);
}

inline nccl::layout::Shape shape_of(const char* function_name, const char* datatype_name, uint64_t count, int peer) {
  const Function function = look_up(function_name, kFunctions, Function::Other);
  const char* type = datatype_name;
  const bool has_prefix = type && type[0] == 'n' && type[1] == 'c' && type[2] == 'c' && type[3] == 'l';
  const Datatype datatype = has_prefix ? look_up(type + 4, kDatatypes, Datatype::Unknown) : Datatype::Unknown;
  return {count, synchronises(function) ? 0 : peer, static_cast<uint16_t>(function), static_cast<uint16_t>(datatype)};
}

// NCCL turns an AllGather or a Broadcast into bytes after the call and before the operation.
constexpr nccl::layout::Shape as_enqueued(const nccl::layout::Shape& called) {
  if (function_of(called) != Function::AllGather && function_of(called) != Function::Broadcast) return called;
  return {bytes_of(called), called.peer, called.function, static_cast<uint16_t>(Datatype::Int8)};
}

}  // namespace gpuward::plugin
