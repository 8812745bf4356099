#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CpuEmbedding final : public InputLayer<Cpu> {
 public:
  explicit CpuEmbedding(const EmbeddingSpec& spec) : spec_(spec) {}

  CpuRows Run(const CpuStep& step, VectorId norm) const override {
    step.Embed(spec_);
    return step.Normalize(norm);
  }

 private:
  const EmbeddingSpec& spec_;
};

}  // namespace

std::unique_ptr<InputLayer<Cpu>> NewLayer(const EmbeddingSpec& spec, CpuPlanner& /*plan*/) {
  return std::make_unique<CpuEmbedding>(spec);
}

}  // namespace iskra
