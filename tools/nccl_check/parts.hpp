#pragma once

namespace gpuward::nccl_check {

// The rank that misbehaves, in every scenario that has one.
constexpr int kCulprit = 1;

}  // namespace gpuward::nccl_check
