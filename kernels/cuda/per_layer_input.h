// Gemma's per-layer embeddings (PLE) on the GPU; engine/layers/per_layer_input/spec.h has the mathematics.
// Both products were taken of normalized rows, and `inverse_rms` undoes that.
#pragma once

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"
#include "kernels/cuda/common/row_buffer.h"
#include "kernels/gating.h"

namespace iskra::cuda {

struct PerLayerMix {
  RowBuffer inputs;     // [rows][layers][width]: the table's rows, and afterwards the result.
  RowBuffer projected;  // Likewise.
  const float* inverse_rms = nullptr;
  float projection_scale = 1;
  const float* norm = nullptr;  // [width]
  int width = 0;
  float epsilon = 0;
};

void MixPerLayerInputs(const Gpu& gpu, const PerLayerMix& mix, int rows);

// output = GeGLU or SwiGLU of `gates` and one layer's `inputs`, times kGatedScale.
void GatePerLayerInputs(const Gpu& gpu, const RowBuffer& gates, const float* inverse_rms,
                        const RowBuffer& inputs, const Gating& gating, const Operand& output);

}  // namespace iskra::cuda
