#include "kernels/cpu/simd.h"

#include <algorithm>
#include <cmath>

// One target per vector width on x86; NEON on Arm, as arrays cannot hold SVE vectors.
#define HWY_DISABLED_TARGETS                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_NEON_BF16)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd.cc"
#include "hwy/foreach_target.h"
// foreach_target.h has to come first.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace iskra::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, kVectorFloats>;
using Vector = hn::Vec<Tag>;

template <typename T>
HWY_INLINE Vector LoadFloats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(Tag(), from);
  } else {
    return hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<T, Tag>(), from));
  }
}

template <int kRows, int kTokens, typename T>
HWY_INLINE void MultiplyBlock(const T* weights, const float* input, int64_t columns, float* out,
                              int64_t out_stride) {
  Vector sums[kRows * kTokens];
  for (Vector& sum : sums) sum = hn::Zero(Tag());
  for (int64_t column = 0; column < columns; column += hn::Lanes(Tag())) {
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const Vector weight = LoadFloats(weights + r * columns + column);
      HWY_UNROLL(4)
      for (int t = 0; t < kTokens; ++t) {
        sums[r * kTokens + t] =
            hn::MulAdd(weight, LoadFloats(input + t * columns + column), sums[r * kTokens + t]);
      }
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kTokens; ++i)
    out[i % kTokens * out_stride + i / kTokens] = hn::ReduceSum(Tag(), sums[i]);
}

template <int kRows, typename T>
HWY_INLINE void MultiplyBand(const T* weights, const float* input, int tokens, int64_t columns, float* out,
                             int64_t out_stride) {
  constexpr int kTokens = 3;  // With four rows, the sums fill 12 of AVX2's 16 registers.
  int t = 0;
  for (; t + kTokens <= tokens; t += kTokens) {
    MultiplyBlock<kRows, kTokens>(weights, input + t * columns, columns, out + t * out_stride, out_stride);
  }
  for (; t < tokens; ++t)
    MultiplyBlock<kRows, 1>(weights, input + t * columns, columns, out + t * out_stride, out_stride);
}

template <typename T>
void MultiplyTyped(const FloatRows& weights, const float* input, int tokens, float* out, int64_t out_stride) {
  const T* data = static_cast<const T*>(weights.data);
  const int64_t columns = weights.columns;
  int r = 0;
  for (; r + 4 <= weights.rows; r += 4)
    MultiplyBand<4>(data + r * columns, input, tokens, columns, out + r, out_stride);
  for (; r < weights.rows; ++r)
    MultiplyBand<1>(data + r * columns, input, tokens, columns, out + r, out_stride);
}

void MultiplyRows(const FloatRows& weights, const float* input, int tokens, float* out, int64_t out_stride) {
  switch (weights.type) {
    case FloatType::kF16:
      return MultiplyTyped<hwy::float16_t>(weights, input, tokens, out, out_stride);
    case FloatType::kBf16:
      return MultiplyTyped<hwy::bfloat16_t>(weights, input, tokens, out, out_stride);
    case FloatType::kF32:
      return MultiplyTyped<float>(weights, input, tokens, out, out_stride);
  }
}

void AddWeightedRows(const FloatRows& values, const float* probabilities, float* out) {
  const auto* data = static_cast<const hwy::float16_t*>(values.data);
  for (int64_t column = 0; column < values.columns; column += hn::Lanes(Tag())) {
    Vector sum = LoadFloats(out + column);
    for (int64_t r = 0; r < values.rows; ++r) {
      sum = hn::MulAdd(hn::Set(Tag(), probabilities[r]), LoadFloats(data + r * values.columns + column), sum);
    }
    hn::StoreU(sum, Tag(), out + column);
  }
}

float Exponentiate(float* scores, int count, float scale) {
  const Vector best = hn::Set(Tag(), *std::max_element(scores, scores + count));
  Vector sum = hn::Zero(Tag());
  for (int64_t i = 0; i < count; i += hn::Lanes(Tag())) {
    const Vector exponent = hn::Mul(hn::Sub(LoadFloats(scores + i), best), hn::Set(Tag(), scale));
    const Vector probability = hn::IfThenElseZero(hn::FirstN(Tag(), count - i), hn::Exp(Tag(), exponent));
    hn::StoreU(probability, Tag(), scores + i);
    sum = hn::Add(sum, probability);
  }
  return hn::ReduceSum(Tag(), sum);
}

