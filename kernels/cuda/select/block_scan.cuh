// A block-wide prefix sum of integers. It adds the warps' totals with one instruction (redux.sync), where
// cub::BlockScan has each thread go through them all.
#pragma once

#include <array>

#include "kernels/cuda/common/warp.cuh"

namespace iskra::cuda {

// For each of a thread's numbers, the sum of the earlier threads'. Two calls with the same kCount need a
// barrier between them.
template <int kThreads, int kCount>
__device__ std::array<int, kCount> BlockExclusiveSum(const std::array<int, kCount>& own) {
  using Sums = std::array<int, kCount>;
  __shared__ __align__(sizeof(Sums)) Sums warp_totals[kThreads / kLanes];
  const int lane = LaneIndex();
  const int warp = threadIdx.x / kLanes;
  Sums sums = own;
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
#pragma unroll
    for (int& sum : sums) {
      const int lower = __shfl_up_sync(kWholeWarp, sum, step);
      if (lane >= step) sum += lower;
    }
  }
  if (lane == kLanes - 1) warp_totals[warp] = sums;
  __syncthreads();
  const Sums earlier = lane < warp ? warp_totals[lane] : Sums{};
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += __reduce_add_sync(kWholeWarp, earlier[i]) - own[i];
  return sums;
}

}  // namespace iskra::cuda
