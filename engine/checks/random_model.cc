#include "engine/checks/random_model.h"

#include <cmath>
#include <utility>

namespace iskra {
namespace {

// `slowed` divides its frequencies, so that a layer which takes another's RoPE shows.
RopeConfig RandomModelRope(const RandomModel& model, int head_dim, float slowed) {
  RopeConfig rope = model.attention.rope;
  const int dims = model.rotary_dims > 0 ? model.rotary_dims : head_dim;
  for (int i = 0; i < dims; i += 2)
    rope.frequencies.push_back(std::pow(1e4F, -static_cast<float>(i) / static_cast<float>(dims)) / slowed);
  return rope;
}

SublayerSpec RandomModelMixer(const RandomModel& model, SpecBuilder& builder) {
  const auto kind_of = [&](int layer) { return model.mixers[layer % model.mixers.size()]; };
  const int layer = builder.layer();
  AttentionOptions attention = model.attention;
  AttentionShape& shape = attention.shape;
  if (kind_of(layer) == 'D') return DeltaNet(builder, model.delta);
  if (kind_of(layer) == 'C') {
    CompressedAttentionOptions compressed = model.compressed;
    compressed.shape.heads = shape.heads;
    compressed.shape.head_dim = shape.head_dim;
    compressed.shape.window = model.window;
    compressed.shape.ratio = model.ratios[layer];
    compressed.rope = RandomModelRope(model, shape.head_dim, model.ratios[layer] > 0 ? 1 : 2);
    return CompressedAttention(builder, compressed);
  }
  const bool own_heads = kind_of(layer) == 'W' && model.window_head_dim > 0;
  if (kind_of(layer) == 'W') shape.window = model.window;
  if (own_heads) shape.head_dim = model.window_head_dim, shape.kv = KvProjection::kBoth;
  attention.rope = RandomModelRope(model, shape.head_dim, own_heads ? 2 : 1);
  if (const int writers = model.layers - model.shared_kv_layers; layer >= writers) {
    shape.kv = KvProjection::kNone;
    attention.cache_layer = writers - 1;
    while (kind_of(attention.cache_layer) != kind_of(layer)) --attention.cache_layer;
  }
  return Attention(builder, attention);
}

SublayerSpec RandomModelFeedForward(const RandomModel& model, SpecBuilder& builder) {
  if (!model.moe) return Mlp(builder, model.mlp);
  MoeOptions moe = *model.moe;
  moe.hashed = builder.layer() < model.hashed_layers;
  if (model.expert_norms) {
    moe.norms = {builder.Norm({"router_norm"}), builder.Norm({"expert_norm"}), builder.Norm({"routed_norm"}),
                 builder.Norm({"shared_norm"})};
  }
  return Moe(builder, moe);
}

}  // namespace

SpecBuilder RandomModel::Builder() const {
  SpecBuilder builder(Container::kGguf, [](std::string_view /*name*/) { return false; });
  builder.spec = {.layers = layers, .hidden = hidden, .vocab = vocab, .norm_epsilon = 1e-6F};
  const auto add = [&](VectorId norm, SublayerSpec sublayer, const std::string& post) {
    BlockSpec& block = builder.AddBlock(norm, std::move(sublayer));
    if (sandwich) block.post = {builder.Norm({post})};
  };
  for (int layer = 0; layer < layers; ++layer) {
    builder.EnterLayer(layer);
    const VectorId norms[] = {builder.Norm(kAttentionNorm), builder.Norm(kMlpNorm)};
    add(norms[0], RandomModelMixer(*this, builder), "post_attention_norm");
    add(norms[1], RandomModelFeedForward(*this, builder), "post_ffw_norm");
    if (per_layer_width > 0) {
      const VectorId ones = builder.Ones();
      add(ones, PerLayerInput(builder, per_layer_width), "post_norm");
    }
    if (sandwich)
      builder.spec.blocks.back().post->scale = builder.Vector(builder.Weight({"layer_output_scale"}, {1}));
  }
  builder.LeaveLayer();
  if (hyper_connections) builder.spec.residual = HyperConnections(builder, *hyper_connections);
  return builder;
}

ModelSpec RandomModel::Spec() const {
  SpecBuilder builder = Builder();
  builder.spec.input = EmbeddingSpec{builder.Table(builder.EmbeddingTensor()), sandwich ? 3.0F : 1};
  if (per_layer_width > 0) builder.spec.input = PerLayerEmbedding(builder, per_layer_width);
  builder.AddHead(false);
  builder.spec.head.soft_cap = sandwich ? 6 : 0;
  return std::move(builder.spec);
}

absl::StatusOr<std::shared_ptr<const Model>> RandomModel::Load(std::shared_ptr<Device> device,
                                                               const TensorFinder& tensors) const {
  return Model::Load(std::move(device), Spec(), tensors ? tensors : Tensors());
}

RandomModel RandomHybrid() {
  RandomModel model{.layers = 4,
                    .mixers = "DDFD",
                    .rotary_dims = 16,
                    .delta = {.key_heads = 2, .value_heads = 4, .head_dim = 64},
                    .mlp = {256}};
  model.attention.shape.gated = true;
  return model;
}

RandomModel RandomWindowed(int window) {
  RandomModel model{.layers = 3, .mixers = "WF", .window = window, .mlp = {256}};
  model.attention.qkv_biases = model.attention.output_bias = model.attention.sinks = true;
  return model;
}

RandomModel RandomCompressed() {
  return WithExperts(
      {.layers = 3,
       .hidden = 64,
       .mixers = "C",
       .window = 128,
       .rotary_dims = 16,
       .compressed = {.shape = {.query_rank = 64, .index_heads = 4, .index_dim = 32, .index_top_k = 12},
                      .output_groups = 2,
                      .output_rank = 32},
       .ratios = {4, 128, 0},
       .hashed_layers = 1,
       .hyper_connections = HyperConnectionShape{.count = 4, .rounds = 3, .epsilon = 1e-6F}},
      {.experts = 8, .top_k = 2, .scoring = Scoring::kSqrtSoftplus, .scale = 1.5F}, 64, 64);
}

RandomModel RandomSandwich() {
  return {.layers = 4,
          .hidden = 128,
          .mixers = "WF",
          .attention = {.shape = {.heads = 2,
                                  .kv_heads = 1,
                                  .head_dim = 512,
                                  .value_norm = true,
                                  .kv = KvProjection::kKeysOnly,
                                  .scale_dim = 400},
                        .qk_norms = true},
          .window = 100,
          .window_head_dim = 128,
          .shared_kv_layers = 2,
          .mlp = {192, kGeGlu},
          .sandwich = true,
          .per_layer_width = 32};
}

RandomModel WithExperts(RandomModel model, const RouterSpec& router, int width, int shared_width) {
  model.moe = {
      .router = router, .width = width, .gating = model.mlp.gating, .biases = model.attention.output_bias};
  if (shared_width > 0) model.moe->shared = {shared_width, model.mlp.gating};
  return model;
}

RandomModel WithHeads(RandomModel model, int heads, int kv_heads, int head_dim, int rotary_dims) {
  model.attention.shape.heads = heads;
  model.attention.shape.kv_heads = kv_heads;
  model.attention.shape.head_dim = head_dim;
  model.rotary_dims = rotary_dims;
  return model;
}

RandomModel InFormats(RandomModel model, std::initializer_list<std::string_view> names) {
  model.formats.clear();
  for (const std::string_view name : names) model.formats.push_back(FindFormat(name));
  return model;
}

std::vector<int32_t> RandomTokens(int count, int vocab, uint64_t seed) {
  std::vector<int32_t> tokens(count);
  for (int i = 0; i < count; ++i) tokens[i] = static_cast<int32_t>(MixKey(MixKey(seed, 0), i) % vocab);
  return tokens;
}

}  // namespace iskra
