// DeepSeek V4: hyper-connections, attention over a window and compressed entries, and scored experts.
#include <algorithm>
#include <bit>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "loader/model/model_reader.h"

namespace iskra {
namespace {

constexpr int kShortRatio = CompressedAttentionOptions::kIndexedRatio;
constexpr int kLongRatio = 128;
constexpr int kMostCount = 4096;

// For each layer, the tokens to a compressed entry, or 0. DeepSeek lists numbers, and transformers names.
std::vector<int> ReadRatios(ModelReader& model) {
  constexpr std::string_view kFeature = "other compression ratios";
  Fields& fields = model.fields;
  for (const std::string_view key : {"compress_rates.compressed_sparse_attention", "compress_rate_csa"})
    fields.RefuseUnless(key, double{kShortRatio}, kFeature);
  for (const std::string_view key : {"compress_rates.heavily_compressed_attention", "compress_rate_hca"})
    fields.RefuseUnless(key, double{kLongRatio}, kFeature);
  const bool named = fields.Has("layer_types");
  const std::string key =
      named ? "layer_types" : model.Pick({"attention.compress_ratios", "compress_ratios"});
  std::vector<int> ratios;
  for (const std::string& type : named ? fields.Strings(key) : Fields::List()) {
    ratios.push_back(type == "compressed_sparse_attention"    ? kShortRatio
                     : type == "heavily_compressed_attention" ? kLongRatio
                                                              : 0);
    if (ratios.back() == 0 && type != "sliding_attention") fields.Fail(key, " with an unsupported type");
  }
  for (const double ratio : named ? std::vector<double>() : fields.Numbers(key)) {
    const bool known = ratio == 0 || ratio == kShortRatio || ratio == kLongRatio;
    if (!known) fields.Fail(key, absl::StrCat(" with the ratio ", ratio, " instead of 0, 4 or 128"));
    ratios.push_back(known ? static_cast<int>(ratio) : 0);
  }
  if (std::ssize(ratios) < model.spec.layers)
    fields.Fail(key, named ? " with fewer types than layers" : ", but each layer needs a ratio");
  ratios.resize(model.spec.layers);
  return ratios;
}

// Without a ratio and a RoPE.
CompressedAttentionOptions ReadCompressedAttention(ModelReader& model, int longest_ratio) {
  Fields& fields = model.fields;
  const std::string groups = model.Pick({"attention.output_group_count", "o_groups"});
  const std::string index_dim = model.Pick({"attention.indexer.key_length", "index_head_dim"});
  const AttentionShape heads = model.ReadHeads(512);
  const CompressedAttentionOptions options{
      .shape = {.heads = heads.heads,
                .head_dim = heads.head_dim,
                .query_rank = fields.Size(model.Pick({"attention.q_lora_rank", "q_lora_rank"}), 1024),
                .window = model.ReadWindow(128),
                .index_heads = fields.Integer(model.Pick({"attention.indexer.head_count", "index_n_heads"}),
                                              1, kMostCount, 64),
                .index_dim = fields.Integer(index_dim, 2, kMostCount, 128),
                .index_top_k = fields.Size(model.Pick({"attention.indexer.top_k", "index_topk"}), 512)},
      .output_groups = fields.Integer(groups, 1, kMostCount, 8),
      .output_rank = fields.Integer(model.Pick({"attention.output_lora_rank", "o_lora_rank"}), 1,
                                    16 * kMostCount, 1024)};
  if (heads.heads % options.output_groups != 0) fields.Fail(groups, ", which does not divide the heads");
  if (!std::has_single_bit(static_cast<unsigned>(options.shape.index_dim)))
    fields.Fail(index_dim, " instead of a power of two");
  // What an entry is made of is kept only as long as it is in the window.
  if (options.shape.window < std::max(longest_ratio, 2 * kShortRatio)) {
    fields.Fail(model.Pick({"attention.sliding_window", "sliding_window"}),
                ", which is less than the tokens of a compressed entry");
  }
  fields.RefuseUnless(model.Pick({"attention.head_count_kv", "num_key_value_heads"}), 1.0,
                      "several key heads in this family");
  return options;
}

struct DeepSeekRopes {
  RopeConfig plain;
  RopeConfig compressed;  // Only the layers that compress are scaled.
};

DeepSeekRopes ReadDeepSeekRopes(ModelReader& model, const CompressedShape& shape) {
  const std::string prefix = "rope_parameters.compress.";
  Fields& fields = model.fields;
  const bool nested = fields.HasAnyUnder(prefix);
  const int dims = model.ReadRotaryDims(shape.head_dim, 0.125);
  if (dims > shape.index_dim)
    fields.Fail(FileError(fields.path(), "RoPE turns more dimensions than the indexer's heads have"));
  RopeSpec scaled = model.ReadRope(10000, nested ? prefix : "");
  const RopeSpec plain{
      RopePairs::kAdjacent,
      fields.Positive(
          nested ? "rope_parameters.main.rope_theta" : model.Pick({"rope.freq_base", "rope_theta"}), 10000)};
  fields.RefuseUnless("rope_parameters.main.rope_type", std::string("default"),
                      "RoPE scaling in layers that do not compress");
  scaled.pairs = plain.pairs;
  scaled.base =
      fields.Positive(nested ? prefix + "rope_theta"
                             : model.Pick({"attention.compress_rope_freq_base", "compress_rope_theta"}),
                      160000);
  if (!nested) {
    scaled.attention_factor = fields.Positive("rope_scaling.attention_factor",
                                              fields.Positive("rope_parameters.attention_factor", 1));
  }
  return {model.MakeRope(plain, dims, false), model.MakeRope(scaled, dims)};
}

float ReadGatingLimit(ModelReader& model) {
  Fields& fields = model.fields;
  if (!model.gguf()) return static_cast<float>(fields.Positive("swiglu_limit", 10));
  std::vector<double> limits = fields.Numbers("swiglu_clamp_exp");
  if (limits.empty()) limits = {fields.Positive("swiglu_clamp_exp")};
  for (const std::string_view key : {"swiglu_clamp_exp", "swiglu_clamp_shexp"}) {
    for (const double limit : fields.Numbers(key)) {
      if (limit != limits.front() || !(limit > 0)) fields.Fail(key, " instead of one positive limit for all");
    }
  }
  return static_cast<float>(limits.front());
}

MoeOptions ReadScoredMoe(ModelReader& model) {
  constexpr double kRootOfSoftplus = 4;
  Fields& fields = model.fields;
  MoeOptions moe = model.ReadMoe();
  moe.router.scoring = Scoring::kSqrtSoftplus;
  moe.router.scale =
      static_cast<float>(fields.Positive(model.Pick({"expert_weights_scale", "routed_scaling_factor"}), 1.5));
  moe.gating.limit = ReadGatingLimit(model);
  moe.shared = {moe.width, moe.gating, {"_shexp", "mlp.shared_experts."}};
  fields.RefuseUnless(model.Pick({"expert_shared_count", "n_shared_experts"}), 1.0,
                      "other than one shared expert");
  fields.RefuseUnless(model.Pick({"expert_weights_norm", "norm_topk_prob"}), true,
                      "raw expert weights in this family");
  fields.RefuseUnless("expert_gating_func", kRootOfSoftplus, "this scoring of experts");
  fields.RefuseUnless("scoring_func", std::string("sqrtsoftplus"), "this scoring of experts");
  fields.RefuseUnless("topk_method", std::string("noaux_tc"), "this choice of experts");
  for (const std::string_view key : {"expert_group_count", "expert_group_used_count"})
    fields.RefuseUnless(key, 0.0, "groups of experts");
  return moe;
}

// The first layers take their experts from a table. The tensors show it if they are not the first.
int ReadHashedLayers(ModelReader& model) {
  Fields& fields = model.fields;
  if (model.gguf()) return fields.Integer("hash_layer_count", 0, Fields::kMaxSize);
  if (!fields.Has("mlp_layer_types")) return fields.Integer("num_hash_layers", 0, Fields::kMaxSize, 3);
  return static_cast<int>(std::ranges::count(fields.Strings("mlp_layer_types"), "hash_moe"));
}

void BuildDeepSeek4(ModelReader& model) {
  Fields& fields = model.fields;
  const std::vector<int> ratios = ReadRatios(model);
  CompressedAttentionOptions attention = ReadCompressedAttention(model, std::ranges::max(ratios));
  const DeepSeekRopes ropes = ReadDeepSeekRopes(model, attention.shape);
  MoeOptions moe = ReadScoredMoe(model);
  const int hashed_layers = ReadHashedLayers(model);
  fields.Ignore("embedding_length_out");  // Of what a drafting layer is given.
  model.ForEachLayer([&](int layer) {
    attention.shape.ratio = ratios[layer];
    attention.rope = ratios[layer] > 0 ? ropes.compressed : ropes.plain;
    moe.hashed = layer < hashed_layers;
    model.AddBlock(kAttentionNorm, CompressedAttention(model, attention));
    model.AddBlock(kMlpNorm, Moe(model, moe));
  });
  model.spec.residual = HyperConnections(
      model,
      {.count = fields.Integer(model.Pick({"hyper_connection.count", "hc_mult"}), 1, 16, 4),
       .rounds = fields.Integer(model.Pick({"hyper_connection.sinkhorn_iterations", "hc_sinkhorn_iters"}), 1,
                                kMostCount, 20),
       .epsilon = static_cast<float>(
           fields.Number(model.Pick({"hyper_connection.epsilon", "hc_eps"}), 0, 1, 1e-6))});
}

std::string DeepSeekName(std::string_view name) {
  const std::string nested = absl::StrReplaceAll(name, {{"compressor.indexer.q_b_proj", "indexer.q_b_proj"},
                                                        {"compressor.indexer.scorer", "indexer"},
                                                        {"compressor.indexer", "indexer.compressor"}});
  // clang-format off
  return absl::StrReplaceAll(nested, {
      {"model.", ""}, {"embed_tokens", "embed"}, {"lm_head", "head"},
      {"hc_head.hc_", "hc_head_"}, {"attn_hc.", "hc_attn_"}, {"ffn_hc.", "hc_ffn_"},
      {"input_layernorm", "attn_norm"}, {"post_attention_layernorm", "ffn_norm"},
      {"self_attn", "attn"}, {"sinks", "attn_sink"}, {"q_a_norm", "q_norm"},
      {"q_a_proj", "wq_a"}, {"q_b_proj", "wq_b"}, {"kv_proj", "wkv"}, {"o_a_proj", "wo_a"}, {"o_b_proj", "wo_b"},
      {"compressor.kv_norm", "compressor.norm"}, {"compressor.gate_proj", "compressor.wgate"}, {"position_bias", "ape"},
      {"mlp", "ffn"}, {"e_score_correction_bias", "bias"},
      {".gate_proj.", ".w1."}, {".down_proj.", ".w2."}, {".up_proj.", ".w3."}});
  // clang-format on
}

}  // namespace

// The experts' biases for images serve only the tokens of images.
extern const Family kDeepSeek4{.name = "deepseek4",
                               .model_type = "deepseek_v4",
                               .build = BuildDeepSeek4,
                               .context = 1 << 20,
                               .other_parts = "mtp exp_probs_b_vl bias_vl",
                               .own_name = DeepSeekName};

}  // namespace iskra
