// How the specs of a model's layers name what the model holds.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace iskra {

// Positions in a ModelSpec's lists.
enum class LinearId : int32_t { kNone = -1 };
enum class VectorId : int32_t { kNone = -1 };
enum class RopeId : int32_t {};

// A drafter's handle for a linear or a vector of its target, and the other way round.
template <typename Id>
constexpr Id Borrowed(Id id) {
  return Id{-2 - std::to_underlying(id)};
}

// What a sublayer tells of itself, whatever the device.
struct SublayerTraits {
  int window = 0;            // The positions that it needs on the window pages.
  int64_t token_values = 0;  // The cached keys and values that it reads of each visible token.
  int64_t state_values = 0;  // The FP32 values of a sequence's recurrent state.
  std::vector<std::pair<std::string, std::string>> summary;  // Labelled lines for people.
};

}  // namespace iskra
