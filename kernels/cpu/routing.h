// The CPU twin of the MoE's top-k softmax routing.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace iskra::cpu {

struct ExpertChoice {
  int expert = 0;
  float weight = 0;
};

// Best first, and ties to the lower number. Whatever the logits, the experts are valid and distinct.
inline void ChooseHighest(std::span<const float> logits, std::span<ExpertChoice> choices) {
  for (size_t rank = 0; rank < choices.size(); ++rank) {
    const auto taken = choices.first(rank);
    int best = -1;
    for (int expert = 0; expert < std::ssize(logits); ++expert) {
      if (best >= 0 && !(logits[expert] > logits[best])) continue;
      if (std::ranges::find(taken, expert, &ExpertChoice::expert) == taken.end()) best = expert;
    }
    choices[rank].expert = best;
  }
}

// Weighs the highest logits' experts by their softmax: over the chosen if `renormalize`, else over all.
inline void Route(std::span<const float> logits, bool renormalize, std::span<ExpertChoice> choices) {
  ChooseHighest(logits, choices);
  const float highest = logits[choices.front().expert];
  float total = 0;
  for (ExpertChoice& choice : choices) total += choice.weight = std::exp(logits[choice.expert] - highest);
  if (!renormalize) {
    total = 0;
    for (const float logit : logits) total += std::exp(logit - highest);
  }
  for (ExpertChoice& choice : choices) choice.weight /= total;
}

}  // namespace iskra::cpu
