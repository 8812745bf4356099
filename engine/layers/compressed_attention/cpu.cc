#include <algorithm>
#include <numeric>

#include "engine/cpu/cpu_step.h"
#include "engine/layers/kinds.h"
#include "kernels/cpu/compressed_attention.h"
#include "kernels/cpu/compressor.h"
#include "kernels/cpu/indexer.h"

namespace iskra {
namespace {

class CpuCompressedAttention final : public Sublayer<Cpu> {
 public:
  CpuCompressedAttention(const CompressedAttentionSpec& spec, CpuPlanner& plan)
      : spec_(spec),
        rope_{plan.spec.rope(spec.rope).frequencies, plan.spec.rope(spec.rope).magnitude},
        projected_(plan.Rows("projected", plan.rows, shape_.projected())),
        low_queries_(plan.Rows("low-rank queries", plan.rows, shape_.query_rank)),
        queries_(plan.Rows("queries", plan.rows, shape_.queries())),
        groups_(plan.Rows("groups", int64_t{plan.rows} * spec.output_groups, spec.group_inputs())),
        mixed_(plan.Rows("mixed", plan.rows, spec.output_groups * spec.output_rank)) {
    const auto take = [&]<typename Value>(cpu::PagedRows<Value>& rows, int dim, int ratio, CacheKind kind) {
      rows = {dim, ratio};
      rows.data = plan.Cache<Value>(kind, rows.PageValues());
    };
    take(cache_.keys, shape_.head_dim, 1, CacheKind::kWindow);
    take(cache_.entry_inputs, shape_.entries().inputs(), 1, CacheKind::kWindow);
    take(cache_.index_inputs, shape_.index().inputs(), 1, CacheKind::kWindow);
    take(cache_.entries, shape_.entries().dim, shape_.ratio, CacheKind::kFull);
    take(cache_.index, shape_.index_dim, shape_.ratio, CacheKind::kFull);
  }

  CpuBranch Run(const CpuStep& step, const CpuRows& normed) const override {
    // Each pass needs all that the one before has cached.
    const auto for_each_row = [&](const auto& work) {
      step.workers.Run(step.rows, [&](int64_t row) {
        const auto [sequence, position] = step.origins[row];
        work(static_cast<int>(row), position, cache_.SeenBy(sequence->window_pages, sequence->pages));
      });
    };
    step.Multiply(spec_.projection, normed, projected_);
    for_each_row([&](int row, int position, const cpu::CompressedCache& cache) {
      step.Norm(projected_[row], spec_.query_norm, low_queries_[row]);
      cpu::CacheKeyAndInputs(shape_, rope_, cache, position, step.weights.vector(spec_.key_norm),
                             projected_[row]);
    });
    for_each_row([&](int /*row*/, int position, const cpu::CompressedCache& cache) {
      FinishEntries(step, cache, position);
    });
    step.Multiply(spec_.queries, low_queries_, queries_);
    for_each_row([&](int row, int position, const cpu::CompressedCache& cache) {
      cpu::AttendCompressed(shape_, rope_, cache, position, ChooseEntries(cache, row, position),
                            step.weights.vector(spec_.sinks), queries_[row]);
    });
    ProjectGroups(step);
    return step.Product(spec_.output, mixed_);
  }

 private:
  void FinishEntries(const CpuStep& step, const cpu::CompressedCache& cache, int position) const {
    if (shape_.ratio == 0 || (position + 1) % shape_.ratio != 0) return;
    const auto weights_of = [&](const CompressorSpec& compressor) {
      return cpu::CompressorWeights{step.weights.vector(compressor.biases),
                                    step.weights.vector(compressor.norm), shape_.norm_epsilon};
    };
    std::vector<float> entry =
        cpu::Compress(shape_.entries(), weights_of(spec_.entries), rope_, cache.entry_inputs, position);
    if (shape_.rounded) cpu::RoundKey(rope_, entry);
    cpu::CacheRow(entry, cache.entries.At(position));
    if (shape_.index_heads == 0) return;
    entry = cpu::Compress(shape_.index(), weights_of(spec_.index), rope_, cache.index_inputs, position);
    if (shape_.rounded) cpu::RoundIndexRow(entry);
    cpu::CacheRow(entry, cache.index.At(position));
  }

  std::vector<int> ChooseEntries(const cpu::CompressedCache& cache, int row, int position) const {
    if (!shape_.Selects(position)) {
      std::vector<int> all(shape_.entries().Finished(position));
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    const std::vector<float> scores =
        cpu::ScoreEntries(shape_, rope_, cache.index, position, projected_[row], queries_[row]);
    std::vector<int> chosen = cpu::TopEntries(scores, shape_.index_top_k);
    if (spec_.review_choice) spec_.review_choice(row, scores, chosen);
    return chosen;
  }

  void ProjectGroups(const CpuStep& step) const {
    const int inputs = spec_.group_inputs();
    step.workers.Run(spec_.output_groups, [&](int64_t group) {
      const CpuRows input = groups_.From(group * step.rows);
      for (int row = 0; row < step.rows; ++row)
        std::copy_n(queries_[row] + group * inputs, inputs, input[row]);
      const int64_t first = group * spec_.output_rank;
      CpuStep::MultiplyBand(step.weights.parts(spec_.groups).front(), first, spec_.output_rank, input,
                            step.rows, mixed_.FromColumn(first));
    });
  }

  const CompressedAttentionSpec& spec_;
  const CompressedShape& shape_ = spec_.shape;
  const cpu::TailRope rope_;
  cpu::CompressedCache cache_;
  const CpuRows projected_;
  const CpuRows low_queries_;
  const CpuRows queries_;  // And then the heads' outputs.
  const CpuRows groups_;   // The rows of one group of heads, and then of the next.
  const CpuRows mixed_;
};

}  // namespace

std::unique_ptr<Sublayer<Cpu>> NewLayer(const CompressedAttentionSpec& spec, CpuPlanner& plan) {
  return std::make_unique<CpuCompressedAttention>(spec, plan);
}

}  // namespace iskra
