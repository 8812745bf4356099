// What the kernels of compressed_attention.h have in common: places on pages, and RoPE.
#pragma once

#include "kernels/cuda/common/tasks.cuh"
#include "kernels/cuda/compressed_attention/compressed_attention.h"

namespace iskra::cuda {

__device__ inline int64_t WindowPlace(const CompressedArgs& args, const RowOrigin& origin, int token) {
  return __ldg(args.tables + origin.window_pages_at + token / kPageKeys) * kPageKeys + token % kPageKeys;
}

// Of the entry that this token finishes.
__device__ inline int64_t EntryPlace(const CompressedArgs& args, const RowOrigin& origin, int token) {
  return __ldg(args.tables + origin.pages_at + token / kPageKeys) * EntriesPerPage(args.shape.ratio) +
         token % kPageKeys / args.shape.ratio;
}

// Which of RoPE's pairs the even dimension `dim` of a head of `size` opens, if IsRotary says so.
__device__ inline int RotaryPair(const CompressedArgs& args, int dim, int size) {
  return args.rotary_pairs - ((size - dim) >> 1);
}

__device__ inline bool IsRotary(const CompressedArgs& args, int pair) {
  return static_cast<unsigned>(pair) < static_cast<unsigned>(args.rotary_pairs);
}

// A row's RoPE cosines and sines for consecutive pairs of a head.
template <int kCount>
struct CosSin {
  float2 of[kCount];

  __device__ CosSin(const CompressedArgs& args, int row, int dim, int size) {
    const int first = RotaryPair(args, dim, size);
    const float2* from = args.cos_sin + (row * args.rotary_pairs + first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) of[i] = IsRotary(args, first + i) ? __ldcg(from + i) : float2{1, 0};
  }
};

__device__ inline float2 PairOf(const float4* quads, int pair) {
  const float4 quad = quads[pair / 2];
  return pair % 2 == 0 ? float2{quad.x, quad.y} : float2{quad.z, quad.w};
}

__device__ inline float2 Rotated(float2 pair, float2 cos_sin) {
  return {fmaf(pair.x, cos_sin.x, -pair.y * cos_sin.y), fmaf(pair.y, cos_sin.x, pair.x * cos_sin.y)};
}

}  // namespace iskra::cuda
