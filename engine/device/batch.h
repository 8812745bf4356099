// One step's work, as the scheduler hands it to a device.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/sampling/sampling.h"
#include "kernels/state_use.h"

namespace iskra {

// The phase picks the kernels, and so the rounding. Nothing else about a batch changes a row's result.
enum class Phase : uint8_t { kPrompt, kGenerated };

// Stands for the token that was last sampled for a slot, which the host may not have seen yet.
constexpr int32_t TokenOfSlot(int slot) { return ~slot; }

// Consecutive tokens of one sequence.
struct SequenceRows {
  int first_row = 0;
  int rows = 0;
  int position = 0;                // Of the first row.
  std::span<const int32_t> pages;  // The sequence's cache pages, through its last row. Valid during Forward.
  // The same for the layers with a window. Entries that none of the rows can see mean nothing.
  std::span<const int32_t> window_pages;
  StateUse state;      // For a model with recurrent layers.
  int slot = 0;        // For a drafter that follows the batch.
  bool causal = true;  // Otherwise each row sees them all. Only generated rows may.

  std::span<const int32_t> Pages(bool windowed) const { return windowed ? window_pages : pages; }
};

struct Batch {
  Phase phase = Phase::kPrompt;
  std::vector<int32_t> tokens;  // Ids, or TokenOfSlot.
  std::vector<SequenceRows> sequences;
  std::vector<int32_t> outputs;  // The rows that get logits, in the order of the logits.

  // For a drafter:
  bool cache_only = false;
  std::vector<int32_t> previous;  // For each output, the token before its own; or TokenOfSlot.
  std::vector<int32_t> saved;     // For each row of an MTP head, the place that gets its hidden state,
  std::vector<int32_t> recalled;  // and the one that holds the state before it.
};

struct SampleBatch {
  std::vector<SampleRow> rows;
  std::vector<LogitEdit> edits;
  std::vector<uint32_t> masks;
};

// What one batch may hold.
struct BatchLimits {
  int prompt_rows = 0;
  int generated_rows = 0;  // Also the most outputs, and the number of slots.
  int64_t attended = 0;    // The most that position + 1 may sum to over generated rows.
};

}  // namespace iskra
