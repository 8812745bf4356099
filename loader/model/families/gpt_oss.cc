// gpt-oss: windows in every other layer, sinks, biases throughout, and experts with a clamped activation.
#include "loader/model/model_reader.h"

namespace iskra {
namespace {

RopeSpec ReadGptOssRope(ModelReader& model) {
  RopeSpec rope = model.ReadRope(150000);
  if (model.gguf()) {
    rope.truncate = false;  // llama.cpp rounds the bounds of YaRN's ramp; the model's own code does not.
  } else if (!model.fields.HasAnyUnder("rope_scaling.") && !model.fields.HasAnyUnder("rope_parameters.")) {
    rope = {.base = rope.base,
            .scaling = RopeScaling::kYarn,
            .factor = 32,
            .original_context = 4096,
            .truncate = false};
  }
  return rope;
}

void BuildGptOss(ModelReader& model) {
  Fields& fields = model.fields;
  AttentionOptions attention{
      .shape = model.ReadHeads(64), .qkv_biases = true, .output_bias = true, .sinks = true};
  const int rotary_dims = model.ReadRotaryDims(attention.shape.head_dim, 1);
  attention.rope = model.MakeRope(ReadGptOssRope(model), rotary_dims);
  fields.RefuseUnless("attention_bias", true, "this family without attention biases");
  const std::vector<int> windows =
      model.ReadWindows(model.ReadWindow(128), [](int layer) { return layer % 2 == 0; });

  MoeOptions moe = model.ReadMoe();
  moe.biases = moe.interleaved = true;
  moe.gating = {.slope = static_cast<float>(fields.Positive("swiglu_alpha", 1.702F)),
                .limit = static_cast<float>(fields.Positive("swiglu_limit", 7)),
                .up_offset = 1};
  model.ForEachLayer([&](int layer) {
    model.AddBlock(kAttentionNorm, Attention(model, attention.WithWindow(windows[layer])));
    model.AddBlock(kMlpNorm, Moe(model, moe));
  });
}

}  // namespace

extern const Family kGptOss{.name = "gpt-oss",
                            .model_type = "gpt_oss",
                            .build = BuildGptOss,
                            .context = 131072,
                            .norm_epsilon = 1e-5};

}  // namespace iskra
