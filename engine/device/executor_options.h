// The sizes of an executor. They are all that the scheduler and the cache know of a model.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "engine/api/options.h"
#include "engine/device/batch.h"

namespace iskra {

// Each kind is a pool with numbers of its own. One number stands for a piece in every layer of that kind.
enum class CacheKind : uint8_t {
  kFull,    // Pages for all of a sequence's tokens.
  kWindow,  // Pages for its latest tokens.
  kState,   // A recurrent state.
};

struct ExecutorOptions {
  int vocab = 0;
  int window = 0;  // The positions that a row needs on the window pages.
  int pages = 0;
  BatchLimits limits;
  int window_pages = 0;
  int states = 0;
  int context_pages = 0;   // The most of one sequence.
  int tentative_rows = 0;  // The most of one sequence in a step.
  CacheTypes cache_types;

  // For a drafter:
  int batches = 0;  // The most in one Draft.
  int places = 0;   // For an MTP head's hidden states.
};

// Of one page or state, over all layers.
struct CacheBytes {
  int64_t page = 0;
  int64_t window_page = 0;
  int64_t state = 0;
};

struct ExecutorPlan {
  MemoryPlan memory;  // Without weights.
  CacheBytes cache_bytes;
  absl::Status status;  // Fails if the device's kernels do not cover the model.
};

}  // namespace iskra
