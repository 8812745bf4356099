// Gated DeltaNet (arXiv:2412.06464): linear attention whose recurrent state is a matrix S for each value
// head.
//
//   q, k, v = SiLU(causal convolution(projection(x)));   S = decay * S + beta * k (v - decay * S'k)'
//   out = output(RMSNorm(S'q) * SiLU(z))
//
// kernels/delta_shape.h has the details.
#pragma once

#include "absl/strings/str_cat.h"
#include "engine/layers/ids.h"
#include "kernels/delta_shape.h"

namespace iskra {

struct DeltaNetSpec {
  DeltaShape shape;
  LinearId projection;
  LinearId output;
  VectorId taps;   // [channel of q, k and v][kDeltaTaps]
  VectorId rates;  // -exp(A_log)
  VectorId time_biases;
  VectorId norm;

  SublayerTraits Traits() const {
    return {.state_values = int64_t{shape.outputs()} * shape.head_dim,
            .summary = {{"DeltaNet", absl::StrCat(shape.key_heads, " key and ", shape.value_heads,
                                                  " value heads of size ", shape.head_dim)}}};
  }
};

}  // namespace iskra
