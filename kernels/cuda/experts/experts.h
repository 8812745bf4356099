// What stands around the two grouped GEMMs of a mixture of experts (MoE): top-k routing and the permutation
// of tokens by expert before them, and the weighted sum (unpermute, or combine) after.
//
// A token has a row in the sorted operand for each of its experts. Which row that is changes no result, and
// the sum goes in the order of the router's logits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/rows.h"

namespace iskra::cuda {

struct Routing : Router {
  int tokens = 0;
  bool shared = false;  // Whether a last logit weighs a shared expert, whose rows follow the sorted ones.
  bool single_token = false;  // One generated token is not sorted: each kernel chooses its experts anew.
  int group_rows = 0;         // A multiple of 8.
  float scale = 1;            // Of the chosen experts' weights.

  ExpertChoice* choices = nullptr;  // [tokens][active + 1]
  int32_t* counts = nullptr;        // [experts], zero between layers.
  ExpertGroup* groups = nullptr;
  int32_t* group_count = nullptr;
  float* row_factors = nullptr;  // [sorted rows]

  // Each expert's rows start at a multiple of 8.
  ISKRA_HD int sorted_rows() const {
    return RoundUp(tokens * active + 7 * std::min(experts, tokens * active), 8);
  }
};

// Fills the choices and the groups, and copies each token's row of `normed`, and its entry of `factors` if
// there are any, to its sorted rows.
void SortTokens(const Gpu& gpu, const Routing& routing, const Operand& normed, const float* factors,
                const Operand& sorted, int columns);

// Both add each token's weighted `products`, which have the stride of the residual. For prompts the result is
// normalized.
void CombinePrompt(const Gpu& gpu, const Routing& routing, const float* products, const NormArgs& norm);

// In decode a split norm is begun, as by a Matvec with `update`. The residual, its inverse RMS and the
// choices (or a single token's logits) are read before the wait: the experts' gate-up product settles them.
void CombineGenerated(const Gpu& gpu, const Routing& routing, const float* products,
                      const MatmulArgs& update);

struct ExpertSum {
  RowBuffer output;  // With the stride of the products.
  // Both or neither. With them, the chosen experts' sum and the shared expert's row get an RMSNorm each
  // before they are added, and `routing.shared` is false.
  const float* routed_norm = nullptr;
  const float* shared_norm = nullptr;
  float epsilon = 0;
};

// The same sum on its own, for a result that is not simply added to the residual.
void SumExperts(const Gpu& gpu, const Routing& routing, const float* products, const ExpertSum& sum);

}  // namespace iskra::cuda
