// The gated linear unit between an MLP's two products (arXiv:2002.05202): SwiGLU, gpt-oss's clamped form of
// it, or GeGLU.
#pragma once

#include <limits>

namespace iskra {

// g * sigmoid((slope + cubic * g^2) * g) * (u + up_offset), where g = min(gate, limit) and u = clamp(up,
// -limit, limit). The default is SwiGLU.
struct Gating {
  float slope = 1;
  float limit = std::numeric_limits<float>::infinity();
  float up_offset = 0;
  float cubic = 0;
};

// GELU's tanh approximation, as (1 + tanh x) / 2 = sigmoid(2x).
inline constexpr Gating kGeGlu{.slope = 1.5957691216F, .cubic = 1.5957691216F * 0.044715F};

}  // namespace iskra
