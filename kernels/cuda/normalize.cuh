// A block's RMSNorm of one row.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/rows.h"

namespace iskra::cuda {

inline constexpr int kRowThreads = 256;

__device__ inline float4* ResidualRow(const NormArgs& args, int row) {
  return reinterpret_cast<float4*>(args.residual + static_cast<int64_t>(row) * args.stride);
}

__device__ inline float Squares(float4 v) { return v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; }

// From each thread's sum of squares. Two calls with no barrier between them need different values of kUse.
template <int kUse = 0>
__device__ float BlockInverseRms(float squares, int columns, float epsilon) {
  __shared__ float warp_squares[kRowThreads / kLanes];
  warp_squares[threadIdx.x / kLanes] = LaneSum(squares);
  __syncthreads();
  squares = LaneSum<kRowThreads / kLanes>(warp_squares[threadIdx.x % (kRowThreads / kLanes)]);
  return rsqrtf(squares / static_cast<float>(columns) + epsilon);
}

// Columns 4 * quad to 4 * quad + 3, times a factor and a norm's weights.
__device__ inline float4 Weighted(float4 v, float factor, const float* weights, int quad) {
  const float4 w = __ldg(reinterpret_cast<const float4*>(weights) + quad);
  return {v.x * factor * w.x, v.y * factor * w.y, v.z * factor * w.z, v.w * factor * w.w};
}

// The same in FP16.
__device__ inline uint2 Normalized(const NormArgs& args, int quad, float4 v, float inverse_rms) {
  v = Weighted(v, inverse_rms * args.scale, args.weights, quad);
  return {PackHalves(v.x, v.y), PackHalves(v.z, v.w)};
}

// Makes output row `row` from row `source` of the residual.
__device__ inline void NormalizeRow(const NormArgs& args, int source, int row) {
  constexpr int kHeld = 4;  // Quads that a thread need not read again.
  const int quads = args.stride / 4;
  float squares = 0;
  const auto add = [&](float4 v) { squares += Squares(v); };
  float4 held[kHeld];
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld; ++i, quad += kRowThreads)
    held[i] = quad < quads ? ResidualRow(args, source)[quad] : float4{};
#pragma unroll
  for (const float4 v : held) add(v);
#pragma unroll 1
  for (int quad = threadIdx.x + kHeld * kRowThreads; quad < quads; quad += kRowThreads)
    add(ResidualRow(args, source)[quad]);

  const float inverse_rms = BlockInverseRms(squares, args.columns, args.epsilon);
  if (threadIdx.x == 0) args.inverse_rms[row] = inverse_rms;

  const auto write = [&](int quad, float4 v) {
    args.output.At<uint2>(row, 4 * quad) = Normalized(args, quad, v, inverse_rms);
  };
#pragma unroll
  for (int i = 0, quad = threadIdx.x; i < kHeld && quad < quads; ++i, quad += kRowThreads)
    write(quad, held[i]);
  for (int quad = threadIdx.x + kHeld * kRowThreads; quad < quads; quad += kRowThreads)
    write(quad, ResidualRow(args, source)[quad]);
}

// For a kernel that is about to wait.
__device__ inline void PrefetchNormWeights(const NormArgs& args) {
  for (int i = 8 * threadIdx.x; i < args.stride; i += 8 * kRowThreads) PrefetchToL1(args.weights + i);
}

}  // namespace iskra::cuda
