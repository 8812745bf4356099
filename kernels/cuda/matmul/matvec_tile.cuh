// A warp's step in the matvec: one tile of each of kStrips strips, times up to 8 * kTokenGroups tokens.
//
// FP16 arithmetic shares its pipe with mma.sync, and for the narrowest weights takes longer than reading
// them. So a layout with few scales may send its codes to the tensor cores as they are, and each scale to
// the FP32 sum of its group.
#pragma once

#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/matmul/epilogue.cuh"
#include "kernels/cuda/matmul/fragment.cuh"

namespace iskra::cuda {

// What the sums of MultiplyTiles must be multiplied by; `side` is 0 for a strip's first eight rows.
template <typename Layout>
__device__ constexpr float SumUnit(int side) {
  if constexpr (ScalesSums<Layout>) return Layout::RawUnit(side);
  return 1;
}

template <ScaleCoding kCoding>
__device__ inline FloatPair FloatScales(const Scales<kCoding>& scales, int group) {
  if constexpr (Scales<kCoding>::kNested)
    return FloatPair::FromHalves(scales.template Factor<HalfPair>(group, 0).bits());
  return scales.template Factor<FloatPair>(group, 0);
}

// An A operand of minus the raw codes' zero point. As a constant, it would be set anew for each product.
template <typename Layout>
struct MinusZero {
  uint32_t a[4];

  __device__ explicit MinusZero([[maybe_unused]] int lane) {
    if constexpr (ScalesSums<Layout>) {
#pragma unroll
      for (int i = 0; i < 4 && Layout::RawZero(0) != 0; ++i)
        a[i] = KeepInRegister((0x8000U | Layout::RawZero(i % 2)) * 0x10001 + (lane >> (5 + i)));
    }
  }
};

// The tokens' 64 columns, fetched 32 at a time.
template <int kTokenGroups>
struct InputFragments {
  uint32_t stage;
  const int* offsets;  // Of the lane's row for ldmatrix, in the first 32 columns.
  uint32_t b[kTokenGroups][2][4];

  __device__ void Reach(int step) {
#pragma unroll
    for (int e = 0; e < kTokenGroups && step % 2 == 0; ++e)
      LoadMatrices(b[e][step / 2], stage + (offsets[e] ^ step * 32));
  }

  __device__ void Multiply(float (&sums)[kTokenGroups][4], const uint32_t (&a)[4], int step) const {
#pragma unroll
    for (int e = 0; e < kTokenGroups; ++e)
      Mma(sums[e], a, b[e][step / 2][step % 2 * 2], b[e][step / 2][step % 2 * 2 + 1]);
  }
};

template <typename Layout, int kStrips, int kTokenGroups>
  requires(!ScalesSums<Layout>)
__device__ __forceinline__ void MultiplyTiles(const typename Layout::Lane (&held)[kStrips],
                                              const MinusZero<Layout>& minus_zero,
                                              InputFragments<kTokenGroups> input,
                                              float (*sums)[kTokenGroups][4]) {
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    input.Reach(step);
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      uint32_t a[4];
      DequantizeFragment<Layout>(held[s], step, a);
      input.Multiply(sums[s], a, step);
    }
  }
}

template <typename Layout, int kStrips, int kTokenGroups>
  requires ScalesSums<Layout>
__device__ __forceinline__ void MultiplyTiles(const typename Layout::Lane (&held)[kStrips],
                                              const MinusZero<Layout>& minus_zero,
                                              InputFragments<kTokenGroups> input,
                                              float (*sums)[kTokenGroups][4]) {
  constexpr int kGroups = Layout::TileScales::kGroups;
  constexpr int kSteps = 4 / kGroups;
  // A short chain of products can start from those of the zero point. A long one would wait too long for
  // them.
  constexpr bool kAddsZeros = Layout::RawZero(0) != 0 && kGroups == 1;

  constexpr int kAtOnce = kTokenGroups < 2 ? kTokenGroups : 2;  // As many as the registers hold.
#pragma unroll
  for (int first = 0; first < kTokenGroups; first += kAtOnce) {
    InputFragments<kAtOnce> some{input.stage, input.offsets + first};

#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      float zeros[kAtOnce][4] = {};  // The products of minus the zero point, which all strips share.
#pragma unroll
      for (int step = group * kSteps; step < (group + 1) * kSteps; ++step) {
        some.Reach(step);
        if (Layout::RawZero(0) != 0) some.Multiply(zeros, minus_zero.a, step);
      }
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        float products[kAtOnce][4] = {};
        if (!kAddsZeros) memcpy(products, zeros, sizeof(zeros));
#pragma unroll
        for (int step = group * kSteps; step < (group + 1) * kSteps; ++step) {
          uint32_t a[4];
#pragma unroll
          for (int i = 0; i < 4; ++i) a[i] = Layout::Raw(held[s], 4 * step + i);
          some.Multiply(products, a, step);
        }
        const FloatPair scale = FloatScales(held[s].scales, group);
#pragma unroll
        for (int i = 0; i < 4 * kAtOnce; ++i) {
          float& sum = sums[s][first + i / 4][i % 4];
          float product = products[i / 4][i % 4];
          if (kAddsZeros) product += zeros[i / 4][i % 4];
          sum = fmaf(i % 4 < 2 ? scale.low : scale.high, product, sum);
        }
      }
    }
  }
}

}  // namespace iskra::cuda
