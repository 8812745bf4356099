#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/attention.h"

namespace iskra {
namespace {

class CpuAttention final : public Sublayer<Cpu> {
 public:
  CpuAttention(const AttentionSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        cache_{nullptr, spec.ShapeFor(plan.options.cache_types)},
        query_cos_sin_at_(2 * plan.FirstPair(spec.query_rope)),
        key_cos_sin_at_(2 * plan.FirstPair(spec.key_rope)),
        projected_(plan.Rows("projected", plan.rows, shape_.projected())),
        mixed_(plan.Rows("mixed", plan.rows, shape_.heads * shape_.head_dim)) {
    cache_.data = plan.Cache<_Float16>(shape_.window > 0 ? CacheKind::kWindow : CacheKind::kFull,
                                       cache_.PageValues(), spec.cache);
  }

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    step.Multiply(spec_.projection, normed, projected_);
    step.workers.Run(step.rows, [&](int64_t row) {
      cpu::RotateQueries(shape_, step.weights.vector(spec_.query_norm),
                         step.buffers.cos_sin[row] + query_cos_sin_at_, projected_[row]);
      if (shape_.writes_cache()) CacheRow(step, row);
    });
    step.workers.Run(int64_t{step.rows} * shape_.kv_heads, [&](int64_t task) {
      const int64_t row = task % step.rows;
      cpu::Attend(cache_, PlaceOf(step, row), static_cast<int>(task / step.rows),
                  step.weights.vector(spec_.sinks), projected_[row], mixed_[row]);
    });
    return step.Product(spec_.output, mixed_);
  }

  void FillCache(const CpuStep& step, const CpuRows& normed) const override {
    if (!shape_.writes_cache()) return;
    step.Multiply(step.weights.parts(spec_.projection).subspan(1), normed, step.rows,
                  projected_.FromColumn(shape_.KeyAt(0)));
    step.workers.Run(step.rows, [&](int64_t row) { CacheRow(step, row); });
  }

 private:
  cpu::TokenPlace PlaceOf(const CpuStep& step, int64_t row) const {
    const auto [sequence, position] = step.origins[row];
    return {position, sequence->Pages(shape_.window > 0),
            sequence->causal ? position + 1 : sequence->position + sequence->rows};
  }

  void CacheRow(const CpuStep& step, int64_t row) const {
    cpu::CacheKeysAndValues(cache_, PlaceOf(step, row), step.weights.vector(spec_.key_norm),
                            step.buffers.cos_sin[row] + key_cos_sin_at_, projected_[row]);
  }

  const AttentionSpec& spec_;
  cpu::LayerCache cache_;
  const AttentionShape& shape_ = cache_.shape;
  const int query_cos_sin_at_;
  const int key_cos_sin_at_;
  const CpuRows projected_;
  const CpuRows mixed_;
};

}  // namespace

std::unique_ptr<Sublayer<Cpu>> NewLayer(const AttentionSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuAttention>(spec, plan);
}

}  // namespace iskra
