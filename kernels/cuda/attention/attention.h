// Paged attention (arXiv:2309.06180) over the KV cache, on the GPU; kernels/attention_shape.h has the
// layout and the mathematics.
//
// The rows of a product are the queries of one KV head (GQA packing): query q of a sequence's new tokens is
// token q / group, head q % group. Pages and splits lie at fixed positions, and a masked key changes nothing,
// so the kernels are batch-invariant: a query's result does not depend on the others in its tile.
#pragma once

#include <cstdint>

#include "kernels/attention_shape.h"
#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/operand.h"

namespace iskra::cuda {

inline constexpr int kMaxHeadDim = 512;

// Heads are padded with zeros to this size.
ISKRA_HD constexpr int PaddedHeadDim(int head_dim) {
  return head_dim <= 64 ? 64 : head_dim <= 128 ? 128 : head_dim <= 256 ? 256 : 512;
}

// Of one slice of a head's keys, or of its values.
ISKRA_HD constexpr int SliceBytes(CacheType type, int padded_dim) {
  const int dim = SliceDim(padded_dim);
  if (type == CacheType::kF16) return kPageKeys * 2 * dim;
  return kPageKeys * (dim + 2 * (type == CacheType::kFp8 ? 1 : dim / 32));
}

// Of all its slices, which lie one after the other.
ISKRA_HD constexpr int PageBytes(CacheType type, int padded_dim) {
  return padded_dim / SliceDim(padded_dim) * SliceBytes(type, padded_dim);
}

struct AttentionArgs {
  AttentionShape shape;
  const float* projected = nullptr;       // [rows][shape.projected()]
  const float2* query_cos_sin = nullptr;  // [rows][cos_sin_stride], of which shape.rotary_pairs are read.
  const float2* key_cos_sin = nullptr;
  int cos_sin_stride = 0;
  const float* query_norm = nullptr;
  const float* key_norm = nullptr;
  const float* sinks = nullptr;
  // One layer's KV cache: [page][kv head][keys, values]. Keys, like queries, have the two dimensions of a
  // RoPE pair side by side.
  uint8_t* cache = nullptr;
  Operand output;
};

// Consecutive queries of one sequence.
struct QueryTile {
  int32_t first_row;  // Of the sequence, in the batch.
  int32_t position;   // Of that row.
  int32_t first_query;
  int32_t queries;
  int32_t group;
  uint32_t reciprocal;  // 2^31 / group, rounded up: a division would take the GPU 150 cycles.

  ISKRA_HD int Token(int query) const {
    return static_cast<int>(uint64_t{2U * (first_query + query)} * reciprocal >> 32);
  }
  ISKRA_HD int Row(int query) const { return first_row + Token(query); }
  ISKRA_HD int Position(int query) const { return position + Token(query); }
  ISKRA_HD int Head(int query, int kv_head) const {
    return (kv_head - Token(query)) * group + first_query + query;
  }
};

// Prefill: a block takes a tile through all its pages.

ISKRA_HD constexpr int PromptTileQueries(int head_dim) {
  return head_dim <= 128 ? 192 : head_dim <= 256 ? 128 : 64;
}

struct PromptWork {
  QueryTile tile;
  int32_t page_table;  // Where the sequence's block table starts in PromptAttention::pages.
};

struct PromptAttention {
  const PromptWork* work = nullptr;  // The longest first.
  int work_count = 0;
  const int32_t* pages = nullptr;
  const int32_t* places = nullptr;  // [rows], the slot mapping: page * 64 + the position in it.
  uint32_t* queries = nullptr;      // Scratch: [rows][heads][padded head / 2]
};

void AttendPrompt(const Gpu& gpu, const AttentionArgs& args, const PromptAttention& prompt);

// Only fills the KV cache, for as many rows as the output has. `places` are as PromptAttention's.
void CacheKeys(const Gpu& gpu, const AttentionArgs& args, const int32_t* places);

// Decode, by flash-decoding (split-KV): a block takes a tile through one split of four pages, and the last to
// finish merges the splits.

inline constexpr int kDecodeTileQueries = 16;
inline constexpr int kSplitPages = 4;
inline constexpr int kSplitKeys = kSplitPages * kPageKeys;

struct DecodeWork {
  QueryTile tile;
  int32_t pages[kSplitPages];
  int32_t split;
  int32_t first_split;
  int32_t splits;
  int32_t first_partial;  // The tile's partial results are [kv head][split][query] from kv_heads times this.
  int32_t counter;        // Its counters are [kv head] from kv_heads times this.
  int32_t horizon;        // Every query sees at least as far as this position.

  ISKRA_HD int LastVisible(int position) const { return position > horizon ? position : horizon; }
};

// On the device, so that one CUDA graph serves every length.
struct DecodeList {
  int32_t count;
  int32_t offset;  // In words, from here to the first DecodeWork.

  ISKRA_HD const DecodeWork* work() const { return reinterpret_cast<const DecodeWork*>(&count + offset); }
};

struct DecodeAttention {
  const DecodeList* list = nullptr;
  float* partial_outputs = nullptr;   // [partials][padded head]
  float2* partial_weights = nullptr;  // [partials]: an OnlineSoftmax's max_score and sum.
  int32_t* counters = nullptr;        // Zero between launches.
};

void AttendGenerated(const Gpu& gpu, const AttentionArgs& args, const DecodeAttention& decode);

}  // namespace iskra::cuda
