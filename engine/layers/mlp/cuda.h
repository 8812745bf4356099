#pragma once

#include "engine/cuda/cuda_step.h"
#include "engine/layers/layer.h"

namespace iskra {

class CudaMlp final : public Sublayer<Cuda> {
 public:
  // `rows` is the most that it takes.
  CudaMlp(const MlpSpec& spec, CudaPlanner& plan, int64_t rows)
      : spec_(spec), halves_(plan.Projected(rows * 2 * spec.width)), gated_(plan.Mixed(rows, spec.width)) {}

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    return Gate(step, normed, step.rows);
  }

  // With a work list in `input`, these are grouped GEMMs over the experts.
  PendingProduct Gate(const CudaStep& step, const CudaActivation& input, int rows) const;

 private:
  const MlpSpec& spec_;
  float* const halves_;  // For a gate and an up that are stored unalike, and so cannot be paired.
  uint8_t* const gated_;
};

}  // namespace iskra
