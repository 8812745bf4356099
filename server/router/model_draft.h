// From the draft settings to a drafter's file, and whether it suits the model.
#pragma once

#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/router/backend.h"
#include "server/settings/settings.h"

namespace iskra {

class Checkpoint;

using DraftLocator = absl::FunctionRef<absl::StatusOr<std::filesystem::path>(const HubModel& draft)>;

ModelDraft OpenModelDraft(const DraftSettings& settings, const Checkpoint& target, DraftLocator locate);

}  // namespace iskra
