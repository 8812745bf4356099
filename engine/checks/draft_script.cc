#include "engine/checks/draft_script.h"

#include <algorithm>
#include <array>

#include "base/status_macros.h"
#include "engine/cache/cache.h"
#include "engine/model/cache_sizes.h"

namespace iskra {
namespace {

constexpr std::array kScriptPrompts{253, 126, 2};
constexpr int kScriptDrafts = 4;

class DraftScript {
 public:
  DraftScript(const std::shared_ptr<const Model>& target, const std::shared_ptr<const LearnedSource>& source,
              std::span<const int32_t> tokens, float temperature)
      : target_(target), source_(source), tokens_(tokens), temperature_(temperature) {}

  absl::StatusOr<std::vector<ScriptedDraft>> Run() {
    ASSIGN_OR_RETURN(executor_, target_->NewExecutor(sizes_));
    ASSIGN_OR_RETURN(drafter_,
                     source_->StartObserved(target_, *executor_, options_, [&](auto picks, auto& executor) {
                       return Observe(picks, executor);
                     }));
    for (int slot = 0; slot < std::ssize(tables_); ++slot) RETURN_IF_ERROR(ReadPrompt(slot));
    for (int round = 0; round < kScriptDrafts; ++round) {
      if (round > 0) RETURN_IF_ERROR(Verify(round));
      RETURN_IF_ERROR(Draft(std::min(kScriptDrafts - round, drafter_->Longest())));
    }
    return std::move(drafts_);
  }

 private:
  void AddRows(int slot, int rows, int tentative, Batch& batch) {
    CacheTable& table = tables_[slot];
    const int first_row = static_cast<int>(batch.tokens.size());
    std::ranges::copy(tokens_.subspan(table.position, rows), std::back_inserter(batch.tokens));
    SequenceRows& sequence = batch.sequences.emplace_back(cache_.Advance(table, rows, tentative));
    sequence.first_row = first_row;
    sequence.slot = slot;
  }

  absl::Status RunStep(const Batch& batch) {
    RETURN_IF_ERROR(executor_->Forward(batch));
    RETURN_IF_ERROR(drafter_->Follow(batch));
    RETURN_IF_ERROR(executor_->Sample({}));
    cache_.BeginStep();
    return executor_->Collect().status();
  }

  absl::Status ReadPrompt(int slot) {
    CacheTable& table = tables_[slot];
    const int length = kScriptPrompts[slot];
    if (!cache_.Admit(table, tokens_.first(length), length - 1, length, 0))
      return absl::InternalError("the script's cache is too small");
    while (table.position < length) {
      Batch batch;
      AddRows(slot, cache_.Reserve(table, std::min(options_.chunk_tokens, length - table.position)), 0,
              batch);
      cache_.Commit(table, tokens_);
      RETURN_IF_ERROR(RunStep(batch));
    }
    return absl::OkStatus();
  }

  absl::Status Verify(int round) {
    const auto wrong = [&](int slot) { return (round + 2 * slot) % (kScriptDrafts + 1); };
    Batch batch{Phase::kGenerated};
    for (int slot = 0; slot < std::ssize(tables_); ++slot) {
      AddRows(slot, cache_.Reserve(tables_[slot], kScriptDrafts + 1), kScriptDrafts, batch);
      std::fill(batch.tokens.end() - wrong(slot), batch.tokens.end(), 0);
    }
    RETURN_IF_ERROR(RunStep(batch));
    for (int slot = 0; slot < std::ssize(tables_); ++slot) Cache::RollBack(tables_[slot], wrong(slot));
    return absl::OkStatus();
  }

  absl::Status Draft(int steps) {
    std::vector<DraftJob> jobs;
    for (int slot = 0; slot < std::ssize(tables_); ++slot) {
      const auto add_row = [this, slot](std::span<const int32_t> drafts, int logits_row, SampleBatch& batch) {
        batch.rows.push_back({.logits_row = logits_row,
                              .slot = slot,
                              .noise_key = MixKey(tables_[slot].position, drafts.size()),
                              .temperature = temperature_});
      };
      jobs.push_back(
          {{slot, tokens_.first(tables_[slot].position + 1)}, steps, tables_[slot].pages, add_row});
    }
    steps_ = steps;
    observed_ = 0;
    return drafter_->Propose(jobs);
  }

  absl::Status Observe(std::span<const PickedToken> picks, ModelExecutor& executor) {
    const int sequences = static_cast<int>(picks.size()) / steps_;
    const bool blocks = source_->draft().block > 0;
    for (int i = 0; i < sequences; ++i, ++observed_) {
      for (int step = 0; step < steps_; ++step) {
        const int output = step * sequences + i;
        drafts_.push_back({tables_[observed_].position, step, picks[output]});
        if (!blocks && step + 1 < steps_) continue;
        ASSIGN_OR_RETURN(drafts_.back().logits, executor.ReadLogits(blocks ? output : i));
      }
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Model>& target_;
  const std::shared_ptr<const LearnedSource>& source_;
  const std::span<const int32_t> tokens_;
  const float temperature_;
  const EngineOptions options_{.context = 1024,
                               .cache_tokens = 1024,
                               .chunk_tokens = 100,
                               .draft = {.source = source_, .most_tokens = kScriptDrafts}};
  const ExecutorOptions sizes_ = ExecutorOptionsFor(target_->device(), target_->spec(), options_);
  Cache cache_{sizes_};
  std::array<CacheTable, kScriptPrompts.size()> tables_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Drafter> drafter_;
  int steps_ = 0;
  int observed_ = 0;  // Sequences of this round.
  std::vector<ScriptedDraft> drafts_;
};

}  // namespace

absl::StatusOr<std::vector<ScriptedDraft>> RunDraftScript(const std::shared_ptr<const Model>& target,
                                                          const std::shared_ptr<const LearnedSource>& source,
                                                          std::span<const int32_t> tokens,
                                                          float temperature) {
  return DraftScript(target, source, tokens, temperature).Run();
}

}  // namespace iskra
