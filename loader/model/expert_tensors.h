// The ways in which files hold a layer's experts.
#pragma once

#include <cstdint>

#include "loader/model/spec.h"

namespace iskra {

enum class ExpertPart : uint8_t { kGate, kUp, kDown };

struct ExpertStorage {
  ExpertPart part;
  bool gguf = false;
  bool interleaved = false;  // Gate and up alternate, and floats are stored transposed.
};

// One part's matrices, or biases, of all experts. They may also be stored one by one, or gates with ups.
TensorSpec ExpertTensor(TensorSpec tensor, ExpertStorage storage);

// For each token, the numbers of its experts.
TensorSpec ExpertTable(TensorSpec tensor, int experts);

// `tensor`, with each expert's matrix multiplied by its number in `scales`.
TensorSpec ScaledExperts(TensorSpec tensor, TensorSpec scales);

}  // namespace iskra
