#include <algorithm>
#include <limits>

#include "engine/cuda/cuda_step.h"
#include "engine/layers/compressed_attention/cuda_work.h"
#include "engine/layers/kinds.h"
#include "kernels/cuda/compressed_attention/compressed_attention.h"

namespace iskra {
namespace {

class CudaCompressedAttention final : public Sublayer<Cuda> {
 public:
  CudaCompressedAttention(const CompressedAttentionSpec& spec, CudaPlanner& plan)
      : spec_(spec),
        work_(plan.Share<CompressedWorkList>({shape_.window, spec.output_groups, &plan.options})) {
    constexpr int kAny = std::numeric_limits<int>::max();
    plan.Limit("the head size", shape_.head_dim, cuda::kMaxCompressedDim, 4);
    plan.Limit("the rank of the queries", shape_.query_rank, kAny, kTileColumns);
    plan.Limit("the rank of the output groups", spec.output_rank, kAny, kTileRows);
    plan.Limit("the number of the indexer's heads", shape_.index_heads, cuda::kMaxIndexHeads);
    plan.Limit("the indexer's head size", shape_.index_dim, cuda::kMaxIndexDim, cuda::kIndexDimStep);
    const RopeConfig& rope = plan.spec.rope(spec.rope);
    frequencies_ =
        plan.Constant(absl::StrCat("frequencies ", std::to_underlying(spec.rope)), rope.frequencies);
    args_ = {.shape = shape_, .rotary_pairs = static_cast<int>(rope.frequencies.size())};
    args_.layout = cuda::KeyLayoutOf(shape_, args_.rotary_pairs);
    TakeCache(plan);
    TakeScratch(plan);
    if (shape_.index_heads > 0) TakeIndexerScratch(plan);
  }

  CudaBranch Run(const CudaStep& step, const CudaActivation& normed) const override {
    cuda::CompressedArgs args = args_;
    args.rows = step.rows;
    args.origins = step.Table<cuda::RowOrigin>(work_.origins_at);
    args.tables = step.tables;
    step.Store(spec_.projection, normed, projected_, args.projected_stride);
    step.Store(spec_.queries, Compress(step, args), queries_, shape_.queries());
    if (indexer_ != nullptr && indexer_->selects) cuda::ChooseEntries(step.gpu, args, scores_);

    const cuda::GroupedRows grouped{spec_.output_groups, step.rows};
    cuda::CompressedAttention attention = step.generates() ? splits_ : cuda::CompressedAttention();
    attention.sinks = step.Vector(spec_.sinks);
    attention.grouped = grouped;
    attention.output = step.Output(mixed_, grouped.rows(), spec_.group_inputs());
    cuda::AttendCompressed(step.gpu, args, attention);
    return PendingProduct{spec_.output, ProjectGroups(step, grouped, attention.output), true};
  }

 private:
  void TakeCache(CudaPlanner& plan) {
    const int64_t key_bytes = args_.layout.bytes();
    const int64_t entries = cuda::EntriesPerPage(shape_.ratio);
    args_.cache = {
        .keys = plan.Cache<uint8_t>(CacheKind::kWindow, kPageKeys * key_bytes),
        .inputs = plan.Cache<float>(CacheKind::kWindow, int64_t{kPageKeys} * shape_.compressor_inputs()),
        .entries = plan.Cache<uint8_t>(CacheKind::kFull, entries * key_bytes),
        .index = plan.Cache<uint16_t>(CacheKind::kFull, entries * shape_.index_dim)};
  }

