#include <algorithm>

#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/hyper_connections.h"

namespace iskra {
namespace {

class CpuHyperConnections final : public Residual<Cpu> {
 public:
  CpuHyperConnections(const HyperConnectionSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        residuals_(plan.Rows("residuals", plan.rows, shape_.count * shape_.hidden)),
        mix_(plan.Rows("residuals' mix", plan.rows, shape_.mixes())) {}

  CpuRows Start(const CpuStep& step, const InputLayer<Cpu>& input) const override {
    input.Run(step, VectorId::kNone);
    for (int row = 0; row < step.rows; ++row) {
      for (int64_t i = 0; i < shape_.count; ++i)
        std::copy_n(step.buffers.residual[row], shape_.hidden, residuals_[row] + i * shape_.hidden);
    }
    return Gather(step, 0);
  }

  CpuRows Join(const CpuStep& step, int block, const CpuBranch& branch) const override {
    const CpuRows result = step.Finish(branch);
    for (int row = 0; row < step.rows; ++row)
      cpu::ScatterToResiduals(shape_, mix_[row], result[row], residuals_[row]);
    return Gather(step, block + 1);
  }

 private:
  CpuRows Gather(const CpuStep& step, int block) const {
    const HyperConnectionSpec::Mix& mix = spec_.mixes[block];
    step.workers.Run(step.rows, [&](int64_t row) {
      cpu::ProjectResiduals(shape_, step.weights.vector(mix.projection), step.spec.norm_epsilon,
                            residuals_[row], mix_[row]);
      cpu::WeighResiduals(shape_, step.weights.vector(mix.scales), step.weights.vector(mix.biases),
                          mix_[row]);
      cpu::GatherResiduals(shape_, mix_[row], residuals_[row], step.buffers.residual[row]);
    });
    return step.Normalize(step.spec.NormBefore(block));
  }

  const HyperConnectionSpec& spec_;
  const HyperConnectionShape& shape_ = spec_.shape;
  const CpuRows residuals_;
  const CpuRows mix_;
};

}  // namespace

std::unique_ptr<Residual<Cpu>> NewLayer(const HyperConnectionSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuHyperConnections>(spec, plan);
}

}  // namespace iskra
