// Puts a ModelSpec together. It knows how the two containers name things, and nothing of their settings.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/model/spec.h"
#include "loader/model/tensor_views.h"

namespace iskra {

enum class Container : uint8_t { kGguf, kSafetensors };

std::string LayerPrefix(int layer, Container container);

// Of a tensor or a setting. A tensor's second name may follow a space.
struct Names {
  std::string gguf;
  std::string safetensors;
};

inline const Names kAttentionNorm{"attn_norm", "input_layernorm"};
inline const Names kMlpNorm{"ffn_norm post_attention_norm", "post_attention_layernorm"};

class SpecBuilder {
 public:
  using Shape = std::vector<int64_t>;

  // `has` tells whether the files hold a tensor.
  SpecBuilder(Container container, std::function<bool(std::string_view)> has)
      : container_(container), has_(std::move(has)) {}

  bool gguf() const { return container_ == Container::kGguf; }
  const std::string& Pick(const Names& names) const { return gguf() ? names.gguf : names.safetensors; }
  int64_t hidden() const { return spec.hidden; }

  // Later tensors and blocks belong to this layer, until LeaveLayer.
  void EnterLayer(int layer) { EnterLayer(layer, LayerPrefix(layer, container_)); }
  void EnterLayer(int layer, std::string prefix) { layer_ = layer, prefix_ = std::move(prefix); }
  void LeaveLayer() { prefix_.clear(); }
  int layer() const { return layer_; }

  // These only describe a tensor. `suffix` is added to each of its names.
  TensorSpec Tensor(const Names& names, Shape shape, std::string_view suffix = "") const;
  TensorSpec Weight(const Names& names, Shape shape) const {
    return Tensor(names, std::move(shape), ".weight");
  }
  TensorSpec Bias(const Names& names, Shape shape) const { return Tensor(names, std::move(shape), ".bias"); }
  bool Has(const TensorSpec& tensor) const { return has_(tensor.name); }

  // These add to the model.
  LinearId Linear(LinearSpec linear);
  LinearId Linear(TensorSpec matrix) { return Linear({.parts = {std::move(matrix)}}); }
  LinearId Table(TensorSpec matrix) { return Linear({.parts = {std::move(matrix)}, .use = 0}); }
  VectorId Vector(TensorSpec tensor);
  // An RMSNorm's weights, which some families store less 1.
  VectorId Norm(const Names& names, int64_t size);
  VectorId Norm(const Names& names) { return Norm(names, hidden()); }
  VectorId Ones();  // The weights of a norm of the residual that has none.
  RopeId Rope(const RopeConfig& rope);
  BlockSpec& AddBlock(VectorId norm, SublayerSpec sublayer);
  BlockSpec& AddBlock(const Names& norm, SublayerSpec sublayer) {
    return AddBlock(Norm(norm), std::move(sublayer));
  }

  // The usual ends of a decoder.
  TensorSpec EmbeddingTensor() const;
  TensorSpec HeadTensor() const;
  void AddEmbedding() { spec.input = EmbeddingSpec{Table(EmbeddingTensor())}; }
  void AddHead(bool tied);

  ModelSpec spec;

 private:
  Container container_;
  std::function<bool(std::string_view)> has_;
  int layer_ = 0;
  std::string prefix_;
  VectorId ones_ = VectorId::kNone;
};

// `part`, for files that hold it as these rows of `whole`.
TensorSpec RowsOf(TensorSpec whole, std::vector<RowRange> ranges, TensorSpec part);

// `tensor`, with `change` applied to each of its stored values.
TensorSpec Changed(TensorSpec tensor, std::function<float(float)> change);

}  // namespace iskra
