// Drafts from the target's hidden states, with a block drafter or an MTP head. Its cache has the target's
// page numbers, so it shares the target's prefix reuse, pauses and rolling back.
#pragma once

#include <memory>
#include <utility>

#include "engine/draft/drafter.h"
#include "engine/model/model.h"

namespace iskra {

class LearnedSource final : public DraftSource {
 public:
  // For checks: sees each ModelExecutor::Draft's result while its logits can be read.
  using Observer = std::function<absl::Status(std::span<const PickedToken> picks, ModelExecutor& executor)>;

  LearnedSource(ModelSpec spec, TensorFinder tensors)
      : spec_(std::move(spec)), tensors_(std::move(tensors)) {}

  const DraftSpec& draft() const { return *spec_.draft; }

  MemoryPlan Plan(const Device& device, const EngineOptions& options) const override;
  absl::StatusOr<std::unique_ptr<Drafter>> Start(const std::shared_ptr<const Model>& target,
                                                 Executor& executor,
                                                 const EngineOptions& options) const override {
    return StartObserved(target, executor, options, nullptr);
  }
  absl::StatusOr<std::unique_ptr<Drafter>> StartObserved(const std::shared_ptr<const Model>& target,
                                                         Executor& executor, const EngineOptions& options,
                                                         Observer observer) const;

 private:
  ModelSpec spec_;
  TensorFinder tensors_;
};

}  // namespace iskra
