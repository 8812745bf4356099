// A device for tests, whose next token is a hash of all that a row can see: its pages, its window, its state
// and its sampler's row. So a wrong page, state, slot or position changes the output.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <vector>

#include "engine/device/executor.h"
#include "engine/device/executor_options.h"
#include "kernels/attention_shape.h"

namespace iskra {

inline constexpr int kFakeVocab = 1000;

inline uint64_t HashOf(std::span<const int32_t> tokens, uint64_t hash = 0) {
  for (const int32_t token : tokens) hash = MixKey(hash, token);
  return hash;
}

// Mostly one of a few tokens, so that n-grams recur.
inline int32_t FakeToken(uint64_t logits, const SampleRow& row, std::span<const LogitEdit> edits,
                         int parity) {
  uint64_t hash = MixKey(logits, row.noise_key);
  for (const LogitEdit& edit : edits.subspan(row.first_edit, row.edits))
    hash += MixKey(edit.token, edit.count);
  const auto token = static_cast<int32_t>(hash % 8 > 0 ? 10 : hash / 8 % kFakeVocab);
  return parity < 0 ? token : token / 2 * 2 + parity;
}

struct Observed {
  std::vector<Phase> phases;
  int overlapped = 0;    // Steps that were launched before the previous one's tokens were collected.
  absl::Status failure;  // To give.
};

class FakeExecutor final : public Executor {
 public:
  FakeExecutor(const ExecutorOptions& options, bool ahead, Observed& observed)
      : options_(options),
        pages_(size_t{kPageTokens} * options.pages),
        window_pages_(size_t{kPageTokens} * options.window_pages),
        states_(options.states),
        ahead_(ahead),
        observed_(observed) {}

  bool asynchronous() const override { return ahead_; }

  absl::Status Forward(const Batch& batch) override {
    observed_.phases.push_back(batch.phase);
    observed_.overlapped += uncollected_ ? 1 : 0;
    CheckLimits(batch);
    CheckStatesAreApart(batch);
    std::vector<int32_t> tokens;
    for (const int32_t token : batch.tokens) tokens.push_back(token >= 0 ? token : slots_.at(~token));
    // As on a GPU, every row is cached before any attends.
    for (const SequenceRows& sequence : batch.sequences) {
      for (int i = 0; i < sequence.rows; ++i) {
        At(pages_, sequence.pages, sequence.position + i) = tokens[sequence.first_row + i];
        if (options_.window_pages > 0)
          At(window_pages_, sequence.window_pages, sequence.position + i) = tokens[sequence.first_row + i];
      }
    }
    std::vector<uint64_t> logits;
    for (const SequenceRows& sequence : batch.sequences) {
      Attend(sequence, logits);
      if (options_.states > 0) {
        Recur(sequence, std::span(tokens).subspan(sequence.first_row, sequence.rows),
              std::span(logits).last(sequence.rows));
      }
    }
    outputs_.clear();
    for (const int32_t row : batch.outputs) outputs_.push_back(logits.at(row));
    return observed_.failure;
  }

  // A mask's first word is the parity that it allows.
  absl::Status Sample(const SampleBatch& batch) override {
    results_.clear();
    std::set<int32_t> slots;
    for (const SampleRow& row : batch.rows) {
      EXPECT_TRUE(row.slot < options_.limits.generated_rows && slots.insert(row.slot).second);
      const int parity = row.mask < 0 ? -1 : static_cast<int>(batch.masks[row.mask]);
      results_.push_back(
          {slots_[row.slot] = FakeToken(outputs_.at(row.logits_row), row, batch.edits, parity)});
    }
    uncollected_ = true;
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const SampleResult>> Collect() override {
    uncollected_ = false;
    return results_;
  }

  absl::StatusOr<std::vector<float>> ReadLogits(int /*output*/) override {
    return std::vector<float>(kFakeVocab);
  }
  absl::StatusOr<std::vector<float>> ReadHidden(int output) override { return ReadLogits(output); }

 private:
  struct State {
    uint64_t hash = 0;
    std::vector<int32_t> noted;
  };

  static int32_t& At(std::vector<int32_t>& cache, std::span<const int32_t> pages, int position) {
    EXPECT_LT(position / kPageTokens, pages.size());
    return cache.at(pages[position / kPageTokens] * kPageTokens + position % kPageTokens);
  }

  void CheckLimits(const Batch& batch) const {
    const BatchLimits& limits = options_.limits;
    const bool prompt = batch.phase == Phase::kPrompt;
    int64_t attended = 0;
    for (const SequenceRows& sequence : batch.sequences) {
      for (int i = 1; i <= sequence.rows; ++i) attended += sequence.position + i;
    }
    EXPECT_LE(batch.tokens.size(), prompt ? limits.prompt_rows : limits.generated_rows);
    EXPECT_LE(batch.outputs.size(), limits.generated_rows);
    EXPECT_TRUE(prompt || attended <= limits.attended);
  }

  static void CheckStatesAreApart(const Batch& batch) {
    std::multiset<int32_t> written;
    for (const SequenceRows& sequence : batch.sequences)
      written.insert({sequence.state.to, sequence.state.snapshot});
    written.erase(-1);
    for (const int32_t state : written) EXPECT_EQ(written.count(state), 1);
    for (const SequenceRows& sequence : batch.sequences)
      EXPECT_TRUE(sequence.state.from == sequence.state.to || !written.contains(sequence.state.from));
  }

  // Where the window holds what the pages do, and the state sums up the same, they add nothing.
  void Attend(const SequenceRows& sequence, std::vector<uint64_t>& logits) {
    const AttentionShape shape{.window = options_.window};
    uint64_t hash = 0;
    uint64_t damage = 0;
    for (int position = 0; position < sequence.position + sequence.rows; ++position) {
      const int32_t token = At(pages_, sequence.pages, position);
      hash = MixKey(hash, token);
      if (options_.window_pages > 0 && position >= shape.FirstVisible(sequence.position))
        damage |= At(window_pages_, sequence.window_pages, position) ^ token;
      if (position >= sequence.position) logits.push_back(hash + damage);
    }
  }

  void Recur(const SequenceRows& sequence, std::span<const int32_t> tokens, std::span<uint64_t> logits) {
    const StateUse& use = sequence.state;
    const State from = use.from < 0 ? State{} : states_.at(use.from);
    const int firm = sequence.rows - use.tentative;
    ASSERT_LE(use.kept, from.noted.size());
    ASSERT_TRUE(firm > 0 && use.tentative <= options_.tentative_rows);
    ASSERT_TRUE(use.snapshot < 0 || (use.snapshot_rows > -use.kept && use.snapshot_rows <= firm));
    uint64_t hash = from.hash;
    for (int i = -use.kept; i < sequence.rows; ++i) {
      hash = MixKey(hash, i < 0 ? from.noted[use.kept + i] : tokens[i]);
      if (i >= 0) logits[i] = 2 * logits[i] - hash;
      if (use.snapshot >= 0 && i + 1 == use.snapshot_rows) states_.at(use.snapshot) = {hash};
      if (i + 1 == firm) states_.at(use.to) = {hash, {tokens.begin() + firm, tokens.end()}};
    }
  }

  const ExecutorOptions options_;
  std::vector<int32_t> pages_;
  std::vector<int32_t> window_pages_;
  std::vector<State> states_;
  const bool ahead_;
  Observed& observed_;
  bool uncollected_ = false;
  std::map<int, int32_t> slots_;
  std::vector<uint64_t> outputs_;
  std::vector<SampleResult> results_;
};

}  // namespace iskra