// Unlike Min, it lets a NaN pass, and so reach the logits.
HWY_INLINE Vector AtMost(Vector value, Vector most) {
  return hn::IfThenElse(hn::Gt(value, most), most, value);
}

void GateInPlace(const Gating& gating, float* gate, const float* up, int count) {
  const Vector limit = hn::Set(Tag(), gating.limit);
  for (int64_t i = 0; i < count; i += hn::Lanes(Tag())) {
    const Vector value = AtMost(LoadFloats(gate + i), limit);
    const Vector slope =
        hn::MulAdd(hn::Mul(value, hn::Set(Tag(), gating.cubic)), value, hn::Set(Tag(), gating.slope));
    const Vector exponent = hn::Mul(value, hn::Neg(slope));
    const Vector decay = hn::Exp(Tag(), hn::Min(exponent, hn::Set(Tag(), 80.0F)));  // Exp overflows past 88.
    const Vector lowered = AtMost(hn::Neg(AtMost(LoadFloats(up + i), limit)), limit);
    hn::StoreU(hn::Mul(hn::Div(value, hn::Add(decay, hn::Set(Tag(), 1.0F))),
                       hn::Sub(hn::Set(Tag(), gating.up_offset), lowered)),
               Tag(), gate + i);
  }
}

void ApplyDeltaRule(const DeltaRule& rule, int rows, int columns, float* matrix, float* value) {
  const Vector decay = hn::Set(Tag(), rule.decay);
  for (int64_t column = 0; column < columns; column += hn::Lanes(Tag())) {
    Vector known = hn::Zero(Tag());
    for (int64_t r = 0; r < rows; ++r) {
      known = hn::MulAdd(hn::Set(Tag(), rule.key[r]), LoadFloats(matrix + r * columns + column), known);
    }
    const Vector change =
        hn::Mul(hn::NegMulAdd(decay, known, LoadFloats(value + column)), hn::Set(Tag(), rule.rate));
    Vector out = hn::Zero(Tag());
    for (int64_t r = 0; r < rows; ++r) {
      float* entries = matrix + r * columns + column;
      const Vector updated =
          hn::MulAdd(hn::Set(Tag(), rule.key[r]), change, hn::Mul(decay, LoadFloats(entries)));
      hn::StoreU(updated, Tag(), entries);
      out = hn::MulAdd(hn::Set(Tag(), rule.query[r]), updated, out);
    }
    hn::StoreU(out, Tag(), value + column);
  }
}

}  // namespace iskra::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace iskra::cpu {

HWY_EXPORT(MultiplyRows);
HWY_EXPORT(AddWeightedRows);
HWY_EXPORT(Exponentiate);
HWY_EXPORT(GateInPlace);
HWY_EXPORT(ApplyDeltaRule);

void MultiplyRows(const FloatRows& weights, const float* input, int tokens, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(MultiplyRows)(weights, input, tokens, out, out_stride);
}

void AddWeightedRows(const FloatRows& values, const float* probabilities, float* out) {
  HWY_DYNAMIC_DISPATCH(AddWeightedRows)(values, probabilities, out);
}

float Exponentiate(float* scores, int count, float scale) {
  return HWY_DYNAMIC_DISPATCH(Exponentiate)(scores, count, scale);
}

void GateInPlace(const Gating& gating, float* gate, const float* up, int count) {
  HWY_DYNAMIC_DISPATCH(GateInPlace)(gating, gate, up, count);
}

void ApplyDeltaRule(const DeltaRule& rule, int rows, int columns, float* matrix, float* value) {
  HWY_DYNAMIC_DISPATCH(ApplyDeltaRule)(rule, rows, columns, matrix, value);
}

}  // namespace iskra::cpu
#endif
