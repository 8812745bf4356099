// The token embedding:   residual = scale * table[token]
#pragma once

#include "engine/layers/ids.h"

namespace iskra {

struct EmbeddingSpec {
  LinearId table = LinearId::kNone;
  float scale = 1;
};

}  // namespace iskra
