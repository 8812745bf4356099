// The online softmax (arXiv:1805.02867) of FlashAttention (arXiv:2205.14135), and flash-decoding's merging of
// its states over the splits of a KV cache.
//
// Scores are exponents of two, once they are multiplied by `scale` where a call takes one. Probabilities are
// not normalized: the greatest score has probability 1.
#pragma once

#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/vector_math.cuh"

namespace iskra::cuda {

// With kMayBeEmpty, all scores so far may be masked, as minus infinity. They then have probability 0.
template <bool kMayBeEmpty = false>
struct OnlineSoftmax {
  float max_score = -INFINITY;
  float sum = 0;  // Of the probabilities. Threads with one max_score may each hold a part of it.

  // What is subtracted from a score.
  __device__ float Base() const { return kMayBeEmpty && max_score == -INFINITY ? 0 : max_score; }

  __device__ float Probability(float score, float scale = 1) const { return Exp2((score - Base()) * scale); }

  // Takes a maximum that is no less than the last. Returns the factor that rescales the sum, and whatever
  // else the earlier probabilities went into.
  __device__ float RaiseMax(float new_max, float scale = 1) {
    const float old_max = max_score;
    max_score = new_max;
    return Probability(old_max, scale);
  }

  // Rescales the sum and adds to it, with one rounding.
  __device__ void Add(float rescale, float probabilities) { sum = fmaf(sum, rescale, probabilities); }

  // The denominator with an attention sink: one more logit, an exponent of e, that has no value.
  __device__ float SumWithSink(float sink) const { return sum + Probability(sink * kLog2E); }
};

// Merges the splits' softmax states and outputs (FlashInfer's merge_states). max_score is set first, to the
// greatest of all splits, so nothing is rescaled. A split with no visible key adds zero.
template <typename Vector>
struct SplitMerger : OnlineSoftmax<> {
  Vector output{};  // Still to be divided by the sum.

  // `weight` is the Probability of the split's own max_score.
  __device__ void AddSplit(float weight, float split_sum, Vector split_output) {
    sum = fmaf(weight, split_sum, sum);
    output = PlusTimes(output, weight, split_output);
  }
};

}  // namespace iskra::cuda
