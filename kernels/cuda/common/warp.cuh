// Warp reductions by shuffles, and fast approximate math. Each sum has a fixed order.
#pragma once

#include <cstdint>

#include "kernels/layout/tile.h"

namespace iskra::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;
inline constexpr float kLog2E = 1.442695041F;

__device__ inline int LaneIndex() { return threadIdx.x % kLanes; }

// Tells the compiler that a value is the same in all lanes.
__device__ inline int Uniform(int value) { return __shfl_sync(kWholeWarp, value, 0); }

__device__ inline int WarpIndex() { return Uniform(threadIdx.x / kLanes); }

// Over each aligned run of kWidth lanes, or over every kStride-th of them.
template <int kWidth = kLanes, int kStride = 1>
__device__ inline float LaneSum(float value) {
#pragma unroll
  for (int step = kWidth / 2; step >= kStride; step /= 2) value += __shfl_xor_sync(kWholeWarp, value, step);
  return value;
}

template <int kWidth = kLanes>
__device__ inline float LaneMax(float value) {
#pragma unroll
  for (int step = kWidth / 2; step > 0; step /= 2)
    value = fmaxf(value, __shfl_xor_sync(kWholeWarp, value, step));
  return value;
}

// A barrier for the block's first kWarps warps.
template <int kWarps>
__device__ inline void SyncWarps() {
  asm volatile("bar.sync 1, %0;" ::"n"(kWarps * kLanes) : "memory");
}

// Makes the compiler keep a value in a register, where it would otherwise compute it again in a hot loop.
__device__ inline int KeepInRegister(int value) { return __shfl_sync(kWholeWarp, value, LaneIndex()); }

__device__ inline float Exp2(float value) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

__device__ inline float Sigmoid(float value, float slope = 1) {
  float result = 1 + Exp2(value * (slope * -kLog2E));
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(result));
  return result;
}

__device__ inline uint32_t PackHalves(float low, float high) {
  const half2 pair = __floats2half2_rn(low, high);
  return reinterpret_cast<const uint32_t&>(pair);
}

}  // namespace iskra::cuda
