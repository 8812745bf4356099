// Bit fields, arranged so that one operation handles two weights.
#pragma once

#include <cstdint>

#include "kernels/layout/pair_math.h"
#include "kernels/layout/tile.h"

namespace iskra {

// Byte i of the result is the byte of `high:low` that nibble i of `selectors` names. If that nibble's top bit
// is set, it is eight copies of the named byte's top bit instead.
ISKRA_HD uint32_t PermuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
#else
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = (selectors & 4 ? high : low) >> selectors % 4 * 8 & 0xFF;
    result |= (selectors & 8 ? byte / 128 * 0xFF : byte) << 8 * i;
  }
#endif
  return result;
}

// (bits & mask) | others, or with ^ for |. Given two constants, the compiler would spend two instructions.
template <bool kToggles = false>
ISKRA_HD uint32_t MaskInto(uint32_t bits, uint32_t mask, uint32_t others) {
#ifdef __CUDA_ARCH__
  uint32_t merged;
  asm("lop3.b32 %0, %1, %2, %3, %4;"
      : "=r"(merged)
      : "r"(bits), "r"(mask), "r"(others), "n"(kToggles ? 0x6A : 0xEA));
  return merged;
#else
  return kToggles ? (bits & mask) ^ others : (bits & mask) | others;
#endif
}

inline constexpr uint32_t kHalvesSigns = 0x80008000;
// Twice 1024 in FP16, whose last mantissa bit is worth 1.
inline constexpr uint32_t kHalves1024 = 0x64006400;

// Twice the FP16 number 2^exponent.
template <typename Pair>
ISKRA_HD Pair PowerOfTwo(int exponent) {
  return Pair::FromHalves(((15U + exponent) << 10) * 0x10001);
}

// The magic-number conversion of integers to FP16: from 1024 + (field << bit) to field - zero, exactly.
template <typename Pair>
ISKRA_HD Pair Integers(uint32_t halves, int bit, int zero) {
  const uint32_t offset = 0x8000 | (25U - bit) << 10 | zero << bit;  // -(2^(10 - bit) + zero)
  return Pair::FromHalves(halves).TimesPlus(PowerOfTwo<Pair>(-bit), Pair::FromHalves(offset * 0x10001));
}

// A plane of kWidth-bit fields, two per pair. In every word, the low half belongs to the first member of some
// pairs and the high half to the second. So one mask puts two fields into the mantissas of two FP16 numbers.
template <int kWidth, int kPairs, int kOwners>
struct Plane : Words<kWidth * kPairs / 16, kOwners> {
  // Two owners with half a word each alternate in its bytes.
  static constexpr bool kSharesWord = kWidth * kPairs == 8;
  static constexpr int kBytes = kWidth * kPairs * kOwners / 4;

  static ISKRA_HD constexpr int Word(int pair) { return pair * kWidth / 16; }

  // Successive pairs lie four bits apart in every plane, so that one shift of the high plane serves two of
  // them.
  static ISKRA_HD constexpr int Bit(int pair) {
    if (kWidth >= 4) return pair * kWidth % 16;
    return pair * kWidth % 16 / 8 * 8 + pair % 2 * 4 + pair * kWidth % 8 / (2 * kWidth) * kWidth;
  }

  ISKRA_HD void Load(const uint8_t* base, int owner) {
    if constexpr (kSharesWord) {
      this->word[0] = LoadWord(base, owner / 2) >> owner % 2 * 8;
    } else {
      Plane::Words::Load(base, owner);
    }
  }

  ISKRA_HD void Store(uint8_t* base, int owner) const {
    if constexpr (kSharesWord) {
      base[owner / 2 * 4 + owner % 2] = this->word[0];
      base[owner / 2 * 4 + owner % 2 + 2] = this->word[0] >> 16;
    } else {
      Plane::Words::Store(base, owner);
    }
  }

  ISKRA_HD void Put(int pair, int side, uint32_t field) {
    this->word[Word(pair)] |= (field & ((1U << kWidth) - 1)) << (Bit(pair) + 16 * side);
  }

  // The word that has the pair's two fields, shifted so that they are at `bit` of each half.
  ISKRA_HD uint32_t Moved(int pair, int bit) const {
    const uint32_t source = this->word[Word(pair)];
    const int shift = Bit(pair) - bit;
    return shift >= 0 ? source >> shift : source << -shift;
  }

  // `others` with the pair's two fields placed at `bit` of each half.
  ISKRA_HD uint32_t Merge(int pair, int bit, uint32_t others) const {
    return MaskInto(Moved(pair, bit), ((1U << kWidth) - 1) * 0x10001U << bit, others);
  }
};

}  // namespace iskra
