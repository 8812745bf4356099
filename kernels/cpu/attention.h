// The CPU twin of the attention kernels; kernels/attention_shape.h has the mathematics.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention_shape.h"
#include "kernels/cpu/simd.h"

namespace iskra::cpu {

// One layer's paged KV cache: [page][kv head][keys, values][64 tokens][padded head] in FP16. For an 8-bit
// cache type it holds what the codes stand for.
struct LayerCache {
  _Float16* data = nullptr;
  AttentionShape shape;

  int padded_dim() const { return RoundUp(shape.head_dim, kVectorFloats); }
  int64_t PageValues() const { return int64_t{shape.kv_heads} * 2 * kPageKeys * padded_dim(); }
  _Float16* Row(std::span<const int32_t> pages, int kv_head, bool value, int position) const {
    const int64_t row = (kv_head * 2 + (value ? 1 : 0)) * kPageKeys + position % kPageKeys;
    return data + pages[position / kPageKeys] * PageValues() + row * padded_dim();
  }
};

struct TokenPlace {
  int position = 0;
  std::span<const int32_t> pages;
  int end = 0;  // Of the positions that it sees.
};

// Both apply QK-norm and RoPE to a token's heads in place. `cos_sin` has the cosine and sine of each pair. An
// empty norm is skipped.
void RotateQueries(const AttentionShape& shape, std::span<const float> norm, const float* cos_sin,
                   float* projected);
void CacheKeysAndValues(const LayerCache& cache, const TokenPlace& place, std::span<const float> key_norm,
                        const float* cos_sin, float* projected);

// Writes the outputs of the GQA group of `kv_head` to their places in the token's `out`. `sinks`
// may be empty.
void Attend(const LayerCache& cache, const TokenPlace& place, int kv_head, std::span<const float> sinks,
            const float* projected, float* out);

}  // namespace iskra::cpu
