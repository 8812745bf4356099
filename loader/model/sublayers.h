// The sublayers that several families share, under the names that their tensors usually have. Each function
// adds the tensors of the builder's present layer.
#pragma once

#include <optional>

#include "loader/model/spec_builder.h"

namespace iskra {

struct AttentionOptions {
  AttentionShape
      shape;  // What follows from the model and the RoPE is filled in, and a scale_dim of 0 is head_dim.
  RopeConfig rope;  // Its temperature is for the queries alone.
  bool qkv_biases = false;
  bool output_bias = false;
  bool qk_norms = false;
  bool sinks = false;
  int cache_layer = 0;  // With KvProjection::kNone, the layer whose KV cache it reads.

  AttentionOptions WithWindow(int window) const {
    AttentionOptions windowed = *this;
    windowed.shape.window = window;
    return windowed;
  }
};

AttentionSpec Attention(SpecBuilder& model, const AttentionOptions& options);

DeltaNetSpec DeltaNet(SpecBuilder& model, DeltaShape shape);

struct MlpOptions {
  int width = 0;
  Gating gating;
  Names affixes{"",
                "mlp."};  // What follows "ffn_gate" in GGUF, and what precedes "gate_proj" in safetensors.
};

MlpSpec Mlp(SpecBuilder& model, const MlpOptions& options);

struct MoeOptions {
  RouterSpec router;  // Without its tensors.
  int width = 0;
  Gating gating;
  std::optional<MlpOptions> shared;
  bool hashed = false;       // Whether a table chooses the experts, in place of scores and their biases.
  bool biases = false;       // On the router and the experts.
  bool interleaved = false;  // In safetensors, gate and up alternate, and floats are stored transposed.
  std::optional<ExpertNorms> norms;
  Names router_name{"ffn_gate_inp", "mlp.gate mlp.router"};
  std::string parent = "mlp.";  // Of "experts" in safetensors.
};

MoeSpec Moe(SpecBuilder& model, const MoeOptions& options);

// The model's embedding becomes part of the result.
PerLayerEmbeddingSpec PerLayerEmbedding(SpecBuilder& model, int width);
// Its block takes the model's Ones as its norm.
PerLayerInputSpec PerLayerInput(SpecBuilder& model, int width);

struct CompressedAttentionOptions {
  static constexpr int kIndexedRatio = 4;  // Only layers with this ratio have the indexer.

  CompressedShape shape;
  int output_groups = 0;
  int output_rank = 0;
  RopeConfig rope;
};

CompressedAttentionSpec CompressedAttention(SpecBuilder& model, const CompressedAttentionOptions& options);

// For a model whose layers each have attention and then an MLP. It leaves the layers.
HyperConnectionSpec HyperConnections(SpecBuilder& model, const HyperConnectionShape& shape);

}  // namespace iskra
