// DeepSeek V4's compressed sparse attention (CSA) and heavily compressed attention (HCA): multi-query
// attention over a sliding window, and over entries that each pool a run of earlier tokens. In CSA a
// lightning indexer (arXiv:2512.02556) picks the top-k entries.
//
//   q = queries(RMSNorm(low-rank part of projection(x)));   out = output(groups(softmax(q k' / sqrt(d)) k))
//
// kernels/compressed_attention/shape.h has the details.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/layers/ids.h"
#include "kernels/compressed_attention/shape.h"

namespace iskra {

struct CompressorSpec {
  VectorId biases = VectorId::kNone;
  VectorId norm = VectorId::kNone;
};

// The scratch in which a GPU leaves the indexer's work: cuda::IndexScores' keys, and CompressedArgs::chosen.
inline constexpr std::string_view kIndexScoresScratch = "index scores";
inline constexpr std::string_view kChosenEntriesScratch = "chosen entries";
inline constexpr int kScoredRows = 256;  // In one launch: enough to fill a GPU.

struct CompressedAttentionSpec {
  CompressedShape shape;
  int output_groups = 0;  // Each group of heads has a matrix of its own in `groups`, with this many rows:
  int output_rank = 0;
  RopeId rope{};
  LinearId projection;
  LinearId queries;
  LinearId groups;
  LinearId output;
  VectorId query_norm;
  VectorId key_norm;
  VectorId sinks;
  CompressorSpec entries;
  CompressorSpec index;

  // Rounding can tip a choice between entries. So that the CPU can still be a GPU's reference, it shows its
  // scores and its choice to this function, if set, which may replace the choice. Called from many threads.
  std::function<void(int row, std::span<const float> scores, std::vector<int>& chosen)> review_choice;

  int group_inputs() const { return shape.heads / output_groups * shape.head_dim; }

  SublayerTraits Traits() const {
    SublayerTraits traits{.window = shape.window, .token_values = int64_t{2} * shape.head_dim};
    traits.summary = {{"heads", absl::StrCat(shape.heads, " query, 1 key/value, of size ", shape.head_dim)},
                      {"sliding window", absl::StrCat(shape.window)}};
    if (shape.ratio > 0)
      traits.summary.emplace_back("compression", absl::StrCat(shape.ratio, " tokens to an entry"));
    if (shape.index_heads > 0)
      traits.summary.emplace_back("indexer", absl::StrCat("keeps ", shape.index_top_k, " entries"));
    return traits;
  }
};

}  // namespace iskra
