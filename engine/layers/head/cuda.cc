#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CudaHead final : public OutputLayer<Cuda> {
 public:
  explicit CudaHead(const HeadSpec& spec) : spec_(spec) {}

  // In both phases, the few rows that need logits suit the matvec.
  void Run(const CudaStep& step) const override {
    const cuda::RowBuffer& logits = step.buffers.logits;
    cuda::NormArgs norm = step.NormArgsFor(spec_.norm);
    norm.output.rows = static_cast<int>(step.batch.outputs.size());
    cuda::Normalize(step.gpu, norm, step.Table<int32_t>(step.buffers.tables->outputs_at));
    step.Multiply(spec_.linear, {norm.output, norm.scale}, {.values = logits.data, .stride = logits.stride},
                  Phase::kGenerated);
    if (spec_.soft_cap > 0) cuda::SoftCap(step.gpu, logits, norm.output.rows, spec_.soft_cap);
  }

 private:
  const HeadSpec& spec_;
};

}  // namespace

std::unique_ptr<OutputLayer<Cuda>> NewLayer(const HeadSpec& spec, CudaPlanner& /*plan*/) {
  return std::make_unique<CudaHead>(spec);
}

}  // namespace iskra
