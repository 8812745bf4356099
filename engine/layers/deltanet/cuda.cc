#include <algorithm>

#include "engine/cuda/cuda_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/delta/delta.h"

namespace iskra {
namespace {

class DeltaWorkList final : public WorkList {
 public:
  using Key = int;  // The most sequences.

  explicit DeltaWorkList(Key sequences) : key(sequences) {}

  // A graph's grid cannot follow the number of sequences, so generated rows get an entry each.
  void Write(const Batch& batch, TableWriter& writer) override {
    std::vector<cuda::DeltaWork> work(batch.phase == Phase::kPrompt ? batch.sequences.size()
                                                                    : batch.tokens.size());
    std::ranges::transform(batch.sequences, work.begin(), [](const SequenceRows& sequence) {
      return cuda::DeltaWork{sequence.first_row, sequence.rows, sequence.state};
    });
    count = static_cast<int>(work.size());
    at = writer.Append(work);
  }

  int64_t MostWords() const override { return key * kWordsOf<cuda::DeltaWork>; }

  const Key key;
  int at = 0;
  int count = 0;
};

class CudaDeltaNet final : public Sublayer<Cuda> {
 public:
  CudaDeltaNet(const DeltaNetSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        stride_(RoundUp(spec.shape.projected(), 4)),
        head_floats_(cuda::DeltaHeadFloats(plan.options.tentative_rows)),
        states_(plan.Cache<float>(CacheKind::kState, int64_t{spec.shape.value_heads} * head_floats_)),
        projected_(plan.Projected(int64_t{plan.rows} * stride_)),
        mixed_(plan.Mixed(plan.rows, spec.shape.outputs())),
        work_(plan.Share<DeltaWorkList>(plan.options.limits.generated_rows)) {
    plan.Limit("the DeltaNet head size", spec.shape.head_dim, cuda::kDeltaDim, 4);
  }

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    step.Store(spec_.projection, normed, projected_, stride_);
    const CudaActivation mixed{step.Output(mixed_, step.rows, spec_.shape.outputs()), cuda::kGatedScale};
    cuda::RunDeltaNet(step.gpu, {.shape = spec_.shape,
                                 .projected = projected_,
                                 .stride = stride_,
                                 .taps = step.Vector(spec_.taps),
                                 .rates = step.Vector(spec_.rates),
                                 .time_biases = step.Vector(spec_.time_biases),
                                 .norm = step.Vector(spec_.norm),
                                 .states = states_,
                                 .head_floats = head_floats_,
                                 .work = step.Table<cuda::DeltaWork>(work_.at),
                                 .work_count = work_.count,
                                 .output = mixed.operand,
                                 .output_scale = mixed.scale});
    return PendingProduct{spec_.output, mixed};
  }

 private:
  const DeltaNetSpec& spec_;
  const int stride_;
  const int head_floats_;
  float* const states_;
  float* const projected_;
  uint8_t* const mixed_;
  const DeltaWorkList& work_;
};

}  // namespace

std::unique_ptr<Sublayer<Cuda>> NewLayer(const DeltaNetSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaDeltaNet>(spec, plan);
}

}  // namespace iskra
