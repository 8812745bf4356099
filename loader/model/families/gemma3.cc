// Gemma 3 (arXiv:2503.19786): sandwich norms, GeGLU, and five layers with a window before each global one.
#include "loader/model/families/gemma3.h"

#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"

namespace iskra {
namespace {

// GGUF has no key for it. Only the 27B departs from the size of a head, and llama.cpp knows it by its depth.
float ReadGemma3ScaleDim(ModelReader& model, const AttentionShape& shape) {
  constexpr int kLayersOf27B = 62;
  if (!model.gguf()) return static_cast<float>(model.fields.Positive("query_pre_attn_scalar", kGemmaHeadDim));
  const int dim = model.spec.layers == kLayersOf27B ? model.spec.hidden / shape.heads : shape.head_dim;
  return static_cast<float>(dim);
}

void BuildGemma3(ModelReader& model) {
  Fields& fields = model.fields;
  ReadGemmaSettings(model);
  const std::vector<int> windows = ReadGemmaWindows(model, 4096);
  const std::string kv_key = model.Pick({"attention.head_count_kv", "num_key_value_heads"});
  const int head_dim = fields.Integer(model.Pick({"attention.key_length", "head_dim"}), 2,
                                      ModelReader::kMaxHeadDim, kGemmaHeadDim);
  fields.RefuseUnless("attention.value_length", 1.0 * head_dim, "keys and values of unequal size");
  AttentionOptions global = ReadGemmaHeads(model, kv_key, fields.Size(kv_key, kGemmaKvHeads), head_dim);
  global.shape.scale_dim = ReadGemma3ScaleDim(model, global.shape);
  AttentionOptions local = global;
  local.rope = ReadGemmaWindowRope(model, head_dim);
  const RopeSpec rope = model.ReadRope(fields.Positive(kGemmaGlobalRope + "rope_theta", kGemmaGlobalBase),
                                       fields.HasAnyUnder("rope_scaling.") ? "" : kGemmaGlobalRope);
  global.rope = model.MakeRope(rope, model.ReadRotaryDims(head_dim, 1));
  const MlpOptions mlp{model.ReadMlp().width, kGeGlu};
  model.ForEachLayer([&](int layer) {
    const AttentionSpec attention =
        Attention(model, windows[layer] > 0 ? local.WithWindow(windows[layer]) : global);
    AddSandwich(model, model.Norm(kAttentionNorm), attention, kAfterAttentionNorm);
    const MlpSpec feed_forward = Mlp(model, mlp);
    AddSandwich(model, model.Norm(kGemmaMlpNorm), feed_forward, kAfterMlpNorm);
  });
}

}  // namespace

void ReadGemmaSettings(ModelReader& model) {
  Fields& fields = model.fields;
  std::get<EmbeddingSpec>(model.spec.input).scale = std::sqrt(static_cast<float>(model.spec.hidden));
  model.spec.head.soft_cap = static_cast<float>(fields.Number("final_logit_softcapping", 0, 1e30, 0));
  fields.Ignore("hidden_act");
  fields.RefuseUnless("hidden_activation", std::string("gelu_pytorch_tanh"),
                      "activations other than GELU in this family");
  fields.RefuseUnless("attn_logit_softcapping", {}, "a soft cap on attention scores");
  fields.RefuseUnless("rope_parameters.rope_type", {}, "one RoPE for both kinds of layer in this family");
  if (!fields.Holds("use_bidirectional_attention", std::string("vision")))
    fields.RefuseUnless("use_bidirectional_attention", false, "bidirectional attention");
}

std::vector<int> ReadGemmaWindows(ModelReader& model, int usual_window) {
  // It is a flag for each layer, or the distance between global layers.
  const std::string key = model.Pick({"attention.sliding_window_pattern", "sliding_window_pattern"});
  const std::vector<double> flags = model.fields.Numbers(key);
  const bool listed = flags.size() > 1 && std::ssize(flags) >= model.spec.layers;
  const int period = listed ? 1 : model.fields.Size(key, 6);
  return model.ReadWindows(model.ReadWindow(usual_window),
                           [&](int layer) { return listed ? flags[layer] != 0 : (layer + 1) % period != 0; });
}

// The published config.json of Gemma 3 leaves out even these sizes where they are transformers' defaults.
AttentionOptions ReadGemmaHeads(ModelReader& model, const std::string& kv_key, int kv_heads, int head_dim) {
  const int heads = model.fields.Size(model.Pick({"attention.head_count", "num_attention_heads"}), 8);
  if (heads % kv_heads != 0)
    model.fields.Fail(kv_key, absl::StrCat(", which does not divide the ", heads, " query heads"));
  if (head_dim % 2 != 0) {
    model.fields.Fail(model.Pick({"attention.key_length", "head_dim"}),
                      absl::StrCat(", and RoPE cannot pair up a head of size ", head_dim));
  }
  return {.shape = {.heads = heads, .kv_heads = kv_heads, .head_dim = head_dim}, .qk_norms = true};
}

RopeConfig ReadGemmaWindowRope(ModelReader& model, int head_dim) {
  const std::string prefix = "rope_parameters.sliding_attention.";
  const double base = model.fields.Positive(model.Pick({"rope.freq_base_swa", "rope_local_base_freq"}), 1e4);
  RopeSpec rope = model.gguf() ? RopeSpec() : model.ReadRope(base, prefix);
  rope.base = model.fields.Positive(prefix + "rope_theta", base);  // Never the global layers' rope_theta.
  return model.MakeRope(rope, head_dim, /*divided=*/false);
}

void AddSandwich(ModelReader& model, VectorId before, SublayerSpec sublayer, const Names& after) {
  const PostNormSpec post{model.Norm(after)};
  model.AddBlock(before, std::move(sublayer)).post = post;
}

extern const Family kGemma3{.name = "gemma3",
                            .model_type = "gemma3",
                            .build = BuildGemma3,
                            .context = 131072,
                            .tied = true,
                            .nested = true,
                            .offset_norms = true,
                            .other_parts = "vision_tower multi_modal_projector"};

}  // namespace iskra
