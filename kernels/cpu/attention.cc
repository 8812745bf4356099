#include "kernels/cpu/attention.h"

#include <algorithm>
#include <vector>

#include "kernels/cache_coding.h"
#include "kernels/cpu/scalar.h"

namespace iskra::cpu {
namespace {

void Rotate(const AttentionShape& shape, std::span<const float> norm, const float* cos_sin, float* head) {
  if (!norm.empty()) RmsNorm(head, norm, shape.norm_epsilon, head);
  for (int pair = 0; pair < shape.rotary_pairs; ++pair, cos_sin += 2) {
    const float first = head[shape.PairDimension(pair, 0)];
    const float second = head[shape.PairDimension(pair, 1)];
    head[shape.PairDimension(pair, 0)] = first * cos_sin[0] - second * cos_sin[1];
    head[shape.PairDimension(pair, 1)] = second * cos_sin[0] + first * cos_sin[1];
  }
}

// Replaces values with what their 8-bit codes stand for. `at` gives the dimensions in the order of their
// groups.
template <CacheType kType, typename Order>
void RoundToCodes(int head_dim, const Order& at, float* head) {
  using Coding = CacheCoding<kType>;
  for (int first = 0; first < head_dim; first += Coding::Group(head_dim)) {
    const int end = std::min(first + Coding::Group(head_dim), head_dim);
    float largest = 0;
    for (int i = first; i < end; ++i) largest = std::max(largest, std::abs(head[at(i)]));
    const uint16_t scale = Coding::Scale(largest);
    for (int i = first; i < end; ++i) {
      head[at(i)] = Coding::template Decode<FloatPair>(Coding::Encode(head[at(i)], scale), scale).low;
    }
  }
}

// Spoils `head`.
void CacheHead(const LayerCache& cache, const TokenPlace& place, int kv_head, bool value, float* head) {
  const AttentionShape& shape = cache.shape;
  const auto at = [&](int i) { return value ? i : shape.PairDimension(i / 2, i % 2); };
  const CacheType type = value ? shape.cache_types.values : shape.cache_types.keys;
  if (value) std::transform(head, head + shape.head_dim, head, CacheableValue);
  if (type == CacheType::kFp8) RoundToCodes<CacheType::kFp8>(shape.head_dim, at, head);
  if (type == CacheType::kInt8) RoundToCodes<CacheType::kInt8>(shape.head_dim, at, head);
  std::transform(head, head + shape.head_dim, cache.Row(place.pages, kv_head, value, place.position),
                 [](float number) { return static_cast<_Float16>(number); });
}

// Calls visit(offset from `first`, rows) for each page's part of the positions that the token sees, from
// `first` on.
template <typename Visit>
void ForEachRun(const LayerCache& cache, const TokenPlace& place, int kv_head, bool value, int first,
                const Visit& visit) {
  for (int begin = first; begin < place.end;) {
    const int end = std::min(RoundUp(begin + 1, kPageKeys), place.end);
    visit(begin - first, FloatRows{cache.Row(place.pages, kv_head, value, begin), FloatType::kF16,
                                   end - begin, cache.padded_dim()});
    begin = end;
  }
}

}  // namespace

void RotateQueries(const AttentionShape& shape, std::span<const float> norm, const float* cos_sin,
                   float* projected) {
  for (int i = 0; i < shape.heads; ++i) Rotate(shape, norm, cos_sin, projected + shape.QueryAt(i));
}

void CacheKeysAndValues(const LayerCache& cache, const TokenPlace& place, std::span<const float> key_norm,
                        const float* cos_sin, float* projected) {
  const AttentionShape& shape = cache.shape;
  std::vector<float> value(shape.head_dim);
  for (int i = 0; i < shape.kv_heads; ++i) {
    std::copy_n(projected + shape.ValueAt(i), shape.head_dim, value.begin());
    if (shape.value_norm) PlainRmsNorm(value, shape.norm_epsilon, value.data());
    CacheHead(cache, place, i, true, value.data());
    Rotate(shape, key_norm, cos_sin, projected + shape.KeyAt(i));
    CacheHead(cache, place, i, false, projected + shape.KeyAt(i));
  }
}

void Attend(const LayerCache& cache, const TokenPlace& place, int kv_head, std::span<const float> sinks,
            const float* projected, float* out) {
  const AttentionShape& shape = cache.shape;
  const int group = shape.group();
  const int64_t padded = cache.padded_dim();
  const int first = shape.FirstVisible(place.position);
  const int visible = place.end - first;
  const int64_t stride = RoundUp(visible + 1, kVectorFloats);
  const float root = std::sqrt(shape.scale_dim);

  std::vector<float> heads(group * padded);
  for (int h = 0; h < group; ++h) {
    std::copy_n(projected + shape.QueryAt(kv_head * group + h), shape.head_dim, &heads[h * padded]);
  }
  std::vector<float> scores(group * stride);
  ForEachRun(cache, place, kv_head, false, first, [&](int offset, const FloatRows& keys) {
    MultiplyRows(keys, heads.data(), group, &scores[offset], stride);
  });

  std::ranges::fill(heads, 0.0F);
  for (int h = 0; h < group; ++h) {
    const int head = kv_head * group + h;
    if (!sinks.empty()) scores[h * stride + visible] = sinks[head] * root;
    const float total = Exponentiate(&scores[h * stride], visible + (sinks.empty() ? 0 : 1), 1 / root);
    ForEachRun(cache, place, kv_head, true, first, [&](int offset, const FloatRows& values) {
      AddWeightedRows(values, &scores[h * stride + offset], &heads[h * padded]);
    });
    for (int i = 0; i < shape.head_dim; ++i) {
      const float gate = shape.gated ? Sigmoid(projected[shape.GateAt(head) + i]) : 1;
      out[head * shape.head_dim + i] = heads[h * padded + i] / total * gate;
    }
  }
}

}  // namespace iskra::cpu
