// The parts of drafters' specs, for their readers and for tests.
#pragma once

#include "absl/status/status.h"
#include "loader/model/model_reader.h"

namespace iskra {

// Gives the drafter its target's vocabulary. Fails unless their hidden sizes are equal.
absl::Status FitToTarget(ModelReader& drafter, const ModelSpec& target);

// Each is the drafter's own if its files hold `tensor`, and otherwise borrowed.
EmbeddingSpec DrafterEmbedding(SpecBuilder& drafter, const TensorSpec& tensor, const ModelSpec& target);
LinearId DrafterHead(SpecBuilder& drafter, const TensorSpec& tensor, const ModelSpec& target);

// For a drafter whose layers each have attention and then an MLP. It leaves the layers.
ConvolvedResidualSpec ConvolvedResidual(SpecBuilder& drafter, int taps, int group);

}  // namespace iskra
