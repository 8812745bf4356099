// Group-wise integer quantization, from INT1 to INT8, K-quants included: value = scale * (code - zero) +
// bias. A single bit counts double, and so gives -1 or 1.
//
// A tile holds a plane of low bits, a plane of high bits if the width needs one, and then the scales.
#pragma once

#include <cstdint>

#include "kernels/layout/scales.h"

namespace iskra {

template <int kBits, int kZeroCode, ScaleCoding kScaleCoding>
struct IntegerLayout {
  using TileScales = Scales<kScaleCoding>;
  static constexpr int kZero = kZeroCode;
  static constexpr bool kBiased = kScaleCoding.biased;
  static constexpr bool kScalesSums = TileScales::kGroups == 1 && !kBiased;
  static constexpr int kLowBits = std::bit_floor(unsigned{kBits});
  static constexpr int kHighBits = kBits - kLowBits;
  static constexpr int kShift = kBits == 1 ? 1 : 0;

  struct Lane {
    Plane<kLowBits, kLanePairs, kLanes> low;
    Plane<kHighBits, kLanePairs, kLanes> high;
    TileScales scales;
  };

  static constexpr int kHighOffset = decltype(Lane::low)::kBytes;
  static constexpr int kScalesOffset = kHighOffset + decltype(Lane::high)::kBytes;

  static ISKRA_HD constexpr TileBytes Bytes() { return TileScales::BytesAfter(kScalesOffset); }

  static ISKRA_HD Lane Load(const uint8_t* header, const uint8_t* tile, int lane) {
    Lane held;
    held.low.Load(tile, lane);
    held.high.Load(tile + kHighOffset, lane);
    held.scales.Load(header, tile + kScalesOffset, lane);
    return held;
  }

  static ISKRA_HD uint32_t Raw(const Lane& held, int pair) { return Codes(held, pair, RowBit(pair % 2), 0); }
  static ISKRA_HD constexpr uint32_t RawZero(int side) { return kZero << RowBit(side); }
  static ISKRA_HD constexpr float RawUnit(int side) { return 1 << (24 - RowBit(side)); }

  template <typename Pair>
  static ISKRA_HD Pair Decode(const Lane& held, int pair) {
    const int found_at = held.low.Bit(pair) % 8;
    const int bit = found_at > 0 ? found_at - kShift : 0;
    const uint32_t halves = Codes(held, pair, bit, kHalves1024);
    const int group = TileScales::GroupOf(pair);
    const Pair scale = held.scales.template Of<Pair>(pair);
    if constexpr (!kBiased) {
      return Integers<Pair>(halves, bit, kZero).Times(scale);
    } else if constexpr (TileScales::kNested) {
      return Integers<Pair>(halves, bit, kZero)
          .TimesPlus(scale, held.scales.template Factor<Pair>(group, 1).Spread(pair % 2));
    } else {
      const uint32_t offsets = held.scales.Halves(group, 1);
      const uint32_t is_zero_point = ZeroPointMask(offsets);
      const Pair zeros =
          Pair::FromHalves(MaskInto(offsets & is_zero_point, 0x01FF01FF, kHalves1024 | kHalvesSigns))
              .Plus(1024 - (1024 >> bit));
      return Pair::FromHalves(halves)
          .TimesPlus(PowerOfTwo<Pair>(-bit), zeros.Spread(pair % 2))
          .TimesPlus(scale, Pair::FromHalves(offsets & ~is_zero_point).Spread(pair % 2));
    }
  }

  // `get(row, column)` gives a StoredWeight of the tile. `header` is null for tiles that do not open one.
  template <typename Get>
  static ISKRA_HD void Pack(const Get& get, int lane, uint8_t* header, uint8_t* tile) {
    Lane held{};
    ForEachCode(get, lane, [&](int pair, int side, uint32_t code) {
      held.low.Put(pair, side, code);
      if constexpr (kHighBits > 0) held.high.Put(pair, side, code >> kLowBits);
    });
    held.low.Store(tile, lane);
    held.high.Store(tile + kHighOffset, lane);
    TileScales::Pack(get, lane, header, tile + kScalesOffset);
  }

 private:
  // A pair's codes, at `bit` of each half of `others`.
  static ISKRA_HD uint32_t Codes(const Lane& held, int pair, int bit, uint32_t others) {
    if constexpr (kHighBits > 0) others = held.high.Merge(pair, bit + kLowBits, others);
    return held.low.Merge(pair, bit + kShift, others);
  }

  // The cheapest bit for Codes that is the same along a row. With no other bits set, a half is then the
  // subnormal number code * 2^(bit - 24).
  static ISKRA_HD constexpr int RowBit(int side) { return 4 * side + 2; }
  // All ones in each half that has every bit of kZeroPoint.
  static ISKRA_HD uint32_t ZeroPointMask(uint32_t offsets) {
    return PermuteBytes((offsets & kZeroPoint * 0x10001U) + (0x8000 - kZeroPoint) * 0x10001U, 0, 0xBB99);
  }
};

}  // namespace iskra
