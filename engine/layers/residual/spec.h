// The pre-norm residual connection:   residual += sublayer(RMSNorm(residual))   (RMSNorm: arXiv:1910.07467)
//
// A block with a sandwich norm has   residual = (residual + RMSNorm(sublayer(RMSNorm(residual)))) * scale.
#pragma once

#include "engine/layers/ids.h"

namespace iskra {

struct PostNormSpec {
  VectorId norm;
  VectorId scale = VectorId::kNone;  // One number.
};

struct PlainResidualSpec {};

}  // namespace iskra
