// Gemma's per-layer embeddings (PLE). Beside its embedding e, a token has a short input for each layer,
//
//   p = (sqrt(width) * table[token] + RMSNorm(projection(e) / sqrt(hidden))) / sqrt(2)
//
// which a sublayer of its own brings in:   out = output(GELU(gate(residual)) * p)
//
// Both take the residual as it is, which FP16 may not hold. So they take its RMSNorm with weights of 1, and
// multiply their products by its RMS.
#pragma once

#include "absl/strings/str_cat.h"
#include "engine/layers/input/spec.h"

namespace iskra {

struct PerLayerEmbeddingSpec {
  EmbeddingSpec tokens;
  int width = 0;
  LinearId table;  // This and the next give the inputs of all layers, side by side.
  LinearId projection;
  VectorId norm;
  VectorId ones;
};

// Its block's norm has weights of 1.
struct PerLayerInputSpec {
  int layer = 0;
  int width = 0;
  LinearId gate;
  LinearId output;

  SublayerTraits Traits() const { return {.summary = {{"per-layer input", absl::StrCat(width)}}}; }
};

}  // namespace iskra
