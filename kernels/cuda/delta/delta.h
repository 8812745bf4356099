// Gated DeltaNet on the GPU, fused with its causal conv1d and its gated RMSNorm, for prefill and decode.
// kernels/delta_shape.h has the mathematics.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"
#include "kernels/delta_shape.h"
#include "kernels/state_use.h"

namespace iskra::cuda {

// Smaller heads, of a multiple of 4, are padded with zeros.
inline constexpr int kDeltaDim = 128;

// What a value head takes from a token: q, k, v, b and a.
inline constexpr int kDeltaInputFloats = 3 * kDeltaDim + 4;

// A value head's state is its recurrent matrix, its conv state (the inputs that the convolution still needs),
// and the tentative inputs.
ISKRA_HD constexpr int DeltaHeadFloats(int tentative_rows) {
  return kDeltaDim * kDeltaDim + (kDeltaTaps - 1 + tentative_rows) * kDeltaInputFloats;
}

struct DeltaWork {
  int32_t first_row = 0;
  int32_t rows = 0;  // 0 for the entries that only fill the end of the list.
  StateUse state;
};

struct DeltaArgs {
  DeltaShape shape;
  const float* projected = nullptr;
  int stride = 0;  // Of `projected`: a multiple of 4.
  const float* taps = nullptr;
  const float* rates = nullptr;
  const float* time_biases = nullptr;
  const float* norm = nullptr;
  float* states = nullptr;  // One layer's: [state][value head][head_floats]
  int head_floats = 0;
  const DeltaWork* work = nullptr;
  int work_count = 0;
  Operand output;
  float output_scale = 1;
};

void RunDeltaNet(const Gpu& gpu, const DeltaArgs& args);

}  // namespace iskra::cuda
