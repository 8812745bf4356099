// Mistral 3 (Ministral 3, Devstral 2): Llama's layers with YaRN and with queries that grow at late positions.
// Mistral Small 3 has the same wrapper around a plain Mistral.
#include <string>

#include "loader/model/model_reader.h"

namespace iskra {
namespace {

RopeConfig ReadMistral3Rope(ModelReader& model, int head_dim, bool ministral) {
  Fields& fields = model.fields;
  const std::string prefix = fields.HasAnyUnder("rope_scaling.") ? "rope_scaling." : "rope_parameters.";
  const std::string beta = model.Pick({"attention.temperature_scale", prefix + "llama_4_scaling_beta"});
  if (ministral && !model.gguf() && !fields.HasAnyUnder(prefix)) fields.Fail("rope_parameters", "");
  const double temperature = ministral ? fields.Number(beta, 0, 1e30, 0) : 0;
  fields.Ignore(prefix + "max_position_embeddings");
  RopeSpec spec = model.ReadRope(10000);
  // GGUF's name for mscale_all_dim. It has none for mscale, which is 1.
  if (const double weight = fields.Number("rope.scaling.yarn_log_multiplier", 0, 1e30, 0); weight > 0)
    spec.attention_factor = YarnMagnitude(spec.factor) / YarnMagnitude(spec.factor, weight);
  if (model.gguf()) spec.pairs = RopePairs::kAdjacent;  // The converter reorders the rows of Q and K.
  RopeConfig rope = model.MakeRope(spec, model.ReadRotaryDims(head_dim, 1));
  if (temperature > 0) {
    rope.temperature = static_cast<float>(temperature);
    rope.temperature_period = spec.original_context;
  }
  return rope;
}

void BuildMistral3(ModelReader& model) {
  Fields& fields = model.fields;
  const bool ministral = model.gguf() || fields.Holds("model_type", std::string("ministral3"));
  if (!ministral) {
    if (!fields.Holds("model_type", std::string("mistral3")))
      fields.RefuseUnless("model_type", std::string("mistral"), "this text model inside mistral3");
    model.spec.norm_epsilon = static_cast<float>(fields.Number("rms_norm_eps", 0, 1, 1e-6));
  }
  AttentionOptions attention{model.ReadHeads(ministral ? 128 : 0)};
  attention.rope = ReadMistral3Rope(model, attention.shape.head_dim, ministral);
  if (!ministral || fields.Has(model.Pick({"attention.sliding_window", "sliding_window"})))
    attention.shape.window = model.ReadWindow(4096);
  const MlpOptions mlp = model.ReadMlp();
  model.ForEachLayer([&](int /*layer*/) {
    model.AddBlock(kAttentionNorm, Attention(model, attention));
    model.AddBlock(kMlpNorm, Mlp(model, mlp));
  });
}

}  // namespace

extern const Family kMinistral3{.name = "mistral3",
                                .model_type = "ministral3",
                                .build = BuildMistral3,
                                .context = 262144,
                                .norm_epsilon = 1e-5};
extern const Family kMistral3{.name = "mistral3",
                              .model_type = "mistral3",
                              .build = BuildMistral3,
                              .context = 131072,
                              .norm_epsilon = 1e-5,
                              .tied = true,
                              .nested = true,
                              .other_parts = "vision_tower multi_modal_projector"};

}  // namespace iskra
