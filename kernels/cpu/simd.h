// The CPU's inner loops, in the widest instructions that the machine has. An output's sum has one order,
// whatever is computed beside it.
#pragma once

#include <cstdint>

#include "kernels/gating.h"
#include "kernels/layout/float_layout.h"

namespace iskra::cpu {

// Lengths and strides are multiples of this, the floats in the widest vector that is used.
inline constexpr int kVectorFloats = 16;

struct FloatRows {
  const void* data = nullptr;
  FloatType type = FloatType::kF32;
  int rows = 0;
  int columns = 0;  // Also the stride.
};

// out[t * out_stride + r] = dot(weights row r, input + t * weights.columns), for each of `tokens`.
void MultiplyRows(const FloatRows& weights, const float* input, int tokens, float* out, int64_t out_stride);

// out += the sum over r of probabilities[r] * (row r). The rows are FP16.
void AddWeightedRows(const FloatRows& values, const float* probabilities, float* out);

// A softmax's numerators: replaces scores with exp(scale * (score - max)) and returns their sum. The buffer
// has room for `count` rounded up to kVectorFloats.
float Exponentiate(float* scores, int count, float scale);

// gate = SwiGLU or GeGLU of gate and up.
void GateInPlace(const Gating& gating, float* gate, const float* up, int count);

// The gated delta rule.
// matrix = decay * matrix + key (rate * (value - decay * matrix'key))', and then value = matrix'query.
struct DeltaRule {
  const float* query = nullptr;  // One for each row, like the key.
  const float* key = nullptr;
  float decay = 1;
  float rate = 0;
};
void ApplyDeltaRule(const DeltaRule& rule, int rows, int columns, float* matrix, float* value);

}  // namespace iskra::cpu
