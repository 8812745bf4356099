// For generated rows, the add and the next norm need no launch of their own: see cuda::SplitNorm.
#include "absl/log/check.h"
#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"

namespace iskra {
namespace {

class CudaPlainResidual final : public Residual<Cuda> {
 public:
  explicit CudaPlainResidual(CudaPlanner& plan) {
    if (std::ranges::none_of(plan.spec.blocks, [](const BlockSpec& block) { return block.post.has_value(); }))
      return;
    plan.Limit("the hidden size with sandwich norms", plan.spec.hidden, cuda::kMaxPostNormColumns);
    result_ = plan.Rows("result", plan.rows, plan.spec.hidden);
  }

  CudaActivation Start(const CudaStep& step, const InputLayer<Cuda>& input) const override {
    return input.Run(step, step.spec.NormBefore(0));
  }

  CudaActivation Join(const CudaStep& step, int block, const CudaBranch& branch) const override {
    const VectorId norm = step.spec.NormBefore(block + 1);
    const std::optional<PostNormSpec>& post = step.spec.blocks[block].post;
    if (!post) return std::visit([&](const auto& pending) { return Add(step, pending, norm); }, branch);
    step.Finish(branch, result_);
    cuda::AddNormalized(step.gpu, {result_.data, step.Vector(post->norm), step.Vector(post->scale)},
                        step.NormArgsFor(norm));
    return step.Normed(norm);
  }

 private:
  static cuda::MatmulArgs Accumulation(const CudaStep& step) {
    return {.epilogue = cuda::Epilogue::kAccumulate,
            .values = step.buffers.residual.data,
            .stride = step.buffers.residual.stride};
  }

  static cuda::MatmulArgs WithSplitNorm(const CudaStep& step, VectorId norm) {
    cuda::MatmulArgs args = Accumulation(step);
    args.output = step.Output(step.buffers.normed, step.rows, step.spec.hidden);
    args.norm = step.buffers.split_norm;
    args.norm.weights = step.Vector(norm);
    args.norm.weight_scale = 1 / step.weights.vector(norm).typical_weight;
    return args;
  }

  static CudaActivation Add(const CudaStep& step, const PendingProduct& product, VectorId norm) {
    if (!step.generates()) {
      step.Multiply(product.linear, product.input, Accumulation(step), Phase::kPrompt);
      return step.Normalize(norm);
    }
    const cuda::MatmulArgs args = WithSplitNorm(step, norm);
    step.Multiply(product.linear, product.input, args, Phase::kGenerated);
    return {args.output, 1, args.norm};
  }

  static CudaActivation Add(const CudaStep& step, const PendingExperts& experts, VectorId norm) {
    CHECK(experts.routed_norm == nullptr);
    if (!step.generates()) {
      cuda::CombinePrompt(step.gpu, experts.routing, experts.products, step.NormArgsFor(norm));
      return step.Normed(norm);
    }
    const cuda::MatmulArgs args = WithSplitNorm(step, norm);
    cuda::CombineGenerated(step.gpu, experts.routing, experts.products, args);
    return {args.output, 1, args.norm};
  }

  cuda::RowBuffer result_;
};

}  // namespace

std::unique_ptr<Residual<Cuda>> NewLayer(const PlainResidualSpec& /*spec*/, CudaPlanner& plan) {
  return std::make_unique<CudaPlainResidual>(plan);
}

}  // namespace iskra
