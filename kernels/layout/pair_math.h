// The two arithmetics that a layout dequantizes in: FP32, which is exact, and FP16 for the tensor cores.
#pragma once

#include <cstdint>

#include "kernels/layout/host_device.h"

namespace iskra {

struct FloatPair {
  float low;
  float high;

  static ISKRA_HD FloatPair FromHalves(uint32_t bits) { return {HalfToFloat(bits), HalfToFloat(bits >> 16)}; }
  static ISKRA_HD FloatPair FromFloats(float low, float high) { return {low, high}; }
  ISKRA_HD FloatPair Spread(int side) const {
    return side == 0 ? FloatPair{low, low} : FloatPair{high, high};
  }
  ISKRA_HD FloatPair Plus(int a) const { return {low + static_cast<float>(a), high + static_cast<float>(a)}; }
  ISKRA_HD FloatPair Times(FloatPair a) const { return {low * a.low, high * a.high}; }
  ISKRA_HD FloatPair TimesPlus(FloatPair a, FloatPair b) const {
#ifdef __CUDA_ARCH__
    return {fmaf(low, a.low, b.low),
            fmaf(high, a.high, b.high)};  // The same, as every product here is exact.
#else
    return {low * a.low + b.low, high * a.high + b.high};
#endif
  }
};

#ifdef __CUDACC__
struct HalfPair {
  half2 value;

  static __device__ HalfPair FromHalves(uint32_t bits) { return {reinterpret_cast<const half2&>(bits)}; }
  static __device__ HalfPair FromFloats(float low, float high) { return {__floats2half2_rn(low, high)}; }
  __device__ HalfPair Spread(int side) const {
    return {side == 0 ? __low2half2(value) : __high2half2(value)};
  }
  __device__ HalfPair Plus(int a) const { return {a == 0 ? value : __hadd2_rn(value, __float2half2_rn(a))}; }
  __device__ HalfPair Times(HalfPair a) const { return {__hmul2_rn(value, a.value)}; }
  __device__ HalfPair TimesPlus(HalfPair a, HalfPair b) const { return {__hfma2(value, a.value, b.value)}; }
  __device__ uint32_t bits() const { return reinterpret_cast<const uint32_t&>(value); }
};
#endif

}  // namespace iskra
