// The change of basis that some checkpoints put before a product: a permutation, per-channel scales and a
// Hadamard rotation. loader/formats/adjustments.h defines it.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"

namespace iskra::cuda {

inline constexpr int kMaxHadamardBlock = 8192;

struct Transform {
  const int32_t* order = nullptr;  // Both are optional.
  const float* factors = nullptr;
  int hadamard_block = 1;
  int columns = 0;  // 0 for no transform.

  bool operator==(const Transform&) const = default;
  ISKRA_HD int Source(int column) const { return order != nullptr ? order[column] : column; }
  ISKRA_HD float Factor(int column) const { return factors != nullptr ? factors[column] : 1; }
};

// Before its wait it reads only the factors, which are weights.
void TransformRows(const Gpu& gpu, const Transform& transform, const Operand& input, const Operand& output);

}  // namespace iskra::cuda
