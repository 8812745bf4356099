// The mathematics of sampling, which the CPU and CUDA samplers share.
//
// A row's logits are edited and masked; top-k, top-p and min-p each keep the tokens within some distance of
// the best; and the token is the argmax of logit / temperature plus Gumbel noise. Distances and probability
// masses are integers, so that no sum depends on its order. Tokens that tie at a cutoff all stay.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/layout/host_device.h"

namespace iskra {

inline constexpr int kTopLogprobSlots = 20;
inline constexpr int32_t kNonFiniteLogits = -1;
inline constexpr int32_t kNoTokenAllowed = -2;
inline constexpr uint32_t kAnyDistance = 0xFFFFFFFF;

struct LogitEdit {
  int32_t token = 0;
  int32_t count = 0;  // Occurrences that the penalties see.
  float bias = 0;
  float original = 0;  // The sampler's scratch.
};

struct SampleRow {
  int32_t logits_row = 0;
  int32_t slot = 0;  // Where the device keeps the token for the next step.
  uint64_t noise_key = 0;
  float temperature = 0;
  int32_t top_k = 0;  // 0 is off.
  float top_p = 1;
  uint32_t min_p_distance = kAnyDistance;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int32_t first_edit = 0;
  int32_t edits = 0;          // Of distinct tokens.
  int32_t mask = -1;          // The first word of the row's mask, if it has one.
  int32_t top_logprobs = -1;  // Negative for no logprobs at all.
};

struct SampleResult {
  int32_t token = 0;  // Or kNonFiniteLogits, or kNoTokenAllowed.
  float logprob = 0;
  int32_t top_tokens[kTopLogprobSlots] = {};
  float top_logprobs[kTopLogprobSlots] = {};
};

// A token with its score. The better has the higher score, and then the lower id.
struct Scored {
  float score;
  int32_t token;

  static ISKRA_HD Scored None() { return {-INFINITY, INT32_MAX}; }
  ISKRA_HD bool Beats(Scored other) const {
    return score > other.score || (score == other.score && token < other.token);
  }
};

ISKRA_HD bool IsBroken(float logit) { return !(logit < INFINITY); }
ISKRA_HD bool MaskAllows(const uint32_t* mask, int token) {
  return (mask[token / 32] >> (token % 32) & 1) != 0;
}

ISKRA_HD float Edited(float logit, const LogitEdit& edit, const SampleRow& row) {
  logit += edit.bias;
  if (edit.count > 0) {
    logit = logit > 0 ? logit / row.repeat_penalty : logit * row.repeat_penalty;
    logit -= static_cast<float>(edit.count) * row.frequency_penalty + row.presence_penalty;
  }
  return logit > 1e30F ? 1e30F : logit;
}

// How far a logit lies below the best, in units of 2^-22.
ISKRA_HD uint32_t Distance(float best, float logit) {
  const float distance = (best - logit) * 0x1p22F;
  return distance < 0x1p32F ? static_cast<uint32_t>(distance) : kAnyDistance;
}

// A token's probability, in units of 2^-40 of the best one's.
ISKRA_HD uint64_t Mass(float best, float logit) {
  return static_cast<uint64_t>(expf(logit - best) * 0x1p40F);
}
ISKRA_HD float LogTotal(float best, uint64_t mass) {
  return best + logf(static_cast<float>(mass) * 0x1p-40F);
}

// The least mass that top-p keeps.
ISKRA_HD uint64_t TopPMass(uint64_t total, float top_p) {
  const auto mass = static_cast<uint64_t>(static_cast<double>(total) * top_p);
  return mass > 0 ? mass : 1;
}

// SplitMix64's step: a well-mixed function of a key and one more number.
ISKRA_HD uint64_t MixKey(uint64_t key, uint64_t value) {
  uint64_t bits = key + (value + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

ISKRA_HD Scored WithNoise(float best, float logit, int token, const SampleRow& row) {
  // Small uniforms make the winning noise, so that is where the float's precision goes.
  const float uniform =
      fminf((static_cast<float>(MixKey(row.noise_key, token) >> 24) + 0.5F) * 0x1p-40F, 0x1.fffffep-1F);
  return {(logit - best) / row.temperature - logf(-log1pf(-uniform)), token};
}

}  // namespace iskra
