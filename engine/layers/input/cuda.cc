#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CudaEmbedding final : public InputLayer<Cuda> {
 public:
  explicit CudaEmbedding(const EmbeddingSpec& spec) : spec_(spec) {}

  CudaActivation Run(const CudaStep& step, VectorId norm) const override { return step.Embed(spec_, norm); }

 private:
  const EmbeddingSpec& spec_;
};

}  // namespace

std::unique_ptr<InputLayer<Cuda>> NewLayer(const EmbeddingSpec& spec, CudaPlanner& /*plan*/) {
  return std::make_unique<CudaEmbedding>(spec);
}

}  // namespace iskra
