#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/delta.h"

namespace iskra {
namespace {

class CpuDeltaNet final : public Sublayer<Cpu> {
 public:
  CpuDeltaNet(const DeltaNetSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        states_{nullptr, spec.shape, plan.options.tentative_rows},
        projected_(plan.Rows("projected", plan.rows, spec.shape.projected())),
        mixed_(plan.Rows("mixed", plan.rows, spec.shape.outputs())) {
    states_.data = plan.Cache<float>(CacheKind::kState, states_.StateFloats());
  }

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    step.Multiply(spec_.projection, normed, projected_);
    const cpu::DeltaWeights weights{step.weights.vector(spec_.taps), step.weights.vector(spec_.rates),
                                    step.weights.vector(spec_.time_biases), step.weights.vector(spec_.norm)};
    const int heads = spec_.shape.key_heads;
    step.workers.Run(std::ssize(step.batch.sequences) * heads, [&](int64_t task) {
      const SequenceRows& sequence = step.batch.sequences[task / heads];
      cpu::RunDeltaNet(states_, weights,
                       {sequence.state, sequence.rows, projected_[sequence.first_row], projected_.stride,
                        mixed_[sequence.first_row], mixed_.stride},
                       static_cast<int>(task % heads));
    });
    return step.Product(spec_.output, mixed_);
  }

 private:
  const DeltaNetSpec& spec_;
  cpu::LayerStates states_;
  const CpuRows projected_;
  const CpuRows mixed_;
};

}  // namespace

std::unique_ptr<Sublayer<Cpu>> NewLayer(const DeltaNetSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuDeltaNet>(spec, plan);
}

}  // namespace iskra
