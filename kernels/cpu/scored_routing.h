// kernels/scored_routing.h on the CPU.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/routing.h"
#include "kernels/scored_routing.h"

namespace iskra::cpu {

inline void ChooseByScores(const float* logits, std::span<const float> biases,
                           std::span<ExpertChoice> choices) {
  std::vector<float> scores(biases.size());
  for (size_t expert = 0; expert < scores.size(); ++expert)
    scores[expert] = ExpertScore(logits[expert]) + biases[expert];
  ChooseHighest(scores, choices);
}

inline void ChooseByTable(std::span<const float> table, int token, std::span<ExpertChoice> choices) {
  for (size_t i = 0; i < choices.size(); ++i)
    choices[i].expert = static_cast<int>(table[token * choices.size() + i]);
}

inline void WeighByScores(const float* logits, float scale, std::span<ExpertChoice> choices) {
  float total = 0;
  for (ExpertChoice& choice : choices) total += choice.weight = ExpertScore(logits[choice.expert]);
  for (ExpertChoice& choice : choices) choice.weight *= scale / (total + kScoreSumEpsilon);
}

}  // namespace iskra::cpu
