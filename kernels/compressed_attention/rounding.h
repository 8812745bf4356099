// The fake quantization that DeepSeek V4 was trained with (QAT), after RoPE. Keys and entries are rounded to
// FP8 (E4M3), but for the dimensions that RoPE rotates. The indexer's queries and entries go through the
// orthonormal Walsh-Hadamard transform, and are rounded to FP4 (E2M1).
#pragma once

#include <cmath>

#include "kernels/layout/host_device.h"

namespace iskra {

// A group of values shares the least power of two that brings them within `largest`. The last may be short.
struct GroupRounding {
  int group = 0;
  int mantissa_bits = 0;
  float least_normal = 0;
  float largest = 0;
  float least_peak = 0;

  // `peak` is the group's largest magnitude.
  ISKRA_HD float Scale(float peak) const {
    int exponent = 0;
    const float fraction = frexpf(fmaxf(peak, least_peak) / largest, &exponent);
    return ldexpf(1, fraction == 0.5F ? exponent - 1 : exponent);
  }

  // To the nearest, and ties to even: that is how FP32 rounds a sum whose last bit is worth one step.
  ISKRA_HD float Round(float value, float scale) const {
    const float power = BitsToFloat(std::bit_cast<uint32_t>(value) & 0x7F800000);
    const float shifter = fmaxf(power, scale * least_normal) * static_cast<float>(3 << (22 - mantissa_bits));
    return value + shifter - shifter;
  }
};

inline constexpr GroupRounding kKeyRounding{64, 3, 0x1p-6F, 448, 1e-4F};
inline constexpr GroupRounding kIndexRounding{32, 1, 1, 6, 6 * 0x1p-126F};

}  // namespace iskra
