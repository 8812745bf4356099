// Small models with random weights, made in memory, for checking devices against each other.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/checks/random_matrix.h"
#include "engine/model/model.h"
#include "loader/model/sublayers.h"

namespace iskra {

// Tensors are named as in GGUF, without their layer's prefix and without ".weight".
using TensorNames = std::vector<std::string_view>;

// What is added to a random model's matrices. Routers get none of it, experts only row scales, and the
// embedding no permutation.
struct RandomAdjustments {
  bool row_scales = false;
  bool permutations = false;
  bool factors = false;
  int hadamard_block = 0;
  bool shared = true;  // Whether a layer's matrices of one width have equal input transforms.
  TensorNames exempt;  // Left as they are stored.
};

// With experts, a token's choice of them follows from its id, by a margin that rounding cannot cross. Their
// weights follow from the whole row.
struct RandomModel {
  int layers = 2;
  int hidden = 256;
  int vocab = 333;

  // A letter for each layer, which repeat: Full attention, a Window, DeltaNet or Compressed attention.
  std::string mixers = "F";
  AttentionOptions attention{
      .shape = {.heads = 4, .kv_heads = 2, .head_dim = 64}};  // Without RoPE's frequencies.
  int window = 0;
  int window_head_dim = 0;   // If set, the windows' heads have this size, and a V matrix.
  int rotary_dims = 0;       // Of each head; 0 for all.
  int shared_kv_layers = 0;  // The last ones read the KV cache of the latest earlier layer of their kind.
  DeltaShape delta;
  CompressedAttentionOptions compressed;  // Its heads are `attention`'s, and its window is `window`.
  std::vector<int> ratios;

  MlpOptions mlp{512};
  std::optional<MoeOptions> moe;  // In place of the MLP.
  int hashed_layers = 0;
  bool expert_norms = false;

  std::optional<HyperConnectionShape> hyper_connections;
  bool sandwich = false;  // Also a scale for each layer and for the embedding, and a soft cap.
  int per_layer_width = 0;

  std::vector<const Format*> formats{FindFormat("F16")};  // The matrices take them in turn.
  bool outliers = false;  // A few gated activations and residual entries reach about 1e6.
  float sharpness =
      2;  // Of attention without head norms. At 2, a wrong key or value shows well in the logits.
  RandomAdjustments adjustments;
  TensorNames zeroed;  // Matrices of zeros, which take the kernels before them out of the result.

  SpecBuilder Builder() const;  // With the blocks, and without the ends.
  ModelSpec Spec() const;
  // Remembers what it has drawn, which takes a while. For one thread at a time.
  TensorFinder Tensors() const;
  absl::StatusOr<std::shared_ptr<const Model>> Load(std::shared_ptr<Device> device,
                                                    const TensorFinder& tensors = {}) const;
};

// Small models of the other families. Three of the hybrid's four layers are recurrent, and the windowed one
// alternates windows with full attention.
RandomModel RandomHybrid();
RandomModel RandomWindowed(int window);
RandomModel RandomCompressed();  // DeepSeek V4, with a layer of each kind.
RandomModel RandomSandwich();    // Gemma 4, with shared KV caches and per-layer inputs.

RandomModel WithExperts(RandomModel model, const RouterSpec& router, int width, int shared_width = 0);
RandomModel WithHeads(RandomModel model, int heads, int kv_heads, int head_dim, int rotary_dims = 0);
RandomModel InFormats(RandomModel model, std::initializer_list<std::string_view> names);

MatrixSource RandomVector(int size, float mean, float deviation, uint64_t seed);
std::vector<int32_t> RandomTokens(int count, int vocab, uint64_t seed);

}  // namespace iskra
