// A sparse mixture of experts (MoE; arXiv:1701.06538), each of which is a gated MLP.
//
//   out = the sum over the router's top-k experts of weight * expert(x), plus a shared expert if there is one
#pragma once

#include <optional>

#include "engine/layers/mlp/spec.h"

namespace iskra {

enum class Scoring : uint8_t {
  // The top-k logits choose, and their softmax weighs. The sigmoid of one more logit weighs the shared
  // expert.
  kSoftmax,
  kSqrtSoftplus,  // kernels/scored_routing.h has the mathematics.
};

// Ties go to the expert with the lower number.
struct RouterSpec {
  int experts = 0;
  int top_k = 0;
  Scoring scoring = Scoring::kSoftmax;
  bool renormalize = true;  // Whether the softmax is over the chosen experts only.
  float scale = 1;          // Of their weights.
  LinearId logits;
  VectorId biases = VectorId::kNone;  // Without a softmax, one of these two makes the choice.
  VectorId table = VectorId::kNone;
};

// Gemma 4's. The block's own norm serves only the shared expert: the router and the chosen experts each take
// a norm of the residual. out = RMSNorm(the chosen experts' sum) + RMSNorm(the shared expert), with no logit
// for it.
struct ExpertNorms {
  VectorId router_input;
  VectorId expert_input;
  VectorId routed_output;
  VectorId shared_output;
};

struct MoeSpec {
  RouterSpec router;
  MlpSpec experts;  // Its linears hold the matrices of all.
  std::optional<MlpSpec> shared;
  std::optional<ExpertNorms> norms;

  SublayerTraits Traits() const {
    SublayerTraits traits{.summary = {{"experts", absl::StrCat(router.top_k, " of ", router.experts,
                                                               ", of width ", experts.width)}}};
    if (shared) traits.summary.emplace_back("shared expert", absl::StrCat(shared->width));
    return traits;
  }
};

}  // namespace iskra
