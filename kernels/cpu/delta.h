// The CPU twin of the Gated DeltaNet kernels; kernels/delta_shape.h has the mathematics.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/simd.h"
#include "kernels/delta_shape.h"
#include "kernels/state_use.h"

namespace iskra::cpu {

// One layer's states: [state][key head][floats]. A key head's state is all that it and its value heads
// remember: the convolution's last inputs, the matrices, and then the inputs of tentative rows.
struct LayerStates {
  float* data = nullptr;
  DeltaShape shape;
  int tentative_rows = 0;

  int group() const { return shape.value_heads / shape.key_heads; }
  int padded_dim() const { return RoundUp(shape.head_dim, kVectorFloats); }
  int channels() const { return (2 + group()) * shape.head_dim; }  // q, k and each v.
  int inputs() const { return channels() + 2 * group(); }          // And then b and a of each value head.
  int64_t MatrixAt(int member) const {
    return int64_t{kDeltaTaps - 1} * channels() + int64_t{member} * shape.head_dim * padded_dim();
  }
  int64_t TentativeAt(int row) const { return MatrixAt(group()) + int64_t{row} * inputs(); }
  int64_t StateFloats() const { return shape.key_heads * TentativeAt(tentative_rows); }
  float* HeadState(int state, int key_head) const {
    return data + state * StateFloats() + key_head * TentativeAt(tentative_rows);
  }
};

struct DeltaWeights {
  std::span<const float> taps;
  std::span<const float> rates;
  std::span<const float> time_biases;
  std::span<const float> norm;
};

// One sequence's rows.
struct DeltaRows {
  StateUse use;
  int count = 0;
  const float* projected = nullptr;
  int64_t projected_stride = 0;
  float* out = nullptr;
  int64_t out_stride = 0;
};

// Advances a key head's state, and writes the outputs of its value heads.
void RunDeltaNet(const LayerStates& states, const DeltaWeights& weights, const DeltaRows& rows, int key_head);

}  // namespace iskra::cpu
