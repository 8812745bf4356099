// Rotary position embedding (RoPE; arXiv:2104.09864): a pair of a head's dimensions is rotated by its
// frequency times the token's position.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/layout/host_device.h"

namespace iskra {

// One entry of a step's cos/sin table, which holds the pairs of all of a model's RoPEs.
struct RopePair {
  float frequency = 0;
  float magnitude = 1;
  // Llama 4's attention temperature, with which queries grow after every `period` positions.
  float temperature = 0;
  int32_t period = 1;

  ISKRA_HD float MagnitudeAt(int position) const {
    if (temperature == 0) return magnitude;
    const int periods = position / period;
    return magnitude * (1 + temperature * logf(static_cast<float>(1 + periods)));
  }
};

}  // namespace iskra
