// The fused epilogues of Matvec and Gemm: scale and bias, then a store, a residual add or SwiGLU/GeGLU.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/matmul/matmul.h"

namespace iskra::cuda {

// act_and_mul: SwiGLU or GeGLU, times kGatedScale.
__device__ inline half GatedActivation(const Gating& gating, float gate, float up) {
  gate = fminf(gate, gating.limit);
  up = fminf(fmaxf(up, -gating.limit), gating.limit);
  return __float2half_rn(gate * Sigmoid(gate, fmaf(gating.cubic * gate, gate, gating.slope)) *
                         fmaf(up, kGatedScale, gating.up_offset * kGatedScale));
}

// The per-channel scale and bias of rows `row` (below 8) and `row` + 8 of a strip.
struct RowAffine {
  float2 sides[2] = {{1, 0}, {1, 0}};

  // `strip` counts through all experts.
  static __device__ void Prefetch(const PackedPart& part, int strip, int row) {
    if (part.affine != nullptr) PrefetchToL1(part.affine + strip * kTileRows + 2 * row);
  }
  __device__ void Fetch(const PackedPart& part, int strip, int row) {
#pragma unroll
    for (int side = 0; side < 2 && part.affine != nullptr; ++side)
      sides[side] = __ldg(part.affine + strip * kTileRows + row + 8 * side);
  }

  __device__ float Apply(int side, float sum, float factor) const {
    return fmaf(sum, factor * sides[side].x, sides[side].y);
  }
};

// Writes the products of those two rows, for a token and every eighth after it, up to `end_token`.
template <Epilogue kKind>
class ProductWriter {
 public:
  __device__ ProductWriter(const MatmulArgs& args, const PackedPart& part, int token, int end_token,
                           int strip, int row)
      : gating_(args.gating) {
    const int output = strip * (kKind == Epilogue::kGatePairs ? 8 : kTileRows) + row;
    gated_ = &args.output.At<half>(token, output);
    values_ = args.values + static_cast<int64_t>(token) * args.stride + part.first_output + output;
    stride_ = 8 * args.stride;
#pragma unroll
    for (int side = 0; side < 2; ++side)
      tokens_[side] = output + 8 * side < part.outputs ? end_token - token : 0;
  }

  __device__ void Write(int token_group, float low, float high) const {
    if constexpr (kKind == Epilogue::kGatePairs) {
      const half gated = GatedActivation(gating_, low, high);
      if (8 * token_group < tokens_[0]) gated_[8 * token_group * kTileColumns] = gated;
    } else {
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        float* value = values_ + token_group * stride_ + 8 * side;
        const float product = side == 0 ? low : high;
        if (8 * token_group >= tokens_[side]) continue;
        if constexpr (kKind == Epilogue::kStore) {
          *value = product;
        } else {
          atomicAdd(value, product);  // Only to spare the wait for a load: no other thread adds here.
        }
      }
    }
  }

 private:
  const Gating& gating_;
  half* gated_;
  float* values_;
  int stride_;
  int tokens_[2];  // How many follow, or none for a row past the matrix's edge.
};

__device__ inline ExpertGroup ReadGroup(const ExpertWork& work, int index) {
  const ExpertGroup& group = work.groups[index];
  return {__ldcg(&group.expert), __ldcg(&group.first_row), __ldcg(&group.rows)};
}

template <Epilogue kKind>
using EpilogueConstant = std::integral_constant<Epilogue, kKind>;

// Calls function(EpilogueConstant<kind>{}).
template <typename Function>
__device__ inline void VisitEpilogue(Epilogue kind, const Function& function) {
  using enum Epilogue;
  TypeList<EpilogueConstant<kStore>, EpilogueConstant<kAccumulate>, EpilogueConstant<kGatePairs>>::Visit(
      static_cast<int>(kind), function);
}

}  // namespace iskra::cuda
