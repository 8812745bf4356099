// Qwen3.5 and its successors: Gated DeltaNet, with gated attention in every few layers.
#include "loader/model/families/qwen35.h"

#include <string>

namespace iskra {
namespace {

constexpr int kMostDeltaSize = 1024;

DeltaShape ReadDeltaShape(ModelReader& model) {
  constexpr std::string_view kUnequal = "recurrent keys and values of unequal size";
  Fields& fields = model.fields;
  const auto size = [&](const Names& key) { return fields.Integer(model.Pick(key), 1, kMostDeltaSize); };
  const Names key_heads{"ssm.group_count", "linear_num_key_heads"};
  const DeltaShape shape{size(key_heads), size({"ssm.time_step_rank", "linear_num_value_heads"}),
                         size({"ssm.state_size", "linear_key_head_dim"})};
  if (shape.value_heads % shape.key_heads != 0)
    fields.Fail(model.Pick(key_heads), ", which does not divide the value heads");
  fields.RefuseUnless(model.Pick({"ssm.conv_kernel", "linear_conv_kernel_dim"}), double{kDeltaTaps},
                      "convolutions over other than 4 tokens");
  fields.RefuseUnless("ssm.inner_size", static_cast<double>(shape.outputs()), kUnequal);
  fields.RefuseUnless("linear_value_head_dim", static_cast<double>(shape.head_dim), kUnequal);
  if (fields.Text("output_gate_type", "silu") != "swish")
    fields.RefuseUnless("output_gate_type", std::string("silu"), "gates other than SiLU");
  return shape;
}

template <bool kExperts>
void BuildQwen35(ModelReader& model) {
  QwenHybrid hybrid(model, kExperts);
  hybrid.delta.tiled_heads = model.gguf();
  model.ForEachLayer([&](int layer) {
    if (hybrid.types[layer] != LayerType::kLinear) return hybrid.AddAttentionLayer(model);
    model.AddBlock(kAttentionNorm, DeltaNet(model, hybrid.delta));
    hybrid.AddFeedForward(model);
  });
}

template <bool kExperts>
constexpr Family Qwen35Family(std::string_view name, std::string_view model_type) {
  return {.name = name,
          .model_type = model_type,
          .build = BuildQwen35<kExperts>,
          .build_mtp = [](ModelReader& model) { QwenHybrid(model, kExperts).AddAttentionLayer(model); },
          .nested = true,
          .offset_norms = true,
          .other_parts = "visual vision_tower mtp"};
}

}  // namespace

QwenHybrid::QwenHybrid(ModelReader& model, bool has_experts) : delta(ReadDeltaShape(model)) {
  Fields& fields = model.fields;
  // For text, the axes of a position are equal. The tensors show it if the recurrent layers are not where we
  // take them.
  for (const std::string_view key :
       {"rope.dimension_sections", "rope_parameters.mrope_section", "rope_parameters.mrope_interleaved",
        "rope_scaling.mrope_section", "rope_scaling.mrope_interleaved", "attention.recurrent_layers"})
    fields.Ignore(key);
  attention = model.ReadAttention({.head_dim = 256, .rotary_fraction = 0.25});
  attention.qk_norms = attention.shape.gated = true;
  fields.RefuseUnless("attn_output_gate", true, "this family without attention gates");
  const int interval = fields.Integer("full_attention_interval", 1, kMostDeltaSize, 4);
  types = model.ReadLayerTypes(
      [&](int layer) { return (layer + 1) % interval == 0 ? LayerType::kFull : LayerType::kLinear; }, true);
  if (!has_experts) {
    mlp = model.ReadMlp();
    return;
  }
  moe = model.ReadMoe();
  moe->shared = {.width = fields.Size(
                     model.Pick({"expert_shared_feed_forward_length", "shared_expert_intermediate_size"})),
                 .affixes = {"_shexp", "mlp.shared_expert."}};
}

void QwenHybrid::AddFeedForward(ModelReader& model) const {
  model.AddBlock(kMlpNorm, moe ? SublayerSpec(Moe(model, *moe)) : Mlp(model, mlp));
}

void QwenHybrid::AddAttentionLayer(ModelReader& model) const {
  model.AddBlock(kAttentionNorm, Attention(model, attention));
  AddFeedForward(model);
}

extern const Family kQwen35 = Qwen35Family<false>("qwen35", "qwen3_5");
extern const Family kQwen35Moe = Qwen35Family<true>("qwen35moe", "qwen3_5_moe");

}  // namespace iskra
