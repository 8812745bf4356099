#include "engine/scheduler/sampler_state.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace iskra {

static_assert(kMaxTopLogprobs == kTopLogprobSlots);

SamplerState::SamplerState(const GenerationRequest& request, int choice, int vocab) {
  if (request.make_constraint)
    masks_ = std::make_shared<MaskJob>(request.make_constraint(), vocab, request.id);
  const SamplingParams& params = request.sampling;
  row_ = {
      .noise_key = MixKey(MixKey(params.seed, 0), choice),
      .temperature = params.temperature,
      .top_k = params.top_k < vocab ? std::max(params.top_k, 0) : 0,
      .top_p = params.top_p,
      .min_p_distance = params.min_p > 0 ? Distance(0, std::log(std::min(params.min_p, 1.0F))) : kAnyDistance,
      .repeat_penalty = params.repeat_penalty,
      .presence_penalty = params.presence_penalty,
      .frequency_penalty = params.frequency_penalty,
      .top_logprobs =
          params.logprobs ? std::clamp(params.top_logprobs, 0, std::min(kMaxTopLogprobs, vocab)) : -1};

  for (const auto& [token, bias] : params.logit_bias) edits_[token].bias += bias;
  if (params.repeat_penalty != 1 || params.presence_penalty != 0 || params.frequency_penalty != 0) {
    window_ = params.repeat_last_n < 0 ? std::numeric_limits<int>::max() : params.repeat_last_n;
  }
  const std::span prompt(request.prompt);
  for (const int32_t token : prompt.last(std::min<size_t>(window_, prompt.size()))) Count(token, 1);
}

void SamplerState::Count(int32_t token, int change) {
  LogitEdit& edit = edits_[token];
  edit.count += change;
  if (edit.count == 0 && edit.bias == 0) edits_.erase(token);
}

void SamplerState::Slide(std::span<const int32_t> tokens, std::span<const int32_t> drafts, int change) {
  if (window_ == 0) return;
  for (int64_t i = 0; i < std::ssize(drafts); ++i) {
    Count(drafts[i], change);
    const int64_t oldest = i - window_;  // Counted from the first draft.
    if (oldest >= -std::ssize(tokens)) Count(oldest >= 0 ? drafts[oldest] : tokens.end()[oldest], -change);
  }
}

void SamplerState::AddRow(std::span<const int32_t> tokens, std::span<const int32_t> drafts, int logits_row,
                          int slot, SampleBatch& batch) {
  AddDraftRow(tokens, drafts, logits_row, slot, batch);
  batch.rows.back().top_logprobs = row_.top_logprobs;
  if (masks_ == nullptr || masks_->mask(drafts.size()).empty()) return;
  const std::span<const uint32_t> mask = masks_->mask(drafts.size());
  batch.rows.back().mask = static_cast<int32_t>(batch.masks.size());
  batch.masks.insert(batch.masks.end(), mask.begin(), mask.end());
}

void SamplerState::AddDraftRow(std::span<const int32_t> tokens, std::span<const int32_t> drafts,
                               int logits_row, int slot, SampleBatch& batch) {
  SampleRow& row = batch.rows.emplace_back(row_);
  row.top_logprobs = -1;
  row.logits_row = logits_row;
  row.slot = slot;
  row.noise_key = MixKey(row_.noise_key, tokens.size() + drafts.size());
  Slide(tokens, drafts, 1);
  row.first_edit = static_cast<int32_t>(batch.edits.size());
  row.edits = static_cast<int32_t>(edits_.size());
  for (const auto& [token, edit] : edits_) batch.edits.push_back({token, edit.count, edit.bias});
  Slide(tokens, drafts, -1);
}

void SamplerState::Accept(std::span<const int32_t> tokens) {
  if (masks_ != nullptr) masks_->Accept(tokens.back());
  Slide(tokens.first(tokens.size() - 1), tokens.last(1), 1);
}

}  // namespace iskra
