// One choice of a request, from its arrival to its end.
#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "engine/api/generation.h"
#include "engine/cache/cache.h"
#include "engine/draft/draft_policy.h"
#include "engine/draft/drafter.h"
#include "engine/scheduler/sampler_state.h"

namespace iskra {

using Clock = std::chrono::steady_clock;

// The lower, the sooner a sequence starts and the later it is paused.
struct Priority {
  int rank = 0;        // How many choices of its request run ahead of it.
  int64_t ticket = 0;  // Its request's place in the order of arrival.

  auto operator<=>(const Priority&) const = default;
};

// What the choices of one prompt have in common.
struct SharedPrompt {
  explicit SharedPrompt(const GenerationRequest& request);

  NamedPrompt named;
  int open_choices;
};

struct Sequence {
  // A prompt's later choices are given the first one's `prompt`.
  Sequence(std::shared_ptr<const GenerationRequest> shared_request, std::shared_ptr<Generation> channel,
           int choice_index, int context, int vocab, std::shared_ptr<SharedPrompt> first_prompt = nullptr);

  int prompt_length() const { return static_cast<int>(request->prompt.size()); }
  // Counts the token that the device may be sampling now.
  int length() const { return static_cast<int>(tokens.size()) + (sampling ? 1 : 0); }
  // The tokens that have to go through the model. The last that a choice generates never does.
  int inputs() const { return std::min(length(), max_length - 1); }
  // Positions whose step has been planned.
  int computed() const { return table.position; }
  int prompt_left() const { return prompt_length() - computed(); }
  bool generating() const { return prompt_left() <= 0; }
  bool StopsAt(int32_t token) const { return std::ranges::count(request->stop_tokens, token) > 0; }
  DraftContext draft_context() const;

  const std::shared_ptr<const GenerationRequest> request;
  const std::shared_ptr<Generation> generation;
  const std::shared_ptr<SharedPrompt> prompt;
  const int choice;
  const int max_length;
  SamplerState sampler;

  std::vector<int32_t> tokens;  // The prompt, then what has been generated.
  bool sampling = false;
  bool finished = false;

  Priority priority;                  // While it runs, or is its request's next.
  std::optional<int64_t> last_trial;  // The step in which it last looked for others to pause.

  // While running:
  CacheTable table;
  int slot = -1;
  int64_t last_step = -1;
  std::vector<int32_t> drafts;  // They follow `tokens`, until their step is delivered.

  DraftRecord draft_record;
  int drafted_tokens = 0;
  int accepted_tokens = 0;

  int reported = 0;                  // Positions before this one have gone to on_logits.
  std::optional<int> cached_tokens;  // At the first admission.
  Clock::time_point admitted;
  Clock::time_point first_token;
  Clock::time_point last_token;
};

// One for each choice.
std::vector<std::shared_ptr<Sequence>> NewSequences(const std::shared_ptr<const GenerationRequest>& request,
                                                    const std::shared_ptr<Generation>& generation,
                                                    int context, int vocab);

}  // namespace iskra
