// Fixed series of batches, which drive an executor without a scheduler.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/model/model.h"

namespace iskra {

struct ScriptOptions {
  CacheTypes cache_types;
  bool hidden = false;  // Whether to read hidden states in place of logits.
  // The sequences start after this many pages, which a short prompt fills by being listed again and again.
  int repeated_pages = 0;
  // Both are optional, and see each step of the three sequences.
  std::function<void(const Batch&)> before_step;
  std::function<absl::Status(ModelExecutor&)> after_step;
};

struct ScriptRow {
  Phase phase = Phase::kPrompt;
  int step = 0;
  std::vector<int32_t> history;  // The tokens that stood in its sequence, through its own.
  std::vector<float> values;
};

// The RMS of the difference over the RMS of `expected`; infinite if that is not a number.
double RelativeError(std::span<const float> expected, std::span<const float> actual);

// Runs three sequences in batches that are ragged against every tile, and cross pages and splits. For a
// recurrent model it goes on with every use of a state: tentative rows, snapshots and restores. For any
// other, two sequences then resume from a page that the third fills in the same step.
absl::StatusOr<std::vector<ScriptRow>> RunScript(const Model& model, const ScriptOptions& options = {});

}  // namespace iskra
