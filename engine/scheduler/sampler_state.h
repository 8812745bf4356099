// What the device needs to know, step by step, to sample for one choice.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "engine/api/request.h"
#include "engine/device/batch.h"
#include "engine/scheduler/mask_filler.h"

namespace iskra {

class SamplerState {
 public:
  // The request must outlive the state.
  SamplerState(const GenerationRequest& request, int choice, int vocab);

  // Adds the row that samples the token after `tokens` and `drafts`. Its mask must be ready.
  void AddRow(std::span<const int32_t> tokens, std::span<const int32_t> drafts, int logits_row, int slot,
              SampleBatch& batch);

  // Likewise for a drafter, without a mask or logprobs.
  void AddDraftRow(std::span<const int32_t> tokens, std::span<const int32_t> drafts, int logits_row, int slot,
                   SampleBatch& batch);

  // Takes note of the last of `tokens`, which has just been generated.
  void Accept(std::span<const int32_t> tokens);

  // Null without a constraint.
  const std::shared_ptr<MaskJob>& masks() const { return masks_; }
  // Slow masks are started before any drafts are known.
  bool may_draft() const { return masks_ == nullptr || masks_->awaited(); }
  // Whether the choice must stay out of steps for now, as they would not wait for its next mask.
  bool sits_out() const { return masks_ != nullptr && !masks_->awaited() && !masks_->ready(); }

  int top_logprobs() const { return row_.top_logprobs; }

 private:
  void Count(int32_t token, int change);
  // Moves the penalties' window over `drafts`, or with a `change` of -1 back.
  void Slide(std::span<const int32_t> tokens, std::span<const int32_t> drafts, int change);

  SampleRow row_;       // The fields that never change.
  int64_t window_ = 0;  // How many of the latest tokens the penalties count.
  absl::flat_hash_map<int32_t, LogitEdit> edits_;
  std::shared_ptr<MaskJob> masks_;
};

}  // namespace iskra
