// What the CPU and CUDA kernels of grouped-query attention (GQA; arXiv:2305.13245) agree on;
// engine/layers/attention/spec.h has the mathematics.
//
// A token's projection is [heads | kv_heads | kv_heads] x head_dim floats: queries, keys, values. If `gated`,
// each query head is followed by head_dim gates. The KV cache has pages of 64 tokens, and keys and values are
// always read from there.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cache_type.h"
#include "kernels/layout/host_device.h"

namespace iskra {

inline constexpr int kPageKeys = 64;

// A head that is wider than 256 is cached and multiplied in slices, so that two fit a DGX Spark's shared
// memory beside the queries.
ISKRA_HD constexpr int SliceDim(int head_dim) { return head_dim > 256 ? 128 : head_dim; }

// Values are cut to FP16's range. A masked position has weight zero, so a page must never hold an infinity or
// NaN there: it would reach the next sequence that gets the page.
ISKRA_HD float CacheableValue(float value) { return fminf(fmaxf(value, -65504.0F), 65504.0F); }

// The value is the number of matrices that the projection has beside the queries'.
enum class KvProjection : uint8_t {
  kNone,      // Another layer fills the KV cache.
  kKeysOnly,  // Values are the keys as they were projected.
  kBoth,
};

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;  // A token sees this many positions, its own included; 0 for all.
  bool adjacent_pairs = false;
  float norm_epsilon = 0;
  int rotary_pairs = 0;  // RoPE leaves the dimensions after these alone.
  bool gated = false;
  bool value_norm = false;  // An RMSNorm without weights on each value head.
  KvProjection kv = KvProjection::kBoth;
  float scale_dim = 0;  // Scores are divided by its root.
  CacheTypes cache_types;

  bool operator==(const AttentionShape&) const = default;

  ISKRA_HD bool writes_cache() const { return kv != KvProjection::kNone; }
  ISKRA_HD int group() const { return heads / kv_heads; }
  // Where a head starts in a projection.
  ISKRA_HD int QueryAt(int head) const { return (gated ? 2 * head : head) * head_dim; }
  ISKRA_HD int GateAt(int head) const { return QueryAt(head) + head_dim; }
  ISKRA_HD int KeyAt(int kv_head) const { return QueryAt(heads) + kv_head * head_dim; }
  ISKRA_HD int ValueAt(int kv_head) const { return KeyAt((static_cast<int>(kv) - 1) * kv_heads + kv_head); }
  ISKRA_HD int projected() const { return KeyAt(static_cast<int>(kv) * kv_heads); }
  ISKRA_HD int FirstVisible(int position) const {
    return window > 0 && position >= window ? position - window + 1 : 0;
  }

  // The dimension that is `side` 0 or 1 of a RoPE pair.
  ISKRA_HD int PairDimension(int pair, int side) const {
    return adjacent_pairs || pair >= rotary_pairs ? 2 * pair + side : pair + side * rotary_pairs;
  }
};

}  // namespace iskra
