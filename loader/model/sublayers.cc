#include "loader/model/sublayers.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "loader/model/expert_tensors.h"

namespace iskra {
namespace {

// Q, K and V, which some writers store as one matrix.
LinearSpec QkvProjection(const SpecBuilder& model, const AttentionOptions& options) {
  const AttentionShape& shape = options.shape;
  const int64_t keys = int64_t{shape.kv_heads} * shape.head_dim;
  std::vector<std::pair<Names, int64_t>> parts{
      {{"attn_q", "self_attn.q_proj"}, int64_t{shape.heads} * shape.head_dim * (shape.gated ? 2 : 1)},
      {{"attn_k", "self_attn.k_proj"}, keys},
      {{"attn_v", "self_attn.v_proj"}, keys}};
  parts.resize(1 + std::to_underlying(shape.kv));
  const Names fused{"attn_qkv", "self_attn.qkv_proj"};
  const int64_t all = parts[0].second + keys * std::to_underlying(shape.kv);
  LinearSpec linear;
  for (int64_t first = 0; const auto& [names, rows] : parts) {
    const auto stored = [&](const TensorSpec& whole, const TensorSpec& part) {
      return model.Has(whole) ? RowsOf(whole, {{first, rows}}, part) : part;
    };
    linear.parts.push_back(
        stored(model.Weight(fused, {all, model.hidden()}), model.Weight(names, {rows, model.hidden()})));
    if (options.qkv_biases)
      linear.biases.emplace_back(stored(model.Bias(fused, {all}), model.Bias(names, {rows})));
    first += rows;
  }
  return linear;
}

RouterSpec Router(SpecBuilder& model, const MoeOptions& options) {
  RouterSpec router = options.router;
  LinearSpec logits{.parts = {model.Weight(options.router_name, {router.experts, model.hidden()})}};
  if (options.biases)
    logits.biases = {model.Bias({options.router_name.gguf, "mlp.router"}, {router.experts})};
  if (router.scoring == Scoring::kSoftmax && options.shared && !options.norms)
    logits.parts.push_back(model.Weight({"ffn_gate_inp_shexp", "mlp.shared_expert_gate"}, {model.hidden()}));
  router.logits = model.Linear(std::move(logits));
  if (options.hashed) {
    router.table = model.Vector(ExpertTable(
        model.Tensor({"ffn_gate_tid2eid.weight", "mlp.gate.tid2eid"}, {model.spec.vocab, router.top_k}),
        router.experts));
  } else if (router.scoring != Scoring::kSoftmax) {
    router.biases = model.Vector(
        model.Tensor({"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"}, {router.experts}));
  }
  return router;
}

// Adds the values and the gates to `projection`.
CompressorSpec Compressor(SpecBuilder& model, const CompressorShape& shape, const Names& owner,
                          LinearSpec& projection) {
  if (shape.dim == 0) return {};
  const auto part = [&](std::string_view gguf, std::string_view safetensors) {
    return Names{absl::StrCat(owner.gguf, gguf), absl::StrCat(owner.safetensors, safetensors)};
  };
  projection.parts.push_back(model.Weight(part("kv", "kv_proj"), {shape.width(), model.hidden()}));
  projection.parts.push_back(model.Weight(part("gate", "gate_proj"), {shape.width(), model.hidden()}));
  return {model.Vector(model.Tensor(part("ape.weight", "position_bias"), {shape.ratio, shape.width()})),
          model.Norm(part("norm", "kv_norm"), shape.dim)};
}

}  // namespace

AttentionSpec Attention(SpecBuilder& model, const AttentionOptions& options) {
  AttentionSpec spec{.shape = options.shape, .projection = model.Linear(QkvProjection(model, options))};
  AttentionShape& shape = spec.shape;
  shape.adjacent_pairs = options.rope.pairs == RopePairs::kAdjacent;
  shape.rotary_pairs = static_cast<int>(options.rope.frequencies.size());
  shape.norm_epsilon = model.spec.norm_epsilon;
  if (shape.scale_dim == 0) shape.scale_dim = static_cast<float>(shape.head_dim);
  spec.cache = shape.writes_cache() ? model.layer() : options.cache_layer;

  RopeConfig key_rope = options.rope;
  key_rope.temperature = 0;
  spec.key_rope = model.Rope(key_rope);
  spec.query_rope = model.Rope(options.rope);
  if (options.qk_norms) spec.query_norm = model.Norm({"attn_q_norm", "self_attn.q_norm"}, shape.head_dim);
  if (options.qk_norms && shape.writes_cache())
    spec.key_norm = model.Norm({"attn_k_norm", "self_attn.k_norm"}, shape.head_dim);
  if (options.sinks)
    spec.sinks = model.Vector(model.Tensor({"attn_sinks.weight", "self_attn.sinks"}, {shape.heads}));

  const Names name{"attn_output", "self_attn.o_proj"};
  LinearSpec output{.parts = {model.Weight(name, {model.hidden(), int64_t{shape.heads} * shape.head_dim})}};
  if (options.output_bias) output.biases = {model.Bias(name, {model.hidden()})};
  spec.output = model.Linear(std::move(output));
  return spec;
}

DeltaNetSpec DeltaNet(SpecBuilder& model, DeltaShape shape) {
  shape.norm_epsilon = model.spec.norm_epsilon;
  const int64_t hidden = model.hidden();
  const TensorSpec rates = model.Tensor({"ssm_a", "linear_attn.A_log"}, {shape.value_heads});
  return {
      .shape = shape,
      .projection = model.Linear(
          {.parts = {model.Weight({"attn_qkv", "linear_attn.in_proj_qkv"}, {shape.z_at(), hidden}),
                     model.Weight({"attn_gate", "linear_attn.in_proj_z"}, {shape.outputs(), hidden}),
                     model.Weight({"ssm_beta", "linear_attn.in_proj_b"}, {shape.value_heads, hidden}),
                     model.Weight({"ssm_alpha", "linear_attn.in_proj_a"}, {shape.value_heads, hidden})}}),
      .output = model.Linear(model.Weight({"ssm_out", "linear_attn.out_proj"}, {hidden, shape.outputs()})),
      .taps = model.Vector(model.Weight({"ssm_conv1d", "linear_attn.conv1d"}, {shape.z_at(), kDeltaTaps})),
      .rates = model.Vector(model.gguf() ? rates : Changed(rates, [](float log) { return -std::exp(log); })),
      .time_biases = model.Vector(model.Tensor({"ssm_dt.bias", "linear_attn.dt_bias"}, {shape.value_heads})),
      .norm = model.Vector(model.Weight({"ssm_norm", "linear_attn.norm"}, {shape.head_dim}))};
}

MlpSpec Mlp(SpecBuilder& model, const MlpOptions& options) {
  const auto matrix = [&](std::string_view name, int64_t rows, int64_t columns) {
    return model.Weight({absl::StrCat("ffn_", name, options.affixes.gguf),
                         absl::StrCat(options.affixes.safetensors, name, "_proj")},
                        {rows, columns});
  };
  const int64_t width = options.width;
  return {options.width, options.gating,
          model.Linear({.parts = {matrix("gate", width, model.hidden()), matrix("up", width, model.hidden())},
                        .gated = true}),
          model.Linear(matrix("down", model.hidden(), width))};
}

MoeSpec Moe(SpecBuilder& model, const MoeOptions& options) {
  using enum ExpertPart;
  const int experts = options.router.experts;
  const auto add = [&](LinearSpec& linear, ExpertPart part, std::string_view name, int64_t rows,
                       int64_t columns) {
    const ExpertStorage storage{part, model.gguf(), options.interleaved && !model.gguf()};
    const std::string gguf = absl::StrCat("ffn_", name, "_exps");
    const std::string stem = absl::StrCat(options.parent, "experts.", name, "_proj");
    linear.parts.push_back(ExpertTensor(
        model.Weight({gguf, absl::StrCat(stem, " mlp.switch_mlp.", name, "_proj")}, {experts, rows, columns}),
        storage));
    if (options.biases)
      linear.biases.emplace_back(ExpertTensor(model.Bias({gguf, stem}, {experts, rows}), storage));
  };
  LinearSpec down{.experts = experts, .use = 1.0 * options.router.top_k / experts};
  LinearSpec gate_up = down;
  gate_up.gated = true;
  add(gate_up, kGate, "gate", options.width, model.hidden());
  add(gate_up, kUp, "up", options.width, model.hidden());
  add(down, kDown, "down", model.hidden(), options.width);
  return {Router(model, options),
          {options.width, options.gating, model.Linear(std::move(gate_up)), model.Linear(std::move(down))},
          options.shared.transform([&](const MlpOptions& shared) { return Mlp(model, shared); }),
          options.norms};
}

PerLayerEmbeddingSpec PerLayerEmbedding(SpecBuilder& model, int width) {
  const int64_t all = int64_t{model.spec.layers} * width;
  return {model.spec.embedding(),
          width,
          model.Table(model.Weight({"per_layer_token_embd", "model.embed_tokens_per_layer"},
                                   {model.spec.vocab, all})),
          model.Linear(model.Weight({"per_layer_model_proj", "model.per_layer_model_projection"},
                                    {all, model.hidden()})),
          model.Norm({"per_layer_proj_norm", "model.per_layer_projection_norm"}, width),
          model.Ones()};
}

PerLayerInputSpec PerLayerInput(SpecBuilder& model, int width) {
  return {model.layer(), width,
          model.Linear(model.Weight({"inp_gate", "per_layer_input_gate"}, {width, model.hidden()})),
          model.Linear(model.Weight({"proj", "per_layer_projection"}, {model.hidden(), width}))};
}

CompressedAttentionSpec CompressedAttention(SpecBuilder& model, const CompressedAttentionOptions& options) {
  CompressedAttentionSpec spec{options.shape, options.output_groups, options.output_rank,
                               model.Rope(options.rope)};
  CompressedShape& shape = spec.shape;
  shape.norm_epsilon = model.spec.norm_epsilon;
  if (shape.ratio != CompressedAttentionOptions::kIndexedRatio) shape.index_heads = shape.index_dim = 0;
  const int64_t hidden = model.hidden();
  const int64_t heads = int64_t{shape.heads} * shape.head_dim;
  const int64_t ranks = int64_t{spec.output_groups} * spec.output_rank;
  LinearSpec projection{
      .parts = {model.Weight({"attn_q_a", "self_attn.q_a_proj"}, {shape.query_rank, hidden}),
                model.Weight({"attn_kv", "self_attn.kv_proj"}, {shape.head_dim, hidden})}};
  LinearSpec queries{.parts = {model.Weight({"attn_q_b", "self_attn.q_b_proj"}, {heads, shape.query_rank})}};
  spec.entries =
      Compressor(model, shape.entries(), {"attn_compressor_", "self_attn.compressor."}, projection);
  spec.index =
      Compressor(model, shape.index(), {"indexer_compressor_", "self_attn.compressor.indexer."}, projection);
  if (shape.index_heads > 0) {
    projection.parts.push_back(model.Weight(
        {"indexer.proj", "self_attn.compressor.indexer.scorer.weights_proj"}, {shape.index_heads, hidden}));
    queries.parts.push_back(model.Weight({"indexer.attn_q_b", "self_attn.compressor.indexer.q_b_proj"},
                                         {int64_t{shape.index_heads} * shape.index_dim, shape.query_rank}));
  }
  spec.projection = model.Linear(std::move(projection));
  spec.queries = model.Linear(std::move(queries));
  spec.groups = model.Linear(
      {.parts = {model.Weight({"attn_output_a", "self_attn.o_a_proj"}, {ranks, heads / spec.output_groups})},
       .experts = spec.output_groups});
  spec.output = model.Linear(model.Weight({"attn_output_b", "self_attn.o_b_proj"}, {hidden, ranks}));
  spec.query_norm = model.Norm({"attn_q_a_norm", "self_attn.q_a_norm"}, shape.query_rank);
  spec.key_norm = model.Norm({"attn_kv_a_norm", "self_attn.kv_norm self_attn.norm"}, shape.head_dim);
  spec.sinks = model.Vector(model.Tensor({"attn_sinks.weight", "self_attn.sinks"}, {shape.heads}));
  return spec;
}

HyperConnectionSpec HyperConnections(SpecBuilder& model, const HyperConnectionShape& shape) {
  HyperConnectionSpec spec{shape};
  spec.shape.hidden = model.spec.hidden;
  const auto add = [&](const Names& owner, int64_t mixes, int64_t parts) {
    const auto vector = [&](std::string_view name, SpecBuilder::Shape size) {
      return model.Vector(
          model.Tensor({absl::StrCat(owner.gguf, name, ".weight"), absl::StrCat(owner.safetensors, name)},
                       std::move(size)));
    };
    spec.mixes.push_back({vector("fn", {mixes, shape.count * model.hidden()}), vector("scale", {parts}),
                          vector("base", {mixes})});
  };
  for (int layer = 0; layer < model.spec.layers; ++layer) {
    model.EnterLayer(layer);
    add({"hc_attn_", "attn_hc."}, shape.mixes(), 3);
    add({"hc_ffn_", "ffn_hc."}, shape.mixes(), 3);
  }
  model.LeaveLayer();
  add({"output_hc_", "model.hc_head.hc_"}, shape.count, 1);
  return spec;
}

}  // namespace iskra
