#include <cmath>

#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CpuHead final : public OutputLayer<Cpu> {
 public:
  explicit CpuHead(const HeadSpec& spec) : spec_(spec) {}

  void Run(const CpuStep& step) const override {
    const CpuBuffers& buffers = step.buffers;
    int outputs = 0;
    for (const int row : step.batch.outputs)
      step.Norm(buffers.residual[row], spec_.norm, buffers.normed[outputs++]);
    step.Multiply(step.weights.parts(spec_.linear), buffers.normed, outputs, buffers.logits);
    for (int output = 0; output < outputs && spec_.soft_cap > 0; ++output) {
      for (float& logit : std::span(buffers.logits[output], step.spec.vocab)) {
        if (std::isfinite(logit)) logit = spec_.soft_cap * std::tanh(logit / spec_.soft_cap);
      }
    }
  }

 private:
  const HeadSpec& spec_;
};

}  // namespace

std::unique_ptr<OutputLayer<Cpu>> NewLayer(const HeadSpec& spec, CpuPlanner& /*plan*/) {
  return std::make_unique<CpuHead>(spec);
}

}  // namespace iskra
