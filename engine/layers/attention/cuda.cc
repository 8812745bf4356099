#include "engine/cuda/cuda_step.h"
#include "engine/layers/attention/cuda_work.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/attention/attention.h"

namespace iskra {
namespace {

class CudaAttention final : public Sublayer<Cuda> {
 public:
  CudaAttention(const AttentionSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        shape_(spec.ShapeFor(plan.options.cache_types)),
        work_(plan.Share<AttentionWorkList>({shape_, plan.options})),
        query_pairs_at_(plan.FirstPair(spec.query_rope)),
        key_pairs_at_(plan.FirstPair(spec.key_rope)) {
    plan.Limit("the head size", shape_.head_dim, cuda::kMaxHeadDim);
    const int padded = cuda::PaddedHeadDim(shape_.head_dim);
    const int64_t head_bytes =
        cuda::PageBytes(shape_.cache_types.keys, padded) + cuda::PageBytes(shape_.cache_types.values, padded);
    cache_ = plan.Cache<uint8_t>(shape_.window > 0 ? CacheKind::kWindow : CacheKind::kFull,
                                 shape_.kv_heads * head_bytes, spec.cache);
    projected_ = plan.Projected(int64_t{plan.rows} * shape_.projected());
    mixed_ = plan.Mixed(plan.rows, shape_.heads * shape_.head_dim);
    queries_ = plan.Scratch<uint32_t>("queries", int64_t{plan.rows} * shape_.heads * padded / 2);
    const int64_t partials = work_.MostRowSplits() * shape_.heads;
    const int64_t tiles = int64_t{plan.options.limits.generated_rows} * work_.RowTiles();
    decode_ = {.partial_outputs = plan.Scratch<float>("partial outputs", partials * padded),
               .partial_weights = plan.Scratch<float2>("partial weights", partials),
               .counters = plan.Scratch<int32_t>("finished splits", tiles * shape_.kv_heads)};
  }

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    step.Store(spec_.projection, normed, projected_, shape_.projected());
    const cuda::AttentionArgs args =
        ArgsFor(step, step.Output(mixed_, step.rows, shape_.heads * shape_.head_dim));
    if (step.generates()) {
      cuda::DecodeAttention decode = decode_;
      decode.list = step.Table<cuda::DecodeList>(work_.work_at);
      cuda::AttendGenerated(step.gpu, args, decode);
    } else {
      cuda::AttendPrompt(step.gpu, args,
                         {.work = step.Table<cuda::PromptWork>(work_.work_at),
                          .work_count = work_.work_count,
                          .pages = step.Table<int32_t>(work_.pages_at),
                          .places = step.Table<int32_t>(work_.places_at),
                          .queries = queries_});
    }
    return PendingProduct{spec_.output, {args.output}};
  }

  void FillCache(const CudaStep& step, const CudaActivation& normed) const override {
    if (!shape_.writes_cache()) return;
    step.Multiply(spec_.projection, normed, {.values = projected_, .stride = shape_.projected()},
                  step.batch.phase, 1);
    cuda::CacheKeys(step.gpu, ArgsFor(step, {.rows = step.rows}), step.Table<int32_t>(work_.places_at));
  }

 private:
  cuda::AttentionArgs ArgsFor(const CudaStep& step, const cuda::Operand& output) const {
    return {.shape = shape_,
            .projected = projected_,
            .query_cos_sin = step.buffers.cos_sin + query_pairs_at_,
            .key_cos_sin = step.buffers.cos_sin + key_pairs_at_,
            .cos_sin_stride = step.buffers.rope_pairs,
            .query_norm = step.Vector(spec_.query_norm),
            .key_norm = step.Vector(spec_.key_norm),
            .sinks = step.Vector(spec_.sinks),
            .cache = cache_,
            .output = output};
  }

  const AttentionSpec& spec_;
  const AttentionShape shape_;
  const AttentionWorkList& work_;
  const int query_pairs_at_;
  const int key_pairs_at_;
  uint8_t* cache_;
  float* projected_;
  uint8_t* mixed_;
  uint32_t* queries_;
  cuda::DecodeAttention decode_;
};

}  // namespace

std::unique_ptr<Sublayer<Cuda>> NewLayer(const AttentionSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaAttention>(spec, plan);
}

}  // namespace iskra
