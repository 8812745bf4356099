// What the kernels of compressed_attention.h share: places on pages, and RoPE.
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

// Which of RoPE's pairs the even dimension `dim` of a head of `size` opens, if IsTurning says so.
__device__ inline int TurningPair(const CompressedArgs& args, int dim, int size) {
  return args.rotary_pairs - ((size - dim) >> 1);
}

__device__ inline bool IsTurning(const CompressedArgs& args, int pair) {
  return static_cast<unsigned>(pair) < static_cast<unsigned>(args.rotary_pairs);
}

// A row's turns for consecutive pairs of a head.
template <int kCount>
struct Turns {
  float2 of[kCount];

  __device__ Turns(const CompressedArgs& args, int row, int dim, int size) {
    const int first = TurningPair(args, dim, size);
    const float2* from = args.cos_sin + (row * args.rotary_pairs + first);
#pragma unroll
    for (int i = 0; i < kCount; ++i) of[i] = IsTurning(args, first + i) ? __ldcg(from + i) : float2{1, 0};
  }
};

__device__ inline float2 PairOf(const float4* quads, int pair) {
  const float4 quad = quads[pair / 2];
  return pair % 2 == 0 ? float2{quad.x, quad.y} : float2{quad.z, quad.w};
}

__device__ inline float2 Turned(float2 pair, float2 turn) {
  return {fmaf(pair.x, turn.x, -pair.y * turn.y), fmaf(pair.y, turn.x, pair.x * turn.y)};
}

}  // namespace iskra::cuda
