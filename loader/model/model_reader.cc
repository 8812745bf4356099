#include "loader/model/model_reader.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "loader/files/file.h"

namespace iskra {

ModelReader::ModelReader(ModelFiles& opened)
    : SpecBuilder(opened.gguf ? Container::kGguf : Container::kSafetensors,
                  [this](std::string_view name) { return matcher.Find(name) != nullptr; }),
      files(opened),
      matcher(files.path, *files.family, files.tensors, gguf() ? Container::kGguf : Container::kSafetensors) {
  const Family& family = *files.family;
  spec.family = family.name;
  spec.layers = fields.Integer(Pick({"block_count", "num_hidden_layers"}), 1, kMaxLayers);
  spec.hidden = fields.Size(Pick({"embedding_length", "hidden_size"}));
  // A missing or misshapen embedding is reported when the tensors are matched.
  const StoredTensor* embedding = matcher.Find(EmbeddingTensor().name);
  spec.vocab =
      embedding == nullptr ? 1 : static_cast<int>(std::min<int64_t>(embedding->rows(), Fields::kMaxSize));
  if (gguf()) {
    ReadGgufSizes();
    return;
  }
  spec.vocab = fields.Size("vocab_size", spec.vocab);
  spec.context = fields.Integer("max_position_embeddings", 1, kMaxContext, family.context);
  spec.norm_epsilon = static_cast<float>(fields.Number("rms_norm_eps", 0, 1, family.norm_epsilon));
}

void ModelReader::ReadGgufSizes() {
  // An MTP head's layers follow the model's own, and are read apart. ds4's files declare one that they
  // neither hold nor count.
  const auto last_has = [&](std::string_view name) {
    return matcher.Find(absl::StrCat(LayerPrefix(spec.layers - 1, Container::kGguf), name)) != nullptr;
  };
  int mtp_layers = fields.Integer("nextn_predict_layers", 0, spec.layers - 1, 0);
  if (last_has("attn_norm.weight") && !last_has("nextn.eh_proj.weight")) mtp_layers = 0;
  for (; mtp_layers > 0; --mtp_layers) matcher.PassOver(LayerPrefix(--spec.layers, Container::kGguf));

  spec.context = fields.Integer("context_length", 1, kMaxContext);
  spec.norm_epsilon = static_cast<float>(fields.Number("attention.layer_norm_rms_epsilon", 0, 1));
}

absl::Status ModelReader::Build() {
  AddEmbedding();
  files.family->build(*this);
  LeaveLayer();
  const bool lacks_head = !Has(HeadTensor());
  headless_ = lacks_head && matcher.bare() && !files.tied;
  AddHead(lacks_head && (files.tied || headless_));
  gguf() ? RefuseOtherGgufSettings() : RefuseOtherJsonSettings();
  return fields.status();
}

void ModelReader::ForEachLayer(const std::function<void(int layer)>& add) {
  for (int layer = 0; layer < spec.layers && fields.status().ok(); ++layer) {
    EnterLayer(layer);
    add(layer);
  }
  LeaveLayer();
}

void ModelReader::RefuseOtherGgufSettings() {
  fields.RefuseIfUnread("expert_count", 0.0, "experts in this family");
  fields.RefuseIfUnread("expert_shared_feed_forward_length", 0.0, "a shared expert in this family");
  fields.RefuseIfUnread("attention.sliding_window", 0.0, "windows in this family");
  fields.RefuseIfUnread("attention.causal", true, "bidirectional attention");
  if (fields.Number("pooling_type", 0, 100, 0) != 0)
    fields.RefuseUnless("pooling_type", kLastPooling, "pooling other than by the last token");
  for (const std::string_view key : {"vocab_size", "feed_forward_length", "expert_used_count",
                                     "tensor_data_layout", "attention.layer_norm_epsilon"})
    fields.Ignore(key);
  fields.RefuseUnread("");
}

// config.json has many keys that only concern training, so those that matter are listed instead.
void ModelReader::RefuseOtherJsonSettings() {
  if (fields.Holds("hidden_act", std::string("swish"))) fields.Ignore("hidden_act");
  fields.RefuseIfUnread("hidden_act", std::string("silu"), "activations other than SiLU in this family");
  for (const std::string_view key : {"n_routed_experts", "num_local_experts", "num_experts"})
    fields.RefuseIfUnread(key, 0.0, "experts in this family");
  fields.RefuseIfUnread("shared_expert_intermediate_size", 0.0, "a shared expert in this family");
  fields.RefuseIfUnread("attention_bias", false, "attention biases in this family");
  fields.RefuseIfUnread("mlp_bias", false, "feed-forward biases");
  fields.RefuseIfUnread("decoder_sparse_step", 1.0, "experts in only some layers");
  fields.RefuseIfUnread("mlp_only_layers", Fields::List(), "experts in only some layers");
  fields.RefuseIfUnread("is_causal", true, "bidirectional attention");
  fields.RefuseIfUnread("rope_interleaved", false, "interleaved RoPE in safetensors");
  fields.RefuseIfUnread("dual_chunk_attention_config", {}, "dual chunk attention");
  if (fields.HasAnyUnder("per_layer_config."))
    fields.RefuseIfUnread("per_layer_config", {}, "settings per layer");
}

AttentionShape ModelReader::ReadHeads(int default_head_dim) {
  const std::string kv_key = Pick({"attention.head_count_kv", "num_key_value_heads"});
  const std::string dim_key = Pick({"attention.key_length", "head_dim"});
  AttentionShape shape{.heads = fields.Size(Pick({"attention.head_count", "num_attention_heads"}))};
  shape.kv_heads = fields.Size(kv_key, shape.heads);
  shape.head_dim =
      fields.Integer(dim_key, 2, kMaxHeadDim,
                     default_head_dim > 0 && !gguf() ? default_head_dim : spec.hidden / shape.heads);
  if (shape.heads % shape.kv_heads != 0)
    fields.Fail(kv_key, absl::StrCat(", which does not divide the ", shape.heads, " query heads"));
  if (shape.head_dim % 2 != 0)
    fields.Fail(dim_key, absl::StrCat(", and RoPE cannot pair up a head of size ", shape.head_dim));
  if (gguf())
    fields.RefuseUnless("attention.value_length", static_cast<double>(shape.head_dim),
                        "keys and values of unequal size");
  return shape;
}

AttentionOptions ModelReader::ReadAttention(const AttentionDefaults& defaults) {
  const AttentionShape shape = ReadHeads(defaults.head_dim);
  const int rotary_dims = ReadRotaryDims(shape.head_dim, defaults.rotary_fraction);
  return {shape, MakeRope(ReadRope(defaults.rope_base), rotary_dims)};
}

int ModelReader::ReadWindow(int fallback) {
  if (gguf()) return fields.Integer("attention.sliding_window", 0, kMaxContext, 0);
  return fields.IsNull("sliding_window") ? 0 : fields.Integer("sliding_window", 1, kMaxContext, fallback);
}

std::vector<LayerType> ModelReader::ReadLayerTypes(const std::function<LayerType(int layer)>& usual,
                                                   bool linear) {
  using enum LayerType;
  std::vector<LayerType> types;
  for (const std::string& type : gguf() ? Fields::List() : fields.Strings("layer_types")) {
    types.push_back(type == "sliding_attention"            ? kSliding
                    : linear && type == "linear_attention" ? kLinear
                                                           : kFull);
    if (types.back() == kFull && type != "full_attention")
      fields.Fail("layer_types", absl::StrCat(" with the unsupported type ", Quoted(type)));
  }
  if (!types.empty() && std::ssize(types) < spec.layers)
    fields.Fail("layer_types", " with fewer types than layers");
  while (std::ssize(types) < spec.layers) types.push_back(usual(static_cast<int>(types.size())));
  return types;
}

std::vector<int> ModelReader::ReadWindows(int window, const std::function<bool(int layer)>& usually_slides) {
  std::vector<int> windows;
  for (const LayerType type : ReadLayerTypes(
           [&](int layer) { return usually_slides(layer) ? LayerType::kSliding : LayerType::kFull; }))
    windows.push_back(type == LayerType::kSliding ? window : 0);
  return windows;
}

MlpOptions ModelReader::ReadMlp() {
  return {fields.Size(Pick({"feed_forward_length", "intermediate_size"}))};
}

MoeOptions ModelReader::ReadMoe() {
  constexpr int kMaxExperts = 1024;
  const std::string_view count = fields.FirstOf({"n_routed_experts", "num_local_experts", "num_experts"});
  for (const std::string_view key : {"num_local_experts", "num_experts"}) fields.Ignore(key);
  MoeOptions moe;
  moe.router.experts = fields.Integer(gguf() ? "expert_count" : count, 1, kMaxExperts);
  moe.router.top_k =
      fields.Integer(gguf() ? "expert_used_count" : fields.FirstOf({"top_k_experts", "num_experts_per_tok"}),
                     1, moe.router.experts);
  moe.width = fields.Size(gguf() ? "expert_feed_forward_length"
                                 : fields.FirstOf({"moe_intermediate_size", "intermediate_size"}));
  return moe;
}

}  // namespace iskra
