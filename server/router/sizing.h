// Chooses a model's context and the size of its cache.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/api/options.h"
#include "server/router/backend.h"
#include "server/settings/settings.h"

namespace iskra {

struct Sizing {
  EngineOptions options;
  MemoryPlan plan;
  std::string notice;       // What gave way to the budget, and whether the context exceeds the model's own.
  int default_context = 0;  // What the context would be without ctx-size.
};

// The context before memory has a say.
int WantedContext(const ModelSettings& settings, int trained_context);

// With a cache of ctx-size tokens, or else of the model's own context.
EngineOptions OneContextOptions(const ModelSettings& settings, int trained_context);

// The least that the model runs with. It depends on the whole budget and not on what else is loaded, so a
// model always gets the same context. A model that is not `alone` leaves room for others. A draft that
// does not fit is left out. Fails with the figures.
absl::StatusOr<Sizing> LeastSizing(const ModelFile& file, const ModelSettings& settings,
                                   DraftingOptions draft, int64_t budget, bool alone);

// Grows the cache out of the `spare` bytes beyond `least`: by cache-ram, or else to the size that it would
// have without ctx-size.
Sizing WithSpareCache(const ModelFile& file, const ModelSettings& settings, Sizing least, int64_t budget,
                      int64_t spare);

// What a model gets while no other is loaded.
absl::StatusOr<Sizing> FirstSizing(const ModelFile& file, const ModelSettings& settings,
                                   DraftingOptions draft, int64_t budget, bool alone);

// Adds a notice that the draft's file is not used.
void LeaveOutDraft(Sizing& sizing, std::string_view reason);

// "5.20 GiB (weights 4.68 GiB, cache 400.00 MiB, workspace 130.00 MiB)".
std::string DescribePlan(const MemoryPlan& plan);

// That, with the context and the cache in tokens.
std::string DescribeSizing(const Sizing& sizing);

}  // namespace iskra
