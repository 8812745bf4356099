// Reading a token's top-k experts, and summing their outputs.
#pragma once

#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/experts/experts.h"
#include "kernels/cuda/matmul/routing.cuh"
#include "kernels/cuda/vector_math.cuh"

namespace iskra::cuda {

__device__ inline ExpertChoice* ChoicesOf(const Routing& routing, int token) {
  return routing.choices + token * (routing.active + 1);
}

__device__ inline ExpertChoice ReadChoice(const Routing& routing, int token) {
  const ExpertChoice& choice = ChoicesOf(routing, token)[min(LaneIndex(), routing.active)];
  return {__ldcg(&choice.expert), __ldcg(&choice.row), __ldcg(&choice.weight)};
}

// With the weight that its product gets.
__device__ inline ExpertChoice WeightedChoice(const Routing& routing, int token) {
  ExpertChoice choice = routing.single_token ? TopKExperts(routing, 0) : ReadChoice(routing, token);
  if (LaneIndex() < routing.active) choice.weight *= routing.scale;
  return choice;
}

// Calls add(weight, load(row)) for each of a token's products in order. A warp's lane i has choice i.
template <typename Load, typename Add>
__device__ void ForEachProduct(const Routing& routing, const ExpertChoice& choice, const Load& load,
                               const Add& add) {
  constexpr int kBatch = 9;  // Products whose loads are in flight together.
  const int terms = routing.active + (routing.shared ? 1 : 0);
#pragma unroll 1
  for (int first = 0; first < terms; first += kBatch) {
    decltype(load(0)) loaded[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int row = __shfl_sync(kWholeWarp, choice.row, first + i);
      if (first + i < terms) loaded[i] = load(row);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) add(__shfl_sync(kWholeWarp, choice.weight, first + i), loaded[i]);
  }
}

// For the last kernel of a layer, after its wait.
__device__ inline void ClearCounts(const Routing& routing) {
  for (int i = threadIdx.x; i < routing.experts && blockIdx.x == 0; i += blockDim.x) routing.counts[i] = 0;
}

}  // namespace iskra::cuda
