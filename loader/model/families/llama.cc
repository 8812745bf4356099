// Llama, and the families that differ from it only in their attention's options or in having experts.
#include "loader/model/model_reader.h"

namespace iskra {
namespace {

constexpr int kUsualWindow = 4096;

void AddLlamaLayers(ModelReader& model, const AttentionOptions& attention, const std::vector<int>& windows,
                    const std::function<SublayerSpec()>& feed_forward) {
  model.ForEachLayer([&](int layer) {
    model.AddBlock(kAttentionNorm, Attention(model, attention.WithWindow(windows[layer])));
    model.AddBlock(kMlpNorm, feed_forward());
  });
}

void AddDenseLayers(ModelReader& model, const AttentionOptions& attention, const std::vector<int>& windows) {
  const MlpOptions mlp = model.ReadMlp();
  AddLlamaLayers(model, attention, windows, [&] { return Mlp(model, mlp); });
}

void BuildLlamaWithWindow(ModelReader& model, int window) {
  AttentionOptions attention = model.ReadAttention();
  if (model.gguf())
    attention.rope.pairs = RopePairs::kAdjacent;  // The converter reorders the rows of Q and K.
  AddDenseLayers(model, attention, model.ReadWindows(window, [](int /*layer*/) { return true; }));
}

void BuildLlama(ModelReader& model) { BuildLlamaWithWindow(model, model.gguf() ? model.ReadWindow(0) : 0); }

void BuildMistral(ModelReader& model) { BuildLlamaWithWindow(model, model.ReadWindow(kUsualWindow)); }

// In config.json they have a switch, and may start only at a later layer.
std::vector<int> ReadQwenWindows(ModelReader& model, bool later) {
  const bool on = model.gguf() || model.fields.Flag("use_sliding_window", false);
  const int first =
      on && later && !model.gguf() ? model.fields.Integer("max_window_layers", 0, Fields::kMaxSize, 28) : 0;
  return model.ReadWindows(on ? model.ReadWindow(kUsualWindow) : 0,
                           [&](int layer) { return layer >= first; });
}

void BuildQwen2(ModelReader& model) {
  AttentionOptions attention = model.ReadAttention();
  attention.qkv_biases = true;
  model.fields.Ignore("attention_bias");
  AddDenseLayers(model, attention, ReadQwenWindows(model, true));
}

void BuildQwen3(ModelReader& model) {
  AttentionOptions attention = model.ReadAttention({.head_dim = 128});
  attention.qk_norms = true;
  AddDenseLayers(model, attention, ReadQwenWindows(model, true));
}

void BuildQwen3Moe(ModelReader& model) {
  AttentionOptions attention = model.ReadAttention();
  attention.qk_norms = true;
  MoeOptions moe = model.ReadMoe();
  moe.router.renormalize =
      model.gguf() || model.fields.Flag("norm_topk_prob", false);  // GGUF has no such key.
  AddLlamaLayers(model, attention, ReadQwenWindows(model, false), [&] { return Moe(model, moe); });
}

}  // namespace

extern const Family kLlama{.name = "llama", .model_type = "llama", .build = BuildLlama, .context = 2048};
extern const Family kMistral{
    .name = "llama", .model_type = "mistral", .build = BuildMistral, .context = 131072};
extern const Family kQwen2{.name = "qwen2", .model_type = "qwen2", .build = BuildQwen2};
extern const Family kQwen3{.name = "qwen3", .model_type = "qwen3", .build = BuildQwen3};
extern const Family kQwen3Moe{.name = "qwen3moe", .model_type = "qwen3_moe", .build = BuildQwen3Moe};

}  // namespace iskra
