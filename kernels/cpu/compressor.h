// The compressor on the CPU; kernels/compressed_attention/shape.h has the mathematics.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/compressed_rows.h"

namespace iskra::cpu {

struct CompressorWeights {
  std::span<const float> biases;
  std::span<const float> norm;
  float norm_epsilon = 0;
};

// The entry that the token at `position` finishes, before its rounding.
std::vector<float> Compress(const CompressorShape& shape, const CompressorWeights& weights,
                            const TailRope& rope, const PagedRows<float>& inputs, int position);

}  // namespace iskra::cpu