  void TakeScratch(CudaPlanner& plan) {
    const int64_t rows = plan.rows;
    const int64_t grouped_rows = cuda::GroupedRows{spec_.output_groups, plan.rows}.rows();
    args_.projected_stride = RoundUp(shape_.projected(), 4);
    args_.projected = projected_ =
        plan.Scratch<float>("compressors' projection", rows * args_.projected_stride);
    args_.queries = queries_ = plan.Projected(rows * shape_.queries());
    args_.cos_sin = plan.Scratch<float2>("compressors' cos_sin", rows * args_.rotary_pairs);
    plan.Mixed(rows, std::max(shape_.query_rank, spec_.output_groups * spec_.output_rank));
    mixed_ = plan.Mixed(grouped_rows, spec_.group_inputs());
    group_products_ = plan.Scratch<float>("group products", grouped_rows * spec_.output_rank);
    const int64_t partials =
        int64_t{plan.options.limits.generated_rows} * cuda::kMaxCompressedSplits * shape_.heads;
    splits_.partial_outputs = plan.Scratch<float>("partial outputs", partials * args_.layout.padded);
    splits_.partial_weights = plan.Scratch<float2>("partial weights", partials);
  }

  void TakeIndexerScratch(CudaPlanner& plan) {
    indexer_ = &plan.Share<IndexerUse>(shape_.entries().LastToken(shape_.index_top_k));
    args_.chosen = plan.Scratch<int32_t>(kChosenEntriesScratch, int64_t{plan.rows} * shape_.index_top_k);
    scores_.rows = std::min(plan.rows, kScoredRows);
    scores_.stride = RoundUp(plan.options.context_pages * cuda::EntriesPerPage(shape_.ratio), 8);
    scores_.keys = plan.Scratch<uint32_t>(kIndexScoresScratch, int64_t{scores_.rows} * scores_.stride);
  }

  // Returns the low-rank queries.
  CudaActivation Compress(const CudaStep& step, const cuda::CompressedArgs& args) const {
    const auto weights_of = [&](const CompressorSpec& compressor) {
      return cuda::CompressorWeights{step.Vector(compressor.biases), step.Vector(compressor.norm)};
    };
    cuda::NormArgs norm = step.NormArgsFor(spec_.query_norm);
    norm.columns = norm.stride = shape_.query_rank;
    norm.output.data = mixed_;
    cuda::Compress(step.gpu, args,
                   {.frequencies = frequencies_,
                    .magnitude = step.spec.rope(spec_.rope).magnitude,
                    .key_norm = step.Vector(spec_.key_norm),
                    .entries = weights_of(spec_.entries),
                    .index = weights_of(spec_.index),
                    .query_norm = norm,
                    .shares_pages = !step.generates() && step.batch.sequences.size() > 1});
    return {norm.output, norm.scale};
  }

  // Each group of heads is an expert that gets every token.
  CudaActivation ProjectGroups(const CudaStep& step, const cuda::GroupedRows& grouped,
                               const cuda::Operand& attended) const {
    const cuda::ExpertWork work{.groups = step.Table<cuda::ExpertGroup>(work_.groups_at),
                                .count = step.Table<int32_t>(work_.group_count_at),
                                .likely_count = work_.group_count,
                                .group_rows = work_.group_rows,
                                .settled = true,
                                .few_rows = step.rows <= cuda::kFewRows};
    step.Store(spec_.groups, {.operand = attended, .experts = work}, group_products_, spec_.output_rank);
    const cuda::Operand joined = step.Output(mixed_, step.rows, grouped.groups * spec_.output_rank);
    cuda::JoinGroups(step.gpu, grouped, group_products_, spec_.output_rank, joined);
    return {joined, cuda::kGatedScale};
  }

  const CompressedAttentionSpec& spec_;
  const CompressedShape& shape_ = spec_.shape;
  const CompressedWorkList& work_;
  const IndexerUse* indexer_ = nullptr;
  const float* frequencies_;
  cuda::CompressedArgs args_;
  cuda::CompressedAttention splits_;
  cuda::IndexScores scores_;
  float* projected_ = nullptr;
  float* queries_ = nullptr;
  uint8_t* mixed_ = nullptr;
  float* group_products_ = nullptr;
};

}  // namespace

std::unique_ptr<Sublayer<Cuda>> NewLayer(const CompressedAttentionSpec& spec, CudaPlanner& plan) {
  return std::make_unique<CudaCompressedAttention>(spec, plan);
}

}  // namespace iskra
