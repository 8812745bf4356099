#include "kernels/cpu/indexer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace iskra::cpu {

std::vector<float> ScoreEntries(const CompressedShape& shape, const TailRope& rope,
                                const PagedRows<_Float16>& index, int position, const float* projected,
                                float* queries) {
  const int entries = shape.entries().Finished(position);
  const float* weights = projected + shape.index_weights_at();
  const std::span heads(queries + shape.index_queries_at(), queries + shape.queries());
  rope.Turn(position, shape.index_dim, heads);
  const int64_t stride = index.stride();
  std::vector<float> padded(shape.index_heads * stride);
  for (int64_t head = 0; head < shape.index_heads; ++head) {
    const std::span<float> query = heads.subspan(head * shape.index_dim, shape.index_dim);
    if (shape.rounded) RoundIndexRow(query);
    std::ranges::copy(query, &padded[head * stride]);
  }
  std::vector<float> scores(entries);
  std::vector<float> products(shape.index_heads);
  for (int entry = 0; entry < entries; ++entry) {
    MultiplyRows({index.At(shape.index().LastToken(entry)), FloatType::kF16, 1, index.stride()},
                 padded.data(), shape.index_heads, products.data(), 1);
    for (int head = 0; head < shape.index_heads; ++head)
      scores[entry] += weights[head] * std::max(products[head], 0.0F);
    if (std::isnan(scores[entry])) scores[entry] = -INFINITY;
  }
  return scores;
}

std::vector<int> TopEntries(std::span<const float> scores, int top_k) {
  std::vector<int> chosen(scores.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  std::ranges::nth_element(chosen, chosen.begin() + top_k, {},
                           [&](int entry) { return std::pair(-scores[entry], entry); });
  chosen.resize(top_k);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace iskra::cpu
