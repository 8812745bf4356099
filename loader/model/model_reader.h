// What a family builds its spec with: the files' settings, and readers for those that families have in
// common. As in Fields, the first failure sticks and harmless values come back.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "loader/model/model_files.h"
#include "loader/model/sublayers.h"
#include "loader/model/tensor_matcher.h"

namespace iskra {

inline constexpr double kLastPooling = 3;  // As GGUF's pooling_type.

enum class LayerType : uint8_t { kFull, kSliding, kLinear };

// What transformers assumes where config.json is silent.
struct AttentionDefaults {
  int head_dim = 0;  // 0 for hidden / heads.
  double rope_base = 10000;
  double rotary_fraction = 1;  // Of each head. If 1, no other is accepted.
};

class ModelReader : public SpecBuilder {
 public:
  static constexpr int kMaxLayers = 1024;
  static constexpr int kMaxHeadDim = 4096;
  static constexpr int kMaxContext = 1 << 30;

  // Reads the sizes that every model has. The files must outlive it.
  explicit ModelReader(ModelFiles& opened);

  // The whole model, with every setting that might change its results either read or refused.
  absl::Status Build();
  bool headless() const { return headless_; }  // The embedding stands in for a head that was left out.

  // Calls `add` in each layer.
  void ForEachLayer(const std::function<void(int layer)>& add);

  AttentionShape ReadHeads(int default_head_dim);
  // Its heads and its RoPE.
  AttentionOptions ReadAttention(const AttentionDefaults& defaults = {});

  // In config.json it is under `prefix`, by default wherever a model with one RoPE has it.
  RopeSpec ReadRope(double default_base, std::string prefix = "");
  int ReadRotaryDims(int head_dim, double usual_fraction);
  // A GGUF file's divisors of the frequencies apply if `divided`. YaRN may lengthen the model's context.
  RopeConfig MakeRope(RopeSpec rope, int rotary_dims, bool divided = true);

  // 0 for none. The fallback is for config.json.
  int ReadWindow(int fallback);
  // From config.json's layer_types, or else `usual`. Only if `linear` may they include kLinear.
  std::vector<LayerType> ReadLayerTypes(const std::function<LayerType(int layer)>& usual,
                                        bool linear = false);
  // Each layer's window, or 0.
  std::vector<int> ReadWindows(int window, const std::function<bool(int layer)>& usually_slides);

  MlpOptions ReadMlp();
  MoeOptions ReadMoe();

  ModelFiles& files;
  Fields& fields = files.fields;
  TensorMatcher matcher;

 private:
  void ReadGgufSizes();
  RopeSpec ReadGgufRope();
  void RefuseOtherGgufSettings();
  void RefuseOtherJsonSettings();

  bool headless_ = false;
};

}  // namespace iskra
