#include "kernels/cpu/compressed_attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/cpu/scalar.h"

namespace iskra::cpu {
namespace {

std::vector<_Float16> VisibleRows(const CompressedShape& shape, const CompressedCache& cache, int position,
                                  std::span<const int> entries) {
  std::vector<_Float16> rows;
  const auto add = [&](const _Float16* row) { rows.insert(rows.end(), row, row + cache.keys.stride()); };
  for (int token = std::max(position + 1 - shape.window, 0); token <= position; ++token)
    add(cache.keys.At(token));
  for (const int entry : entries) add(cache.entries.At(shape.entries().LastToken(entry)));
  return rows;
}

}  // namespace

void CacheKeyAndInputs(const CompressedShape& shape, const TailRope& rope, const CompressedCache& cache,
                       int position, std::span<const float> key_norm, float* projected) {
  const std::span<float> key(projected + shape.key_at(), shape.head_dim);
  RmsNorm(key.data(), key_norm, shape.norm_epsilon, key.data());
  rope.Turn(position, shape.head_dim, key);
  if (shape.rounded) RoundKey(rope, key);
  CacheRow(key, cache.keys.At(position));
  std::copy_n(projected + shape.entry_inputs_at(), cache.entry_inputs.dim, cache.entry_inputs.At(position));
  std::copy_n(projected + shape.index_inputs_at(), cache.index_inputs.dim, cache.index_inputs.At(position));
}

void AttendCompressed(const CompressedShape& shape, const TailRope& rope, const CompressedCache& cache,
                      int position, std::span<const int> entries, std::span<const float> sinks,
                      float* queries) {
  const std::vector<_Float16> visible = VisibleRows(shape, cache, position, entries);
  const int stride = cache.keys.stride();
  const FloatRows rows{visible.data(), FloatType::kF16, static_cast<int>(visible.size() / stride), stride};
  const float root = std::sqrt(static_cast<float>(shape.head_dim));
  const std::span<float> heads(queries, shape.index_queries_at());
  const auto head_at = [&](int64_t head) { return heads.subspan(head * shape.head_dim, shape.head_dim); };

  for (int head = 0; head < shape.heads; ++head)
    PlainRmsNorm(head_at(head), shape.norm_epsilon, head_at(head).data());
  rope.Turn(position, shape.head_dim, heads);
  std::vector<float> scores(RoundUp(rows.rows + 1, kVectorFloats));
  for (int head = 0; head < shape.heads; ++head) {
    std::vector<float> padded(stride);
    std::ranges::copy(head_at(head), padded.begin());
    MultiplyRows(rows, padded.data(), 1, scores.data(), 0);
    scores[rows.rows] = sinks[head] * root;
    const float total = Exponentiate(scores.data(), rows.rows + 1, 1 / root);
    std::ranges::fill(padded, 0.0F);
    AddWeightedRows(rows, scores.data(), padded.data());
    for (int i = 0; i < shape.head_dim; ++i) head_at(head)[i] = padded[i] / total;
  }
  rope.Turn(-position, shape.head_dim, heads);
}

}  // namespace iskra::cpu
