// The layers of Qwen3.5 and of the families that share its mathematics.
#pragma once

#include <optional>
#include <vector>

#include "loader/model/model_reader.h"

namespace iskra {

struct QwenHybrid {
  QwenHybrid(ModelReader& model, bool has_experts);

  // Adds the feed-forward block, which follows either mixer.
  void AddFeedForward(ModelReader& model) const;
  void AddAttentionLayer(ModelReader& model) const;

  AttentionOptions attention;
  DeltaShape delta;
  MlpOptions mlp;
  std::optional<MoeOptions> moe;
  std::vector<LayerType> types;
};

}  // namespace iskra
