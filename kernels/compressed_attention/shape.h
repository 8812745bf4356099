// DeepSeek V4's attention, in one layer: a sliding window, alone or with compressed sparse attention (CSA,
// with an indexer) or heavily compressed attention (HCA, without).
//
// A token's projection is a low-rank query, a key, the inputs of the layer's compressors, and a weight for
// each head of the indexer. The low-rank query gets an RMSNorm and is projected again, to the query heads and
// then the indexer's. Each query head gets an RMSNorm without weights, and the key one with. RoPE rotates
// adjacent pairs at the end of every head, key and entry.
//
// Compressor: its inputs are values and then gates. The last of every `ratio` tokens finishes an entry, in
// which each channel is the sum of those tokens' values, weighted by the softmax of gate + bias[position %
// ratio]. With an indexer, values and gates are twice as wide: these tokens give their second halves, and
// the `ratio` tokens before them, if any, their first. An entry gets an RMSNorm, and RoPE at the position of
// the first of its own tokens.
//
// Indexer: it has a compressor of its own. An entry's score is the sum over its heads of weight * max(0,
// query . entry), and the `index_top_k` best finished entries are chosen, ties to the earlier. Without an
// indexer, all finished entries are.
//
// The keys in the window and the chosen entries are both keys and values, for every head (MQA): out =
// softmax(q . k / sqrt(head_dim)) k, with a sink as in kernels/attention_shape.h. The token's RoPE is undone
// on the output.
//
// Keys and compressor inputs lie on the window pages, so an unfinished entry rolls back and is reused with
// them. An entry lies on the full page of its last token. Inputs are FP32; keys and entries are read as FP16,
// after the rounding of rounding.h.
#pragma once

#include "kernels/layout/host_device.h"

namespace iskra {

struct CompressorShape {
  int dim = 0;  // 0 if there is none.
  int ratio = 0;
  bool overlaps = false;

  ISKRA_HD int width() const { return overlaps ? 2 * dim : dim; }
  ISKRA_HD int inputs() const { return 2 * width(); }
  ISKRA_HD int Finished(int position) const { return ratio > 0 ? (position + 1) / ratio : 0; }
  ISKRA_HD int LastToken(int entry) const { return (entry + 1) * ratio - 1; }
};

struct CompressedShape {
  int heads = 0;
  int head_dim = 0;
  int query_rank = 0;
  int window = 0;  // The positions that a token sees, its own included. An entry's tokens fit in it.
  int ratio = 0;
  int index_heads = 0;  // This and the next are 0 without an indexer.
  int index_dim = 0;
  int index_top_k = 0;
  float norm_epsilon = 0;
  bool rounded = true;

  ISKRA_HD CompressorShape entries() const { return {ratio > 0 ? head_dim : 0, ratio, index_heads > 0}; }
  ISKRA_HD CompressorShape index() const { return {index_dim, ratio, true}; }

  // Whether the indexer has to choose for this token.
  ISKRA_HD bool Selects(int position) const {
    return index_heads > 0 && entries().Finished(position) > index_top_k;
  }

  // Where the parts of a projection start.
  ISKRA_HD int key_at() const { return query_rank; }
  ISKRA_HD int entry_inputs_at() const { return key_at() + head_dim; }
  ISKRA_HD int index_inputs_at() const { return entry_inputs_at() + entries().inputs(); }
  ISKRA_HD int index_weights_at() const { return index_inputs_at() + index().inputs(); }
  ISKRA_HD int compressor_inputs() const { return index_weights_at() - entry_inputs_at(); }
  ISKRA_HD int projected() const { return index_weights_at() + index_heads; }

  // And those of the second.
  ISKRA_HD int index_queries_at() const { return heads * head_dim; }
  ISKRA_HD int queries() const { return index_queries_at() + index_heads * index_dim; }
};

}  // namespace iskra
