// Unquantized weights: FP16 and BF16.
#pragma once

#include <cstdint>

#include "kernels/layout/pair_math.h"
#include "kernels/layout/tile.h"

namespace iskra {

enum class FloatType : uint8_t { kF16, kBf16, kF32 };

template <FloatType kType>
struct FloatLayout {
  using Lane = Words<kLanePairs, kLanes>;

  static ISKRA_HD constexpr TileBytes Bytes() { return {0, Lane::kBytes}; }

  static ISKRA_HD Lane Load(const uint8_t* /*header*/, const uint8_t* tile, int lane) {
    Lane held;
    held.Load(tile, lane);
    return held;
  }

  template <typename Pair>
  static ISKRA_HD Pair Decode(const Lane& held, int pair) {
    const uint32_t bits = held.word[pair];
    if constexpr (kType == FloatType::kF16) {
      return Pair::FromHalves(bits);
    } else {
      return Pair::FromFloats(BitsToFloat(bits << 16), BitsToFloat(bits & 0xFFFF0000));
    }
  }

  template <typename Get>
  static ISKRA_HD void Pack(const Get& get, int lane, uint8_t* /*header*/, uint8_t* tile) {
    Lane held{};
    ForEachCode(get, lane, [&](int pair, int side, uint32_t code) { held.word[pair] |= code << 16 * side; });
    held.Store(tile, lane);
  }
};

}  // namespace iskra
