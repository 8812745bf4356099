// DeepSeek V4's attention on the GPU; kernels/compressed_attention/shape.h has the mathematics.
//
// Every task is one row's, and is cut up by that row's position alone. So the kernels are batch-invariant.
#pragma once

#include <cstdint>

#include "kernels/attention_shape.h"
#include "kernels/compressed_attention/shape.h"
#include "kernels/cuda/rows.h"

namespace iskra::cuda {

inline constexpr int kMaxCompressedDim = 512;
inline constexpr int kMaxIndexHeads = 64;
inline constexpr int kMaxIndexDim = 128;
inline constexpr int kIndexDimStep = 32;

// A cached key or entry, in runs of 16 dimensions. The runs that are rounded throughout are E4M3 codes, and
// the others FP16. An FP16 scale for each group of codes follows. V4 Flash has 448 + 2 * 64 + 16 bytes.
struct KeyLayout {
  static constexpr int kRun = 16;

  int coded = 0;
  int padded = 0;

  ISKRA_HD int DimensionAt(int dim) const { return dim < coded ? dim : 2 * dim - coded; }
  ISKRA_HD int ScaleAt(int group) const { return DimensionAt(padded) + 2 * group; }
  ISKRA_HD int bytes() const { return ScaleAt(8); }
};

inline KeyLayout KeyLayoutOf(const CompressedShape& shape, int rotary_pairs) {
  return {shape.rounded ? (shape.head_dim - 2 * rotary_pairs) / KeyLayout::kRun * KeyLayout::kRun : 0,
          RoundUp(shape.head_dim, KeyLayout::kRun)};
}

ISKRA_HD int EntriesPerPage(int ratio) { return ratio > 0 ? CeilDiv(kPageKeys, ratio) : 0; }

// One layer's KV cache.
struct CompressedCache {
  uint8_t* keys = nullptr;     // [window page][token][KeyLayout]
  float* inputs = nullptr;     // [window page][token][shape.compressor_inputs()]
  uint8_t* entries = nullptr;  // [page][entry][KeyLayout]
  uint16_t* index = nullptr;   // [page][entry][index_dim], in FP16.
};

struct RowOrigin {
  int32_t position;
  int32_t first_position;  // Of its sequence's rows in this batch.
  int32_t pages_at;        // Where its sequence's page 0 is, or would be, in CompressedArgs::tables.
  int32_t window_pages_at;
};

struct CompressedArgs {
  CompressedShape shape;
  KeyLayout layout;
  CompressedCache cache;
  int rows = 0;
  const RowOrigin* origins = nullptr;  // [rows]
  const int32_t* tables = nullptr;

  const float* projected = nullptr;  // [rows][projected_stride]
  int projected_stride = 0;
  const float* queries = nullptr;  // [rows][shape.queries()]
  int rotary_pairs = 0;
  float2* cos_sin = nullptr;  // [rows][rotary_pairs]: RoPE's cosines and sines, which Compress writes.
  // [rows][index_top_k]: the places in the cache of the top-k entries, for the rows that have more.
  int32_t* chosen = nullptr;
};

struct CompressorWeights {
  const float* biases = nullptr;
  const float* norm = nullptr;
};

struct CompressorArgs {
  const float* frequencies = nullptr;
  float magnitude = 1;
  const float* key_norm = nullptr;
  CompressorWeights entries;
  CompressorWeights index;
  NormArgs query_norm;  // Without a residual: it takes the low-rank queries.
  // Whether a sequence may resume from pages that another fills in this batch. Its first entries are then
  // made of inputs that the other caches, so the entries get a launch of their own.
  bool shares_pages = false;
};

// Does all that follows from the first projection: normalizes the low-rank queries, and caches the keys, the
// compressors' inputs and the entries that the rows finish.
void Compress(const Gpu& gpu, const CompressedArgs& args, const CompressorArgs& compress);

struct IndexScores {
  uint32_t* keys = nullptr;  // [rows][stride], in the order of the scores.
  int rows = 0;              // A larger batch is taken in chunks.
  int stride = 0;            // A multiple of 8.
};

// The indexer: fills `args.chosen`.
void ChooseEntries(const Gpu& gpu, const CompressedArgs& args, const IndexScores& scores);

// In decode, a row's keys are split among at most this many blocks.
inline constexpr int kMaxCompressedSplits = 10;

// The rows of a product with a matrix for each group of heads: all tokens for one group, then for the next.
struct GroupedRows {
  int groups = 0;
  int tokens = 0;

  ISKRA_HD int Row(int group, int token) const { return group * RoundUp(tokens, 8) + token; }
  ISKRA_HD int rows() const { return Row(groups, 0); }
};

struct CompressedAttention {
  const float* sinks = nullptr;
  GroupedRows grouped;
  Operand output;

  // For decode, and null for prefill.
  float* partial_outputs = nullptr;   // [rows][kMaxCompressedSplits][heads][layout.padded]
  float2* partial_weights = nullptr;  // Likewise: an OnlineSoftmax's max_score and sum.
};

// Lets the next kernel start only after its own wait, and so settles all that was launched before it.
// ScatterToResiduals and ScoreExperts rely on that.
void AttendCompressed(const Gpu& gpu, const CompressedArgs& args, const CompressedAttention& attention);

// A token's row of `output` = its groups' products, `rank` each, side by side and times kGatedScale.
void JoinGroups(const Gpu& gpu, const GroupedRows& grouped, const float* products, int rank,
                const Operand& output);

}  // namespace iskra::cuda
