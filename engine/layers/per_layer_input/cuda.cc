#include <cmath>

#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/per_layer_input.h"

namespace iskra {
namespace {

cuda::RowBuffer TakeLayerInputs(CudaPlanner& plan, int width) {
  return plan.Rows("per-layer inputs", plan.rows, plan.spec.layers * width);
}

class CudaPerLayerEmbedding final : public InputLayer<Cuda> {
 public:
  CudaPerLayerEmbedding(const PerLayerEmbeddingSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        inputs_(TakeLayerInputs(plan, spec.width)),
        projected_{plan.Projected(int64_t{plan.rows} * inputs_.stride), inputs_.stride, inputs_.columns} {}

  CudaActivation Run(const CudaStep& step, VectorId norm) const override {
    const CudaActivation embedding = step.Embed(spec_.tokens, spec_.ones);
    step.LookUp({spec_.table, std::sqrt(static_cast<float>(spec_.width))},
                step.Table<int32_t>(step.buffers.tables->tokens_at), step.rows, inputs_);
    step.Store(spec_.projection, embedding, projected_);
    cuda::MixPerLayerInputs(step.gpu,
                            {.inputs = inputs_,
                             .projected = projected_,
                             .inverse_rms = step.buffers.split_norm.inverse_rms,
                             .projection_scale = 1 / std::sqrt(static_cast<float>(step.spec.hidden)),
                             .norm = step.Vector(spec_.norm),
                             .width = spec_.width,
                             .epsilon = step.spec.norm_epsilon},
                            step.rows);
    return norm == VectorId::kNone ? CudaActivation() : step.Normalize(norm);
  }

 private:
  const PerLayerEmbeddingSpec& spec_;
  const cuda::RowBuffer inputs_;
  const cuda::RowBuffer projected_;
};

class CudaPerLayerInput final : public Sublayer<Cuda> {
 public:
  CudaPerLayerInput(const PerLayerInputSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        inputs_(TakeLayerInputs(plan, spec.width)),
        gates_{plan.Projected(int64_t{plan.rows} * spec.width), spec.width, spec.width},
        mixed_(plan.Mixed(plan.rows, spec.width)) {}

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    step.Store(spec_.gate, normed, gates_);
    const cuda::Operand gated = step.Output(mixed_, step.rows, spec_.width);
    cuda::GatePerLayerInputs(step.gpu, gates_, step.buffers.split_norm.inverse_rms,
                             {&inputs_.At(0, spec_.layer * spec_.width), inputs_.stride}, kGeGlu, gated);
    return PendingProduct{spec_.output, {gated, cuda::kGatedScale}};
  }

 private:
  const PerLayerInputSpec& spec_;
  const cuda::RowBuffer inputs_;
  const cuda::RowBuffer gates_;
  uint8_t* const mixed_;
};

}  // namespace

std::unique_ptr<InputLayer<Cuda>> NewLayer(const PerLayerEmbeddingSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaPerLayerEmbedding>(spec, plan);
}

std::unique_ptr<Sublayer<Cuda>> NewLayer(const PerLayerInputSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaPerLayerInput>(spec, plan);
}

}  // namespace iskra
