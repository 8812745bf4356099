// What prefill and decode attention have in common: QK-norm and RoPE before, the sink and the gate after.
#pragma once

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/common/warp.cuh"
#include "kernels/cuda/softmax/online_softmax.cuh"

namespace iskra::cuda {

// The softmax scale, times log2(e) for Exp2.
__device__ inline float ScoreScale(const AttentionShape& shape) { return rsqrtf(shape.scale_dim) * kLog2E; }

__device__ inline const float* Projected(const AttentionArgs& args, int row) {
  return args.projected + static_cast<int64_t>(row) * args.shape.projected();
}

// A head in FP16, spread over a warp: lane l has pairs l, l + 32, ...
template <int kDim>
struct Head {
  static constexpr int kLanePairs = kDim / 2 / kLanes;
  uint32_t pairs[kLanePairs];

  __device__ void Store(const Operand& to, int row) const {
#pragma unroll
    for (int i = 0; i < kLanePairs; ++i) to.At<uint32_t>(row, 2 * (LaneIndex() + i * kLanes)) = pairs[i];
  }
};

enum class HeadKind : uint8_t { kQuery, kKey, kValue };

// Makes a Head from the projection in three steps. The first reads only weights, and the second only starts
// loads.
template <int kDim>
class HeadMaker {
 public:
  __device__ HeadMaker(const AttentionArgs& args, HeadKind kind, int row, int head)
      : shape_(args.shape), is_value_(kind == HeadKind::kValue) {
    const float* norm = kind == HeadKind::kQuery ? args.query_norm : is_value_ ? nullptr : args.key_norm;
    normalizes_ = is_value_ ? shape_.value_norm : norm != nullptr;
    source_ = Projected(args, row) + (kind == HeadKind::kQuery ? shape_.QueryAt(head)
                                      : is_value_              ? shape_.ValueAt(head)
                                                               : shape_.KeyAt(head));
    cos_sin_source_ = (kind == HeadKind::kQuery ? args.query_cos_sin : args.key_cos_sin) +
                      row * args.cos_sin_stride + LaneIndex();
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      weights_[i] = {1, 1};
      if (norm != nullptr && Has(i))
        weights_[i] = {__ldg(norm + Dimension(i, 0)), __ldg(norm + Dimension(i, 1))};
    }
  }

  __device__ HeadMaker& Fetch() {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (Has(i)) values_[i] = {__ldcg(source_ + Dimension(i, 0)), __ldcg(source_ + Dimension(i, 1))};
      cos_sin_[i] = {1, 0};
      if (Pair(i) < shape_.rotary_pairs) cos_sin_[i] = __ldcg(cos_sin_source_ + i * kLanes);
    }
    return *this;
  }

  __device__ Head<kDim> Finish() const {
    float factor = 1;
    if (normalizes_) {
      float squares = 0;
#pragma unroll
      for (const float2 value : values_) squares += value.x * value.x + value.y * value.y;
      factor =
          rsqrtf(__fdividef(LaneSum(squares), static_cast<float>(shape_.head_dim)) + shape_.norm_epsilon);
    }
    Head<kDim> head;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float first = values_[i].x * factor * weights_[i].x;
      const float second = values_[i].y * factor * weights_[i].y;
      head.pairs[i] = is_value_ ? PackHalves(CacheableValue(first), CacheableValue(second))
                                : PackHalves(first * cos_sin_[i].x - second * cos_sin_[i].y,
                                             second * cos_sin_[i].x + first * cos_sin_[i].y);
    }
    return head;
  }

 private:
  static constexpr int kPairs = Head<kDim>::kLanePairs;

  static __device__ int Pair(int i) { return LaneIndex() + i * kLanes; }
  __device__ bool Has(int i) const { return 2 * Pair(i) < shape_.head_dim; }
  __device__ int Dimension(int i, int side) const {
    return is_value_ ? 2 * Pair(i) + side : shape_.PairDimension(Pair(i), side);
  }

  const AttentionShape& shape_;
  bool is_value_;
  bool normalizes_;
  const float* source_;
  const float2* cos_sin_source_;
  float2 weights_[kPairs];
  float2 values_[kPairs] = {};
  float2 cos_sin_[kPairs] = {};
};

// Writes a query's result.
class AttendedWriter {
 public:
  __device__ AttendedWriter(const AttentionArgs& args, int row, int head)
      : args_(args),
        row_(row),
        head_(head),
        sink_(args.sinks != nullptr ? __ldg(args.sinks + head) : -INFINITY) {}

  // What normalizes the query's output.
  __device__ float Factor(const OnlineSoftmax<>& softmax) const {
    return __fdividef(1, softmax.SumWithSink(sink_));
  }

  // For this dimension and the next, as in Write.
  __device__ float2 Gates(int dimension) const {
    if (!args_.shape.gated || dimension >= args_.shape.head_dim) return {};
    return __ldcg(
        reinterpret_cast<const float2*>(Projected(args_, row_) + args_.shape.GateAt(head_) + dimension));
  }

  __device__ void Write(int dimension, float2 sums, float2 gates, float factor) const {
    if (args_.shape.gated) sums = {sums.x * Sigmoid(gates.x), sums.y * Sigmoid(gates.y)};
    if (dimension < args_.shape.head_dim)
      args_.output.At<uint32_t>(row_, head_ * args_.shape.head_dim + dimension) =
          PackHalves(sums.x * factor, sums.y * factor);
  }

 private:
  const AttentionArgs& args_;
  int row_;
  int head_;
  float sink_;
};

}  // namespace iskra::cuda
