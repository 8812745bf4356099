// Attention over a window and compressed entries on the CPU; kernels/compressed_attention/shape.h has the
// mathematics.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/compressed_rows.h"

namespace iskra::cpu {

// One layer's cache.
struct CompressedCache {
  PagedRows<_Float16> keys, entries, index;
  PagedRows<float> entry_inputs, index_inputs;

  // As the sequence with these pages sees it.
  CompressedCache SeenBy(std::span<const int32_t> window_pages, std::span<const int32_t> pages) const {
    CompressedCache seen = *this;
    seen.keys.pages = seen.entry_inputs.pages = seen.index_inputs.pages = window_pages;
    seen.entries.pages = seen.index.pages = pages;
    return seen;
  }
};

// Caches a token's key, which it spoils, and its compressors' inputs.
void CacheKeyAndInputs(const CompressedShape& shape, const TailRope& rope, const CompressedCache& cache,
                       int position, std::span<const float> key_norm, float* projected);

// Replaces a token's query heads with their outputs.
void AttendCompressed(const CompressedShape& shape, const TailRope& rope, const CompressedCache& cache,
                      int position, std::span<const int> entries, std::span<const float> sinks,
                      float* queries);

}  // namespace iskra::cpu
