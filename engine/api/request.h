// What a caller asks of an engine, and what it gets back.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace iskra {

inline constexpr int kMaxTopLogprobs = 20;

// Applied in this order: bias, penalties, top-k, top-p, min-p, temperature.
struct SamplingParams {
  float temperature = 0;  // 0 is greedy.
  int top_k = 0;          // 0 is off.
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int repeat_last_n = 64;  // The penalties count this many of the latest tokens, prompt included; -1 is all.
  uint64_t seed = 0;
  std::vector<std::pair<int32_t, float>> logit_bias;  // -infinity bans a token.
  bool logprobs = false;  // Of the model's own distribution, before all the above.
  int top_logprobs = 0;   // At most kMaxTopLogprobs.
};

// Restricts which token may come next. Called while the device works, on one thread at a time.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;
  // Sets bit (t % 32) of mask[t / 32] for each token t that may follow the accepted ones and `drafts`, and
  // clears the others, or returns false to allow every token. The drafts are forgotten again. They may be any
  // tokens; after one that is not allowed, the answer means nothing.
  virtual bool FillMask(std::span<const int32_t> drafts, std::span<uint32_t> mask) = 0;
  virtual void Accept(int32_t token) = 0;
};

inline int64_t NewRequestId() {
  static std::atomic<int64_t> count = 0;
  return count++;
}

struct GenerationRequest {
  std::vector<int32_t> prompt;
  SamplingParams sampling;
  int choices = 1;
  int max_tokens = std::numeric_limits<int>::max();  // Per choice. A full context also ends a choice.
  std::vector<int32_t> stop_tokens;                  // Reported as a token, and then the choice ends.
  bool cache_prompt = true;  // Otherwise it takes nothing from the cache, and leaves nothing there.
  std::string cache_scope;   // Any bytes. Only requests with the same ones share cached prefixes.
  std::function<std::unique_ptr<TokenConstraint>()> make_constraint;  // Optional; called once per choice.

  // Optional, and slow. Gets the logits that follow each generated position, and the last prompt position, on
  // the engine's thread. With `score_prompt` it gets those of every prompt position.
  std::function<void(int position, std::span<const float> logits)> on_logits;
  bool score_prompt = false;

  // Optional. Gets the last prompt position's hidden state after the last norm, on the engine's thread.
  std::function<void(std::span<const float> hidden)> on_hidden;

  // Those with one id, such as copies with different prompts, together get one request's share of the engine.
  int64_t id = NewRequestId();
};

struct TokenLogprob {
  int32_t token = 0;
  float logprob = 0;
};

struct TokenEvent {
  int choice = 0;
  int32_t token = 0;
  float logprob = 0;              // With SamplingParams::logprobs.
  std::vector<TokenLogprob> top;  // Likeliest first.
  int cached_tokens = 0;          // As in the FinishEvent.
};

enum class FinishReason : uint8_t { kStopToken, kLength, kCancelled, kError };

struct FinishEvent {
  int choice = 0;
  FinishReason reason = FinishReason::kLength;
  absl::Status error;     // With kError.
  int cached_tokens = 0;  // Prompt tokens that came from the cache.
  double prompt_seconds = 0;
  double generation_seconds = 0;  // From the first token to the last.
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // Of those.
};

}  // namespace iskra
