// From a model's RoPE settings to its frequencies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace iskra {

enum class RopePairs : uint8_t {
  kHalves,    // Dimension i is rotated with i + the number of frequencies.
  kAdjacent,  // Dimension 2i is rotated with 2i + 1.
};

struct RopeConfig {
  RopePairs pairs = RopePairs::kHalves;
  // Radians per position for each pair, after all scaling. Only a head's first pairs may be rotated.
  std::vector<float> frequencies;
  float magnitude = 1;    // Multiplies cosine and sine (YaRN's attention factor).
  float temperature = 0;  // These two are kernels/rope_pair.h's.
  int temperature_period = 1;
  std::string summary;  // For people: "base 1000000, YaRN x4 from 32768".

  bool operator==(const RopeConfig&) const = default;
};

enum class RopeScaling : uint8_t { kNone, kLinear, kLlama3, kYarn };

// Numbers are positive. Their meanings are those of transformers' rope_parameters.
struct RopeSpec {
  RopePairs pairs = RopePairs::kHalves;
  double base = 10000;
  RopeScaling scaling = RopeScaling::kNone;
  double factor = 1;
  int original_context = 0;

  double low_frequency_factor = 1;  // Llama 3.
  double high_frequency_factor = 4;

  double beta_fast = 32;  // YaRN.
  double beta_slow = 1;
  bool truncate = true;
  std::optional<double> attention_factor;  // Replaces YarnMagnitude(factor).

  double extra_magnitude = 1;   // With any scaling.
  std::vector<float> divisors;  // One for each pair, or none. GGUF stores Llama 3 scaling this way.
};

double YarnMagnitude(double factor, double weight = 1);

// Rounds to float32 at the same steps as transformers: an error of one unit in a frequency's last place turns
// a pair by up to 0.01 radians at position 131072.
absl::StatusOr<RopeConfig> ComputeRope(const RopeSpec& spec, int head_dim);

}  // namespace iskra
