// A model as a list of blocks, the same whichever file format described it. engine/layers has the mathematics
// of each kind of part.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/layers/attention/spec.h"
#include "engine/layers/compressed_attention/spec.h"
#include "engine/layers/deltanet/spec.h"
#include "engine/layers/draft/spec.h"
#include "engine/layers/head/spec.h"
#include "engine/layers/hyper_connections/spec.h"
#include "engine/layers/moe/spec.h"
#include "engine/layers/per_layer_input/spec.h"
#include "engine/layers/residual/spec.h"
#include "loader/model/rope.h"

namespace iskra {

struct StoredTensor;
class TensorMatcher;

struct TensorSpec {
  std::string name;            // No other tensor of the model has it.
  std::vector<int64_t> shape;  // Slowest dimension first.
  std::string other_name;      // From some writers; or empty.
  // Optional, for a tensor that files do not simply hold under one of its names.
  std::function<absl::StatusOr<StoredTensor>(TensorMatcher& matcher, const TensorSpec& tensor)> take;
};

// Matrices that take the same input.
struct LinearSpec {
  std::vector<TensorSpec> parts;
  std::vector<std::optional<TensorSpec>> biases;  // One for each part, or none at all.
  bool gated = false;  // The output is the Gating of parts 0 and 1; otherwise the parts' outputs in a row.
  int experts = 1;     // The rows of each part are this many matrices of one size, one after the other.
  double use = 1;      // The fraction of its bytes that one token reads.
};

using InputSpec = std::variant<EmbeddingSpec, PerLayerEmbeddingSpec, BlockInputSpec, MtpInputSpec>;
using SublayerSpec =
    std::variant<AttentionSpec, CompressedAttentionSpec, DeltaNetSpec, MlpSpec, MoeSpec, PerLayerInputSpec>;
using ResidualSpec = std::variant<PlainResidualSpec, HyperConnectionSpec, ConvolvedResidualSpec>;

// One sublayer with its norms. A transformer's layer is two or three of these.
struct BlockSpec {
  int layer = 0;
  VectorId norm = VectorId::kNone;
  SublayerSpec sublayer;
  std::optional<PostNormSpec> post;  // Only with the plain residual.

  SublayerTraits Traits() const {
    return std::visit([](const auto& spec) { return spec.Traits(); }, sublayer);
  }
};

struct ModelSpec {
  std::string family;  // The architecture, as GGUF names it.
  int layers = 0;
  int hidden = 0;
  int vocab = 0;    // Rows of the embedding, which may exceed the tokenizer's size.
  int context = 0;  // The longest context that the model declares.
  float norm_epsilon = 0;

  InputSpec input;
  std::vector<BlockSpec> blocks;
  ResidualSpec residual;
  HeadSpec head;
  std::optional<DraftSpec> draft;

  // What the parts' ids stand for.
  std::vector<LinearSpec> linears;
  std::vector<TensorSpec> vectors;
  std::vector<RopeConfig> ropes;

  const RopeConfig& rope(RopeId id) const { return ropes[std::to_underlying(id)]; }

  const EmbeddingSpec& embedding() const {
    return *std::visit(
        []<typename Spec>(const Spec& spec) {
          if constexpr (std::is_same_v<Spec, EmbeddingSpec>) {
            return &spec;
          } else {
            return &spec.tokens;
          }
        },
        input);
  }

  bool tied() const { return head.linear == embedding().table; }

  // The head's, after the last block.
  VectorId NormBefore(int block) const { return block < std::ssize(blocks) ? blocks[block].norm : head.norm; }
  bool EndsLayer(int block) const {
    return block + 1 == std::ssize(blocks) || blocks[block + 1].layer != blocks[block].layer;
  }

  // The widest sliding window, or 0.
  int window() const {
    int widest = 0;
    for (const BlockSpec& block : blocks) widest = std::max(widest, block.Traits().window);
    return widest;
  }

  std::vector<const TensorSpec*> Tensors() const {
    std::vector<const TensorSpec*> tensors;
    for (const LinearSpec& linear : linears) {
      for (const TensorSpec& part : linear.parts) tensors.push_back(&part);
      for (const std::optional<TensorSpec>& bias : linear.biases) {
        if (bias) tensors.push_back(&*bias);
      }
    }
    for (const TensorSpec& vector : vectors) tensors.push_back(&vector);
    return tensors;
  }
};

}  // namespace iskra
