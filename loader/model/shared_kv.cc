#include "loader/model/shared_kv.h"

#include "absl/strings/str_cat.h"
#include "loader/files/file.h"

namespace iskra {

AttentionOptions ShareKvCache(ModelReader& model, AttentionOptions attention, int writers) {
  AttentionShape& shape = attention.shape;
  const AttentionSpec* writer = nullptr;
  for (const BlockSpec& block : model.spec.blocks) {
    const auto* earlier = std::get_if<AttentionSpec>(&block.sublayer);
    if (earlier != nullptr && block.layer < writers && earlier->shape.window == shape.window)
      writer = earlier;
  }
  if (writer == nullptr || writer->shape.kv_heads != shape.kv_heads ||
      writer->shape.head_dim != shape.head_dim) {
    model.fields.Fail(FileError(
        model.fields.path(),
        absl::StrCat("layer ", model.layer(),
                     " shares a KV cache, but no earlier layer with the same window and heads fills one")));
    return attention;
  }
  shape.kv = KvProjection::kNone;
  attention.cache_layer = writer->cache;
  // Some files keep what such a layer never uses.
  for (const Names& names : {Names{"attn_k", "self_attn.k_proj"}, Names{"attn_v", "self_attn.v_proj"},
                             Names{"attn_k_norm", "self_attn.k_norm"}}) {
    if (const StoredTensor* unused = model.matcher.Find(model.Weight(names, {}).name))
      model.matcher.PassOver(unused->name);
  }
  return attention;
}

}  // namespace iskra
