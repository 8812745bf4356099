// Gemma 4: Gemma 3's layers with wider global heads and a scale on each layer. Some sizes add experts beside
// the MLP, and others per-layer inputs and KV caches that later layers share.
#include <cmath>
#include <limits>

#include "absl/strings/str_format.h"
#include "loader/model/expert_tensors.h"
#include "loader/model/families/gemma3.h"
#include "loader/model/shared_kv.h"

namespace iskra {
namespace {

// In GGUF, one number or a list of every layer's.
int ReadLayerSize(ModelReader& model, const std::string& key) {
  const std::vector<double> sizes = model.fields.Numbers(key);
  const double size = model.layer() < std::ssize(sizes) ? sizes[model.layer()] : 0;
  const bool usable = size >= 1 && size <= Fields::kMaxSize && size == std::floor(size);
  return usable ? static_cast<int>(size) : model.fields.Size(key);
}

AttentionOptions ReadGemma4Heads(ModelReader& model, bool global) {
  Fields& fields = model.fields;
  const auto dim = [&](const std::string& key, int usual) {
    return fields.Integer(key, 2, ModelReader::kMaxHeadDim, usual);
  };
  if (model.gguf()) {
    const std::string kind = global ? "" : "_swa";
    const std::string kv_key = "attention.head_count_kv";
    const int head_dim = dim("attention.key_length" + kind, kGemmaHeadDim);
    fields.RefuseUnless("attention.value_length" + kind, 1.0 * head_dim, "keys and values of unequal size");
    fields.RefuseUnless("rope.dimension_count" + kind, 1.0 * head_dim, "RoPE on a part of each head");
    return ReadGemmaHeads(model, kv_key, ReadLayerSize(model, kv_key), head_dim);
  }
  std::string kv_key = "num_key_value_heads";
  int head_dim = dim("head_dim", kGemmaHeadDim);
  if (global && !fields.Has("per_layer_config")) {
    head_dim = dim("global_head_dim", 512);
    if (fields.Flag("attention_k_eq_v", false))
      kv_key = fields.FirstOf({"num_global_key_value_heads", kv_key});
  }
  for (int digits = 1; digits <= 4; ++digits) {  // Transformers pads the layers' numbers with zeros.
    const std::string own = absl::StrFormat("per_layer_config.%0*d", digits, model.layer());
    fields.Ignore(own);
    head_dim = dim(own + ".head_dim", head_dim);
    if (fields.Has(own + ".num_key_value_heads")) kv_key = own + ".num_key_value_heads";
  }
  return ReadGemmaHeads(model, kv_key, fields.Size(kv_key, kGemmaKvHeads), head_dim);
}

// Its pairs span the whole head, but only the first ones turn. GGUF stops the others with huge divisors.
RopeConfig ReadProportionalRope(ModelReader& model, int head_dim) {
  Fields& fields = model.fields;
  if (model.gguf()) {
    fields.Fail(model.matcher.Take({"rope_freqs.weight", {head_dim / 2}}).status());
    return model.MakeRope(model.ReadRope(kGemmaGlobalBase), head_dim);
  }
  fields.RefuseUnless(kGemmaGlobalRope + "rope_type", std::string("proportional"), "it in this family");
  const double usual = fields.HasAnyUnder(kGemmaGlobalRope) ? 1 : 0.25;
  const double turning = fields.Number(kGemmaGlobalRope + "partial_rotary_factor", 0, 1, usual);
  RopeSpec rope{.base = fields.Positive(kGemmaGlobalRope + "rope_theta", kGemmaGlobalBase)};
  rope.divisors.assign(static_cast<int>(turning * head_dim / 2),
                       static_cast<float>(fields.Positive(kGemmaGlobalRope + "factor", 1)));
  rope.divisors.resize(head_dim / 2, std::numeric_limits<float>::infinity());
  fields.RefuseUnread(kGemmaGlobalRope);
  return model.MakeRope(rope, head_dim);
}

AttentionSpec Gemma4Attention(ModelReader& model, const std::vector<int>& windows, int writers) {
  const int window = windows[model.layer()];
  AttentionOptions attention = ReadGemma4Heads(model, window == 0).WithWindow(window);
  AttentionShape& shape = attention.shape;
  shape.value_norm = true;
  shape.scale_dim = 1;
  attention.rope = (window == 0 ? ReadProportionalRope : ReadGemmaWindowRope)(model, shape.head_dim);
  const bool lacks_values =
      model.Has(model.Weight({"attn_k"}, {})) && !model.Has(model.Weight({"attn_v"}, {}));
  if (window == 0 && (model.gguf() ? lacks_values : model.fields.Flag("attention_k_eq_v", false)))
    shape.kv = KvProjection::kKeysOnly;
  if (model.layer() >= writers) attention = ShareKvCache(model, attention, writers);
  return Attention(model, attention);
}

MoeSpec Gemma4Experts(ModelReader& model, const MlpOptions& mlp) {
  MoeOptions options = model.ReadMoe();
  options.gating = kGeGlu;
  options.shared = mlp;
  options.router_name = {"ffn_gate_inp", "router.proj"};
  options.parent = "";
  const float root = std::sqrt(static_cast<float>(model.spec.hidden));
  const TensorSpec scales = model.Tensor({"ffn_gate_inp.scale", "router.scale"}, {model.hidden()});
  options.norms = {model.Vector(Changed(scales, [root](float scale) { return scale / root; })),
                   model.Norm({"pre_ffw_norm_2", "pre_feedforward_layernorm_2"}),
                   model.Norm({"post_ffw_norm_2", "post_feedforward_layernorm_2"}),
                   model.Norm({"post_ffw_norm_1", "post_feedforward_layernorm_1"})};
  const MoeSpec moe = Moe(model, options);
  TensorSpec& down = model.spec.linears[std::to_underlying(moe.experts.down)].parts[0];
  if (!model.gguf())  // In GGUF it is that tensor's scale already.
    down = ScaledExperts(down, model.Tensor({"", "router.per_expert_scale"}, {moe.router.experts}));
  return moe;
}

template <int kUsualWindow, int kUsualInputWidth>
void BuildGemma4(ModelReader& model) {
  Fields& fields = model.fields;
  ReadGemmaSettings(model);
  std::vector<int> windows = ReadGemmaWindows(model, kUsualWindow);
  if (!model.gguf()) windows[model.spec.layers - 1] = 0;  // Whatever layer_types says, as in transformers.
  const Names shared{"attention.shared_kv_layers", "num_kv_shared_layers"};
  const int writers = model.spec.layers - fields.Integer(model.Pick(shared), 0, model.spec.layers - 1, 0);
  const Names width{"embedding_length_per_layer_input", "hidden_size_per_layer_input"};
  const int input_width = fields.Integer(model.Pick(width), 0, ModelReader::kMaxHeadDim, kUsualInputWidth);
  if (input_width > 0) model.spec.input = PerLayerEmbedding(model, input_width);
  const bool experts = fields.Flag("enable_moe_block", fields.Number("expert_count", 0, 1e30, 0) > 0);
  model.ForEachLayer([&](int layer) {
    const AttentionSpec attention = Gemma4Attention(model, windows, writers);
    AddSandwich(model, model.Norm(kAttentionNorm), attention, kAfterAttentionNorm);
    MlpOptions mlp{ReadLayerSize(model, model.Pick({"feed_forward_length", "intermediate_size"})), kGeGlu};
    if (layer >= writers && fields.Flag("use_double_wide_mlp", false)) mlp.width *= 2;
    const SublayerSpec feed_forward = experts ? SublayerSpec(Gemma4Experts(model, mlp)) : Mlp(model, mlp);
    AddSandwich(model, model.Norm(kGemmaMlpNorm), feed_forward, kAfterMlpNorm);
    if (input_width > 0)
      AddSandwich(model, model.Ones(), PerLayerInput(model, input_width),
                  {"post_norm", "post_per_layer_input_norm"});
    model.spec.blocks.back().post->scale =
        model.Vector(model.Tensor({"layer_output_scale.weight", "layer_scalar"}, {1}));
  });
  for (const char* key : {"per_layer_config", "num_experts", "expert_feed_forward_length"})
    fields.Ignore(key);
  for (const char* prefix : {"per_layer_config.", "rope_scaling."}) fields.RefuseUnread(prefix);
}

constexpr Family Gemma4Family(std::string_view model_type, void (*build)(ModelReader&), int context) {
  return {.name = "gemma4",
          .model_type = model_type,
          .build = build,
          .context = context,
          .tied = true,
          .nested = true,
          .other_parts = "vision_tower audio_tower embed_vision embed_audio vision_embedder"};
}

}  // namespace

extern const Family kGemma4 = Gemma4Family("gemma4", BuildGemma4<512, 256>, 131072);
extern const Family kGemma4Unified = Gemma4Family("gemma4_unified", BuildGemma4<1024, 0>, 262144);

}  // namespace iskra
