// kernels/scored_routing.h on the GPU.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"

namespace iskra::cuda {

struct ScoredRouting {
  float* logits = nullptr;  // As a Router's.
  int rows = 0;
  int experts = 0;
  int active = 0;
  const float* biases = nullptr;    // One of these two is null.
  const float* table = nullptr;     // [vocabulary][active]
  const int32_t* tokens = nullptr;  // These two are as EmbedArgs'.
  const int32_t* slot_tokens = nullptr;
};

// Replaces the logits with those from which a renormalizing Router makes the same choices and weights, but
// for the model's scale: the logarithm of each chosen expert's score, and minus infinity for the others.
//
// Before its wait it reads the biases or the table, the host's `tokens`, and `slot_tokens`, which a sampler
// wrote: the layer's AttendCompressed settles them.
void ScoreExperts(const Gpu& gpu, const ScoredRouting& routing);

}  // namespace iskra::cuda
