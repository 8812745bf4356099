#include "engine/scheduler/sequence.h"

#include <algorithm>
#include <utility>

namespace iskra {
namespace {

// The choices of an uncached prompt still share it, until the last of them ends.
CacheScope ScopeOf(const GenerationRequest& request) {
  if (request.cache_prompt) return CacheScope::Shared(request.cache_scope);
  return CacheScope::Private(request.choices > 1 ? static_cast<int>(request.prompt.size()) : 0);
}

}  // namespace

// The last token of the prompt is always computed, for its logits. Generated tokens are never looked up:
// after a pause they go through the same kernels as before.
SharedPrompt::SharedPrompt(const GenerationRequest& request)
    : named(ScopeOf(request), request.prompt,
            request.score_prompt ? 0 : static_cast<int>(request.prompt.size()) - 1),
      open_choices(request.choices) {}

Sequence::Sequence(std::shared_ptr<const GenerationRequest> shared_request,
                   std::shared_ptr<Generation> channel, int choice_index, int context, int vocab,
                   std::shared_ptr<SharedPrompt> first_prompt)
    : request(std::move(shared_request)),
      generation(std::move(channel)),
      prompt(first_prompt ? std::move(first_prompt) : std::make_shared<SharedPrompt>(*request)),
      choice(choice_index),
      max_length(prompt_length() + std::min(request->max_tokens, context - prompt_length())),
      sampler(*request, choice, vocab),
      tokens(request->prompt) {}

DraftContext Sequence::draft_context() const {
  DraftContext context{slot, tokens, prompt_length()};
  if (request->cache_prompt) context.cache_scope = request->cache_scope;
  return context;
}

std::vector<std::shared_ptr<Sequence>> NewSequences(const std::shared_ptr<const GenerationRequest>& request,
                                                    const std::shared_ptr<Generation>& generation,
                                                    int context, int vocab) {
  const auto prompt = std::make_shared<SharedPrompt>(*request);
  std::vector<std::shared_ptr<Sequence>> sequences;
  sequences.reserve(request->choices);
  for (int choice = 0; choice < request->choices; ++choice)
    sequences.push_back(std::make_shared<Sequence>(request, generation, choice, context, vocab, prompt));
  return sequences;
}

}  // namespace iskra
