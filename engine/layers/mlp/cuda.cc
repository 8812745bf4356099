#include "engine/layers/mlp/cuda.h"

#include "engine/layers/kinds.h"

namespace iskra {

PendingProduct CudaMlp::Gate(const CudaStep& step, const CudaActivation& input, int rows) const {
  CudaActivation gated{.operand = step.Output(gated_, rows, spec_.width),
                       .scale = cuda::kGatedScale,
                       .experts = input.experts};
  gated.experts.settled = true;
  gated.experts.row_factors = nullptr;
  const bool paired = step.weights.linear(spec_.gate_up).part_count == 1;
  step.Multiply(spec_.gate_up, input,
                {.epilogue = paired ? cuda::Epilogue::kGatePairs : cuda::Epilogue::kStore,
                 .values = halves_,
                 .stride = 2 * spec_.width,
                 .output = gated.operand,
                 .gating = spec_.gating},
                step.batch.phase);
  if (!paired) cuda::GateStored(step.gpu, halves_, spec_.width, spec_.gating, gated.operand);
  return {spec_.down, gated};
}

std::unique_ptr<Sublayer<Cuda>> NewLayer(const MlpSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaMlp>(spec, plan, plan.rows);
}

}  // namespace iskra
