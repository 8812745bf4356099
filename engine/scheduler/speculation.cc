#include "engine/scheduler/speculation.h"

#include <algorithm>

#include "base/status_macros.h"

namespace iskra {

Speculation::Wishes Speculation::Choose(const std::vector<std::shared_ptr<Sequence>>& running) {
  StepLoad load;
  std::vector<DraftCandidate> candidates;
  Wishes wishes;
  for (const std::shared_ptr<Sequence>& sequence : running) {
    if (!sequence->generating() || sequence->computed() >= sequence->inputs()) continue;
    ++load.sequences;
    load.depth += sequence->computed();
    if (!sequence->sampler.may_draft()) continue;
    const int most = std::min(most_tokens_, sequence->max_length - sequence->length() - 1);
    const bool replaying = sequence->computed() < sequence->length() - 1;
    if (most <= 0 || replaying || !drafter_->Promising(sequence->draft_context())) continue;
    candidates.push_back({&sequence->draft_record, most, adaptive_ ? 0 : most});
    wishes.emplace_back(sequence, 0);
  }
  if (adaptive_) policy_.Choose(candidates, load, [&](int tokens) { return drafter_->Passes(tokens); });
  for (size_t i = 0; i < wishes.size(); ++i) wishes[i].second = candidates[i].length;
  std::erase_if(wishes, [](const auto& wish) { return wish.second == 0; });
  return wishes;
}

absl::StatusOr<int> Speculation::Draft(const Wishes& wishes) {
  std::vector<DraftJob> jobs;
  int longest = 1;
  for (const auto& [sequence, wanted] : wishes) {
    if (sequence->finished || !sequence->sampler.may_draft()) continue;
    const auto add_row = [&own = *sequence](std::span<const int32_t> drafts, int row, SampleBatch& batch) {
      own.sampler.AddDraftRow(own.tokens, drafts, row, own.slot, batch);
    };
    jobs.push_back({sequence->draft_context(), wanted, sequence->table.pages, add_row});
    longest = std::max(longest, wanted);
  }
  RETURN_IF_ERROR(drafter_->Propose(jobs));
  for (const DraftJob& job : jobs) {
    const auto wish =
        std::ranges::find(wishes, job.context.slot, [](const auto& one) { return one.first->slot; });
    for (const int32_t token : job.drafts) {
      if (token < 0 || token >= vocab_ || std::ssize(wish->first->drafts) == job.wanted) break;
      wish->first->drafts.push_back(token);
    }
  }
  return drafter_->Passes(longest);
}

void Speculation::NoteVerdict(Sequence& sequence, int accepted) {
  policy_.NoteVerdict(sequence.draft_record, static_cast<int>(sequence.drafts.size()), accepted);
}

}  // namespace iskra
