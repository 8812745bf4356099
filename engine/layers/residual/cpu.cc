#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CpuPlainResidual final : public Residual<Cpu> {
 public:
  CpuRows Start(const CpuStep& step, const InputLayer<Cpu>& input) const override {
    return input.Run(step, step.spec.NormBefore(0));
  }

  CpuRows Join(const CpuStep& step, int block, const CpuBranch& branch) const override {
    if (const std::optional<PostNormSpec>& post = step.spec.blocks[block].post) {
      AddNormalized(step, *post, step.Finish(branch));
    } else {
      step.AddTo(step.buffers.residual, branch);
    }
    return step.Normalize(step.spec.NormBefore(block + 1));
  }

 private:
  static void AddNormalized(const CpuStep& step, const PostNormSpec& post, const CpuRows& result) {
    const float scale = post.scale == VectorId::kNone ? 1 : step.weights.vector(post.scale).front();
    for (int row = 0; row < step.rows; ++row) {
      step.Norm(result[row], post.norm, result[row]);
      float* residual = step.buffers.residual[row];
      for (int i = 0; i < step.spec.hidden; ++i) residual[i] = (residual[i] + result[row][i]) * scale;
    }
  }
};

}  // namespace

std::unique_ptr<Residual<Cpu>> NewLayer(const PlainResidualSpec& /*spec*/, CpuPlanner& /*plan*/) {
  return std::make_unique<CpuPlainResidual>();
}

}  // namespace iskra
