// From a drafter's file to a running drafter.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "engine/draft/drafter.h"
#include "engine/model/model.h"

namespace iskra {

// OpenDraft of engine/runtime.h.
absl::StatusOr<std::shared_ptr<const DraftSource>> OpenDraftSource(const std::filesystem::path& path,
                                                                   std::span<const std::string> types,
                                                                   const Checkpoint& target);

// A small model's options, given its target's.
ExecutorOptions SmallModelOptions(const Device& device, const ModelSpec& spec, EngineOptions options);
absl::StatusOr<std::unique_ptr<Drafter>> StartSmallModel(std::shared_ptr<const Model> model,
                                                         const EngineOptions& options);

// All that the options ask for, as one; null if that is nothing.
absl::StatusOr<std::unique_ptr<Drafter>> StartDrafter(const std::shared_ptr<const Model>& target,
                                                      Executor& executor, const EngineOptions& options);

}  // namespace iskra
