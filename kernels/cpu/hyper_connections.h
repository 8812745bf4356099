// Hyper-connections on the CPU, for one token; kernels/hyper_connection_shape.h has the mathematics.
#pragma once

#include <span>

#include "kernels/hyper_connection_shape.h"

namespace iskra::cpu {

// mix = projection * the residuals' norm.
void ProjectResiduals(const HyperConnectionShape& shape, std::span<const float> projection,
                      float norm_epsilon, const float* residuals, float* mix);

// Replaces a projected mix with its weights. There is a scale for each part that it has.
void WeighResiduals(const HyperConnectionShape& shape, std::span<const float> scales,
                    std::span<const float> biases, float* mix);

void GatherResiduals(const HyperConnectionShape& shape, const float* mix, const float* residuals, float* sum);
void ScatterToResiduals(const HyperConnectionShape& shape, const float* mix, const float* result,
                        float* residuals);

}  // namespace iskra::cpu
