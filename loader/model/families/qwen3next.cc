// Qwen3-Next and Qwen3-Coder-Next: Qwen3.5's mathematics, with DeltaNet's projections stored by key head.
#include <utility>

#include "loader/model/families/qwen35.h"

namespace iskra {
namespace {

// For a matrix that holds, for each key head in turn, runs of these lengths: the rows of runs `first` to
// `last`, each for all heads.
TensorSpec Ungrouped(const ModelReader& model, const Names& stored, int key_heads,
                     const std::vector<int64_t>& runs, int first, int last, TensorSpec part) {
  std::vector<int64_t> starts{0};
  for (const int64_t run : runs) starts.push_back(starts.back() + run);
  std::vector<RowRange> ranges;
  for (int run = first; run <= last; ++run) {
    for (int head = 0; head < key_heads; ++head)
      ranges.push_back({head * starts.back() + starts[run], runs[run]});
  }
  return RowsOf(model.Weight(stored, {key_heads * starts.back(), model.hidden()}), std::move(ranges),
                std::move(part));
}

DeltaNetSpec GroupedDeltaNet(ModelReader& model, const DeltaShape& shape) {
  const DeltaNetSpec spec = DeltaNet(model, shape);
  std::vector<TensorSpec>& parts = model.spec.linears[std::to_underlying(spec.projection)].parts;
  const int64_t group = shape.value_heads / shape.key_heads;
  const int64_t dim = shape.head_dim;
  // All but the earliest GGUF files have these two apart already.
  if (!model.Has(parts[0])) {
    const Names qkvz{"ssm_in", "linear_attn.in_proj_qkvz"};
    const std::vector<int64_t> runs{dim, dim, group * dim, group * dim};
    parts[0] = Ungrouped(model, qkvz, shape.key_heads, runs, 0, 2, parts[0]);
    parts[1] = Ungrouped(model, qkvz, shape.key_heads, runs, 3, 3, parts[1]);
  }
  const Names ba{"ssm_ba", "linear_attn.in_proj_ba"};
  parts[2] = Ungrouped(model, ba, shape.key_heads, {group, group}, 0, 0, parts[2]);
  parts[3] = Ungrouped(model, ba, shape.key_heads, {group, group}, 1, 1, parts[3]);
  return spec;
}

QwenHybrid ReadQwen3Next(ModelReader& model) {
  QwenHybrid hybrid(model, /*has_experts=*/true);
  if (hybrid.moe) hybrid.moe->router.renormalize = model.fields.Flag("norm_topk_prob", true);
  return hybrid;
}

void BuildQwen3Next(ModelReader& model) {
  const QwenHybrid hybrid = ReadQwen3Next(model);
  model.ForEachLayer([&](int layer) {
    if (hybrid.types[layer] != LayerType::kLinear) return hybrid.AddAttentionLayer(model);
    model.AddBlock(kAttentionNorm, GroupedDeltaNet(model, hybrid.delta));
    hybrid.AddFeedForward(model);
  });
}

}  // namespace

extern const Family kQwen3Next{
    .name = "qwen3next",
    .model_type = "qwen3_next",
    .build = BuildQwen3Next,
    .build_mtp = [](ModelReader& model) { ReadQwen3Next(model).AddAttentionLayer(model); },
    .offset_norms = true,
    .other_parts = "mtp"};

}  // namespace iskra
