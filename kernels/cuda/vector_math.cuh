// Elementwise FMA on CUDA's vector types.
#pragma once

namespace iskra::cuda {

__device__ inline float2 PlusTimes(float2 sum, float weight, float2 v) {
  return {fmaf(weight, v.x, sum.x), fmaf(weight, v.y, sum.y)};
}

__device__ inline float4 PlusTimes(float4 sum, float weight, float4 v) {
  return {fmaf(weight, v.x, sum.x), fmaf(weight, v.y, sum.y), fmaf(weight, v.z, sum.z),
          fmaf(weight, v.w, sum.w)};
}

}  // namespace iskra::cuda
