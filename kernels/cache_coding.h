// KV cache quantization to FP8 and INT8. A group of a head's values shares a scale that follows from their
// largest magnitude. Keys are grouped in the order of AttentionShape::PairDimension, and values in their own.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/attention_shape.h"
#include "kernels/cache_type.h"
#include "kernels/layout/pair_math.h"

namespace iskra {

template <CacheType kType>
struct CacheCoding {
  static_assert(kType != CacheType::kF16);
  static constexpr bool kFloat = kType == CacheType::kFp8;

  // The last group of a head may be short.
  static ISKRA_HD constexpr int Group(int head_dim) { return kFloat ? SliceDim(head_dim) : 32; }

  // FP16 bits. Whatever it is given, no code times this scale overflows FP16.
  static ISKRA_HD uint16_t Scale(float largest) {
    const float scale = fminf(largest, 60000) / kLargestCode;
#ifdef __CUDACC__
    return __half_as_ushort(__float2half_rn(scale));
#else
    return std::bit_cast<uint16_t>(static_cast<_Float16>(scale));
#endif
  }

  static ISKRA_HD uint32_t Encode(float value, uint16_t scale) {
    const float ratio =
        scale == 0 ? 0 : fminf(fmaxf(value / HalfToFloat(scale), -kLargestCode), kLargestCode);
    if constexpr (kFloat) {
      // This gives FP32's exponent the bias of FP16's, so that subnormal codes need no case of their own.
      const float rebased = ratio * 0x1p-112F;
      uint32_t bits = 0;
      memcpy(&bits, &rebased, sizeof(bits));
      return (bits >> 24 & 0x80) | ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20 & 0x7F);
    }
    return static_cast<uint32_t>(rintf(ratio) + 128);
  }

  // Each half of `codes` has a code in its low byte, and zeros above.
  template <typename Pair>
  static ISKRA_HD Pair Decode(uint32_t codes, uint16_t scale) {
    const Pair scales = Pair::FromHalves(scale * 0x10001U);
    if constexpr (kFloat) return Pair::FromHalves((codes << 7) + (codes << 7 & 0x40004000)).Times(scales);
    return Pair::FromHalves(codes | 0x64006400)  // 1024 + code
        .TimesPlus(Pair::FromHalves(0x3C003C00), Pair::FromHalves(0xE480E480))
        .Times(scales);
  }

 private:
  // An E4M3 number's fields, moved to their places in FP16, read as 1/256 of it.
  static constexpr float kLargestCode = kFloat ? 448.0F / 256 : 127;
};

}  // namespace iskra
