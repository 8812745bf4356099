// MoE routing by a warp: the top-k of one token's router logits, and their softmax weights.
#pragma once

#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/matmul/matmul.h"

namespace iskra::cuda {

// An integer key that sorts as the float does, and is never 0.
__device__ inline uint32_t OrderedKey(float logit) {
  const uint32_t bits = __float_as_uint(logit);
  return max(bits ^ (bits >> 31 != 0 ? ~0U : 1U << 31), 1U);
}

__device__ inline float FloatOfKey(uint32_t key) {
  return __uint_as_float(key ^ (key >> 31 != 0 ? 1U << 31 : ~0U));
}

// A lane looks after kOwn experts.
template <int kOwn, bool kWeights>
__device__ ExpertChoice TopKAmong(const Router& router, int token) {
  const int lane = LaneIndex();
  const float* logits = router.logits + token * (router.experts + 1);
  uint32_t keys[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i)
    keys[i] = i * kLanes + lane < router.experts ? OrderedKey(__ldcg(logits + i * kLanes + lane)) : 0;
  const float shared_logit = kWeights ? __ldcg(logits + router.experts) : 0;

  ExpertChoice choice{.row = kMatvecGroupRows * lane};
  float logit = -INFINITY;
#pragma unroll 1
  for (int rank = 0; rank < router.active; ++rank) {
    uint32_t best = 0;
    int expert = 0;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      expert = keys[i] > best ? i * kLanes + lane : expert;
      best = max(best, keys[i]);
    }
    const uint32_t top = __reduce_max_sync(kWholeWarp, best);
    expert = __reduce_min_sync(kWholeWarp, best == top ? expert : kMaxExperts);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) keys[i] = expert == i * kLanes + lane ? 0 : keys[i];
    if (lane == rank) choice.expert = expert, logit = FloatOfKey(top);
  }
  if constexpr (kWeights) {
    const float first = __shfl_sync(kWholeWarp, logit, 0);
    const float numerator = Exp2((logit - first) * kLog2E);
    float total = numerator;
#pragma unroll
    for (int i = 0; i < kOwn && !router.renormalize; ++i)
      total += keys[i] != 0 ? Exp2((FloatOfKey(keys[i]) - first) * kLog2E) : 0;
    total = LaneSum(total);
    choice.weight = lane == router.active ? Sigmoid(shared_logit) : __fdividef(numerator, total);
  }
  return choice;
}

// Lane i gets choice i, and the next lane the shared expert's weight. The rows are those of a token on its
// own.
template <bool kWeights = true>
__device__ ExpertChoice TopKExperts(const Router& router, int token) {
  return router.experts <= 4 * kLanes ? TopKAmong<4, kWeights>(router, token)
                                      : TopKAmong<kMaxExperts / kLanes, kWeights>(router, token);
}

}  // namespace iskra::cuda
