// The two halves of a SplitNorm (fused add and RMSNorm), as the matvec does them.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/matmul/matmul.h"

namespace iskra::cuda {

__device__ inline int SquaresStride(const SplitNorm& norm) {
  return RoundUp(norm.columns, kTileColumns) / kTileRows;
}

// Adds to rows `output` and `output` + 8 of the residuals of a token and of every eighth after it, up to
// `end_token`, and begins their norms.
template <int kTokenGroups>
struct ResidualUpdate {
  float residual[kTokenGroups][2];
  float weights[2];
  float inverse_rms[kTokenGroups];

  // For one token and eight rows.
  static __device__ void Prefetch(const MatmulArgs& args, int token, int output) {
    PrefetchToL1(args.norm.weights + output);
    PrefetchToL2(args.values + token * args.stride + output);
  }

  __device__ void Fetch(const MatmulArgs& args, int token, int end_token, int output) {
#pragma unroll
    for (int side = 0; side < 2; ++side) weights[side] = __ldg(args.norm.weights + output + 8 * side);
#pragma unroll
    for (int e = 0; e < kTokenGroups; ++e) {
      const int own = min(token + 8 * e, end_token - 1);
      inverse_rms[e] = __ldcg(args.norm.inverse_rms + own);
#pragma unroll
      for (int side = 0; side < 2; ++side)
        residual[e][side] = __ldcg(args.values + own * args.stride + output + 8 * side);
    }
  }

  // Residual and weights are padded with zeros to whole tiles. All lanes call it, with or without work.
  // A strip's rows are kRowLanes apart.
  template <int kRowLanes>
  __device__ void Apply(const MatmulArgs& args, int token, int end_token, int output,
                        const float2 (&products)[kTokenGroups]) const {
    const SplitNorm& norm = args.norm;
    float scales[kTokenGroups];
    float squares[kTokenGroups] = {};
#pragma unroll
    for (int e = 0; e < kTokenGroups; ++e) {
      scales[e] =
          __uint_as_float(__float_as_uint(inverse_rms[e] * 0x1p-10F * norm.weight_scale) & 0x7F800000);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const int column = output + 8 * side;
        const float value =
            column < norm.columns ? residual[e][side] + (side == 0 ? products[e].x : products[e].y) : 0;
        squares[e] += value * value;
        if (token + 8 * e >= end_token) continue;
        args.values[(token + 8 * e) * args.stride + column] = value;
        (&args.output.At<half>(token, column))[8 * e * kTileColumns] =
            __float2half_rn(value * weights[side] * scales[e]);
      }
    }
#pragma unroll
    for (float& sum : squares) sum = LaneSum<8 * kRowLanes, kRowLanes>(sum);
    if (output % kTileRows != 0) return;
#pragma unroll
    for (int e = 0; e < kTokenGroups && token + 8 * e < end_token; ++e) {
      norm.squares[(token + 8 * e) * SquaresStride(norm) + output / kTileRows] = squares[e];
      if (output == 0) norm.scales[token + 8 * e] = scales[e];
    }
  }
};

inline constexpr int kFactorTokens = kLanes / 4;

// A warp writes the factors that scale the sums of kFactorTokens tokens: the end of a split norm, or else
// the input's own scale. One block `records` the norm's results.
__device__ inline void WriteTokenFactors(const MatmulArgs& args, int first_token, bool records,
                                         float* factors) {
  const SplitNorm& norm = args.norm;
  const int lane = LaneIndex();
  const int token = min(first_token + lane / 4, args.input.rows - 1);
  const bool writes = lane % 4 == 0 && token == first_token + lane / 4;
  if (norm.squares == nullptr || args.epilogue == Epilogue::kAccumulate) {
    if (writes) factors[token] = __fdividef(1, args.input_scale);
    return;
  }
  constexpr int kBatch = 16;
  const int quads = SquaresStride(norm) / 4;
  const auto* squares = reinterpret_cast<const float4*>(norm.squares) + token * quads;
  const float scale = __ldcg(norm.scales + token);
  float sum = 0;
#pragma unroll 1
  for (int first = lane % 4; first < quads; first += 4 * kBatch) {
    float4 loaded[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      loaded[i] = first + 4 * i < quads ? __ldcg(squares + first + 4 * i) : float4{};
#pragma unroll
    for (const float4 four : loaded) sum += (four.x + four.y) + (four.z + four.w);
  }
  const float inverse_rms =
      rsqrtf(__fdividef(LaneSum<4>(sum), static_cast<float>(norm.columns)) + norm.epsilon);
  if (!writes) return;
  const float factor = __fdividef(inverse_rms, scale);
  factors[token] = factor;
  if (records) norm.inverse_rms[token] = inverse_rms, norm.factors[token] = factor;
}

}  // namespace iskra::cuda
