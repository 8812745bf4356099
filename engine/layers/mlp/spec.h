// A gated MLP (SwiGLU or GeGLU; arXiv:2002.05202):   out = down(activation(gate(x)) * up(x))
#pragma once

#include "absl/strings/str_cat.h"
#include "engine/layers/ids.h"
#include "kernels/gating.h"

namespace iskra {

struct MlpSpec {
  int width = 0;
  Gating gating;
  LinearId gate_up;
  LinearId down;

  SublayerTraits Traits() const { return {.summary = {{"feed-forward", absl::StrCat(width)}}}; }
};

}  // namespace iskra
