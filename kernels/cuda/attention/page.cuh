// One head's keys, or its values, in a page of the KV cache. In FP16 they are an Operand of 64 rows. In 8
// bits each slice is rows of codes and then rows of scales, and becomes its part of that Operand in shared
// memory.
#pragma once

#include "kernels/cache_coding.h"
#include "kernels/cuda/attention/head.cuh"
#include "kernels/cuda/common/ring.cuh"

namespace iskra::cuda {

template <int kDim>
inline constexpr int kSlices = kDim / SliceDim(kDim);

// A stage of the ring holds one slice.
template <int kDim>
inline constexpr int kStageBytes = SliceBytes(CacheType::kF16, kDim);

// Without kNarrow, both types are FP16.
template <int kDim, bool kNarrow>
class CachedPage {
 public:
  static __device__ CacheType Type(const AttentionArgs& args, bool values) {
    return !kNarrow ? CacheType::kF16 : values ? args.shape.cache_types.values : args.shape.cache_types.keys;
  }

  __device__ CachedPage(const AttentionArgs& args, int page, int kv_head, bool values)
      : type_(Type(args, values)) {
    const int key_bytes = PageBytes(Type(args, false), kDim);
    data_ = args.cache + (values ? key_bytes : 0) +
            (static_cast<int64_t>(page) * args.shape.kv_heads + kv_head) *
                (key_bytes + PageBytes(Type(args, true), kDim));
  }

  __device__ void Fetch(const Ring& ring, uint32_t stage, int slice, Reuse reuse) const {
    ring.Fill(stage, Slice(slice), SliceBytes(type_, kDim), reuse);
  }

  // A warp caches a head, and leaves it as it will be read.
  __device__ void Store(Head<kDim>& head, int row) const {
    if (type_ == CacheType::kF16) return head.Store({data_, kPageKeys}, row);
    type_ == CacheType::kFp8 ? Encode<CacheCoding<CacheType::kFp8>>(head, row)
                             : Encode<CacheCoding<CacheType::kInt8>>(head, row);
  }

  // The block's first kWarps warps dequantize a fetched slice to an Operand, in place.
  template <int kWarps>
  static __device__ void Expand(CacheType type, uint8_t* stage) {
    if (type == CacheType::kF16) return;
    type == CacheType::kFp8 ? Decode<CacheCoding<CacheType::kFp8>, kWarps>(stage)
                            : Decode<CacheCoding<CacheType::kInt8>, kWarps>(stage);
  }

 private:
  static constexpr int kSliceDim = SliceDim(kDim);

  __device__ uint8_t* Slice(int slice) const { return data_ + slice * SliceBytes(type_, kDim); }

  template <typename Coding>
  static __device__ uint16_t& ScaleOf(uint8_t* slice, unsigned value) {
    return reinterpret_cast<uint16_t*>(slice + kPageKeys * kSliceDim)[value / Coding::Group(kDim)];
  }

  template <typename Coding>
  __device__ void Encode(Head<kDim>& head, int row) const {
    constexpr int kPairs = Head<kDim>::kLanePairs;
    constexpr int kSlicePairs = kPairs / kSlices<kDim>;
    constexpr bool kWhole = Coding::Group(kDim) == kSliceDim;
    FloatPair values[kPairs];
    float largest[kPairs] = {};
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      values[i] = FloatPair::FromHalves(head.pairs[i]);
      float& most = largest[kWhole ? i / kSlicePairs : i];
      most = fmaxf(most, fmaxf(fabsf(values[i].low), fabsf(values[i].high)));
    }
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const uint16_t scale = Coding::Scale(
          LaneMax<kWhole ? kLanes : Coding::Group(kDim) / 2>(largest[kWhole ? i / kSlicePairs : i]));
      const uint32_t low = Coding::Encode(values[i].low, scale);
      const uint32_t high = Coding::Encode(values[i].high, scale);
      uint8_t* slice = Slice(i / kSlicePairs);
      const int value = row * kSliceDim + 2 * (LaneIndex() + i % kSlicePairs * kLanes);
      *reinterpret_cast<uint16_t*>(slice + value) = low | high << 8;
      if (value % Coding::Group(kDim) == 0) ScaleOf<Coding>(slice, value) = scale;
      head.pairs[i] = Coding::template Decode<HalfPair>(low | high << 16, scale).bits();
    }
  }

  template <typename Coding, int kWarps>
  static __device__ void Decode(uint8_t* stage) {
    constexpr int kValues = kPageKeys * kSliceDim;
    constexpr int kStep = 8 * kWarps * kLanes;
    uint2 codes[CeilDiv(kValues, kStep)];
    uint16_t scales[CeilDiv(kValues, kStep)];
#pragma unroll
    for (int i = 0; i * kStep < kValues; ++i) {
      const unsigned value = min(i * kStep + 8 * threadIdx.x, kValues - 8U);
      codes[i] = *reinterpret_cast<const uint2*>(stage + value);
      scales[i] = ScaleOf<Coding>(stage, value);
    }
    SyncWarps<kWarps>();
#pragma unroll
    for (int i = 0; i * kStep < kValues; ++i) {
      const unsigned value = i * kStep + 8 * threadIdx.x;
      const auto pair = [&](uint32_t word, uint32_t bytes) {
        return Coding::template Decode<HalfPair>(__byte_perm(word, 0, bytes), scales[i]).bits();
      };
      if (kValues % kStep != 0 && value >= kValues) break;
      Operand{stage, kPageKeys}.At<uint4>(value / kSliceDim, value % kSliceDim) = {
          pair(codes[i].x, 0x4140), pair(codes[i].x, 0x4342), pair(codes[i].y, 0x4140),
          pair(codes[i].y, 0x4342)};
    }
    FenceStoresBeforeCopies();
    SyncWarps<kWarps>();
  }

  CacheType type_;
  uint8_t* data_;
};

// Calls function(padded head size, whether a cache type is narrow), both as constants.
template <typename Function>
void VisitPageShape(const AttentionShape& shape, const Function& function) {
  const auto with = [&](auto dim) {
    shape.cache_types == CacheTypes{} ? function(dim, std::false_type{}) : function(dim, std::true_type{});
  };
  const int padded = PaddedHeadDim(shape.head_dim);
  if (padded == 64) return with(std::integral_constant<int, 64>{});
  if (padded == 128) return with(std::integral_constant<int, 128>{});
  if (padded == 256) return with(std::integral_constant<int, 256>{});
  with(std::integral_constant<int, kMaxHeadDim>{});
}

}  // namespace iskra::cuda
