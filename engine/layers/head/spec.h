// The LM head:   logits = linear(RMSNorm(residual)),   and with a soft cap (arXiv:2408.00118) cap *
// tanh(logits / cap)
#pragma once

#include "engine/layers/ids.h"

namespace iskra {

struct HeadSpec {
  VectorId norm = VectorId::kNone;
  LinearId linear = LinearId::kNone;  // The embedding's table, if the two are tied.
  float soft_cap = 0;                 // 0 for none.
};

}  // namespace iskra
