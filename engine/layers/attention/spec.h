// Grouped-query attention (GQA; arXiv:2305.13245) over a paged KV cache (arXiv:2309.06180).
//
//   q, k, v = projection(x);   q, k = RoPE(RMSNorm of each head);   out = output(softmax(q k' / sqrt(d)) v)
//
// The norms are optional, and d is the shape's `scale_dim`. A token sees all earlier positions, or a sliding
// window of them. A head's attention sink is one more score in the softmax, whose value is zero. With an
// output gate, each head's result is multiplied by the sigmoid of a further projection.
#pragma once

#include "absl/strings/str_cat.h"
#include "engine/layers/ids.h"
#include "kernels/attention_shape.h"

namespace iskra {

struct AttentionSpec {
  AttentionShape shape;  // The executor chooses its cache types.
  LinearId projection;   // Its first part gives the queries.
  LinearId output;
  VectorId query_norm = VectorId::kNone;
  VectorId key_norm = VectorId::kNone;
  VectorId sinks = VectorId::kNone;
  RopeId query_rope{};
  RopeId key_rope{};
  int cache = 0;  // Layers with the same number share a KV cache, which the first of them fills.

  AttentionShape ShapeFor(CacheTypes cache_types) const {
    AttentionShape typed = shape;
    typed.cache_types = cache_types;
    return typed;
  }

  SublayerTraits Traits() const {
    SublayerTraits traits{.window = shape.window,
                          .token_values = int64_t{2} * shape.kv_heads * shape.head_dim};
    traits.summary = {{"heads", absl::StrCat(shape.heads, " query, ", shape.kv_heads, " key/value, of size ",
                                             shape.head_dim)}};
    if (shape.window > 0) traits.summary.emplace_back("sliding window", absl::StrCat(shape.window));
    if (!shape.writes_cache()) traits.summary.emplace_back("KV cache", "that of an earlier layer");
    return traits;
  }
};

}  // namespace iskra
