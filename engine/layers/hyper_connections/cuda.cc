#include <limits>

#include "absl/log/check.h"
#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/hyper_connections/hyper_connections.h"

namespace iskra {
namespace {

class CudaHyperConnections final : public Residual<Cuda> {
 public:
  CudaHyperConnections(const HyperConnectionSpec& spec, CudaPlanner& plan)
      : spec_(spec), result_(plan.Rows("result", plan.rows, spec.shape.hidden)) {
    plan.Limit("the number of residual streams", spec.shape.count, cuda::kMaxResiduals);
    plan.Limit("the width of the residual streams", spec.shape.hidden, std::numeric_limits<int>::max(),
               kTileRows);
    const int64_t tiles = int64_t{plan.rows} * result_.stride / kTileColumns;
    args_ = {.shape = spec.shape,
             .stride = result_.stride,
             .residuals = plan.Scratch<float>("residuals", tiles * kTileColumns * spec.shape.count),
             .mix = plan.Scratch<float>("residuals' mix", int64_t{plan.rows} * kLanes),
             .partials = plan.Scratch<float>("residuals' partial mixes", tiles * kLanes)};
  }

  CudaActivation Start(const CudaStep& step, const InputLayer<Cuda>& input) const override {
    input.Run(step, VectorId::kNone);
    return Mix(step, {Kind::kEmbedding, step.buffers.residual.data}, 0);
  }

  CudaActivation Join(const CudaStep& step, int block, const CudaBranch& branch) const override {
    if (const auto* experts = std::get_if<PendingExperts>(&branch)) {
      CHECK(experts->routed_norm == nullptr);
      return Mix(step, {Kind::kExperts, experts->products, experts->routing}, block + 1);
    }
    // The scatter reads the residuals early. A launch that does not overlap settles them, if no other has.
    cuda::Gpu gpu = step.gpu;
    gpu.overlap = gpu.overlap && std::get<PendingProduct>(branch).settled;
    CudaStep{gpu, step.spec, step.weights, step.buffers, step.batch, step.tables}.Finish(branch, result_);
    return Mix(step, {Kind::kPlain, result_.data}, block + 1);
  }

 private:
  using Kind = cuda::SublayerResult::Kind;

  // Brings a result into the residuals, and makes the input of `block`.
  CudaActivation Mix(const CudaStep& step, const cuda::SublayerResult& result, int block) const {
    const HyperConnectionSpec::Mix& mix = spec_.mixes[block];
    cuda::HyperConnectionArgs args = args_;
    args.rows = step.rows;
    args.defers_sinkhorn = step.rows <= cuda::kFewRows;
    args.projection = step.Vector(mix.projection);
    args.scales = step.Vector(mix.scales);
    args.biases = step.Vector(mix.biases);
    args.mixes = static_cast<int>(step.weights.vector(mix.biases).size);
    const VectorId norm = step.spec.NormBefore(block);
    cuda::ScatterToResiduals(step.gpu, args, result);
    cuda::GatherResiduals(step.gpu, args, step.NormArgsFor(norm));
    return step.Normed(norm);
  }

  const HyperConnectionSpec& spec_;
  const cuda::RowBuffer result_;
  cuda::HyperConnectionArgs args_;
};

}  // namespace

std::unique_ptr<Residual<Cuda>> NewLayer(const HyperConnectionSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaHyperConnections>(spec, plan);
}

}  // namespace iskra
