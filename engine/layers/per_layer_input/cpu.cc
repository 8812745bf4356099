#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/scalar.h"

namespace iskra {
namespace {

CpuRows TakeLayerInputs(CpuPlanner& plan, int width) {
  return plan.Rows("per-layer inputs", plan.rows, plan.spec.layers * width);
}

// Turns the products of the residual's norm into those of the residual, times `scale`.
void UndoNorm(const CpuStep& step, float scale, const CpuRows& products) {
  for (int row = 0; row < step.rows; ++row) {
    const float factor = scale / cpu::InverseRms(std::span(step.buffers.residual[row], step.spec.hidden),
                                                 step.spec.norm_epsilon);
    for (float& value : std::span(products[row], products.stride)) value *= factor;
  }
}

class CpuPerLayerEmbedding final : public InputLayer<Cpu> {
 public:
  CpuPerLayerEmbedding(const PerLayerEmbeddingSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        columns_(plan.spec.layers * spec.width),
        inputs_(TakeLayerInputs(plan, spec.width)),
        projected_(plan.Rows("projected", plan.rows, columns_)) {}

  CpuRows Run(const CpuStep& step, VectorId norm) const override {
    step.Embed(spec_.tokens);
    step.Multiply(spec_.projection, step.Normalize(spec_.ones), projected_);
    UndoNorm(step, 1 / std::sqrt(static_cast<float>(step.spec.hidden)), projected_);
    const EmbeddingSpec table{spec_.table, std::sqrt(static_cast<float>(spec_.width))};
    for (int row = 0; row < step.rows; ++row) {
      step.LookUp(table, step.batch.tokens[row], std::span(inputs_[row], columns_));
      for (int at = 0; at < columns_; at += spec_.width)
        step.Norm(projected_[row] + at, spec_.norm, projected_[row] + at);
      for (int i = 0; i < columns_; ++i)
        inputs_[row][i] = (inputs_[row][i] + projected_[row][i]) / std::numbers::sqrt2_v<float>;
    }
    return step.Normalize(norm);
  }

 private:
  const PerLayerEmbeddingSpec& spec_;
  const int columns_;
  const CpuRows inputs_;
  const CpuRows projected_;
};

class CpuPerLayerInput final : public Sublayer<Cpu> {
 public:
  CpuPerLayerInput(const PerLayerInputSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        inputs_(TakeLayerInputs(plan, spec.width)),
        gate_(plan.Rows("gate", plan.rows, spec.width)),
        up_(plan.Rows("up", plan.rows, spec.width)) {}

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    step.Multiply(spec_.gate, normed, gate_);
    UndoNorm(step, 1, gate_);
    for (int row = 0; row < step.rows; ++row)
      std::copy_n(inputs_[row] + int64_t{spec_.layer} * spec_.width, spec_.width, up_[row]);
    cpu::GateInPlace(kGeGlu, gate_.data, up_.data, static_cast<int>(step.rows * gate_.stride));
    return step.Product(spec_.output, gate_);
  }

 private:
  const PerLayerInputSpec& spec_;
  const CpuRows inputs_;
  const CpuRows gate_;
  const CpuRows up_;
};

}  // namespace

std::unique_ptr<InputLayer<Cpu>> NewLayer(const PerLayerEmbeddingSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuPerLayerEmbedding>(spec, plan);
}

std::unique_ptr<Sublayer<Cpu>> NewLayer(const PerLayerInputSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuPerLayerInput>(spec, plan);
}

}  // namespace iskra
