// The group scales and biases of a tile. A pair holds those of row r and row r + 8.
#pragma once

#include <cstdint>

#include "kernels/layout/plane.h"

namespace iskra {

enum class ScaleType : uint8_t {
  kHalf,  // FP16.
  kE8M0,
  kE4M3,  // Without a sign. It decodes to 1/256 of its value.
  // The others are nested, as in a K-quant's super-block: they multiply an FP16 factor in the header.
  kByte,
  kNibble,
  kOddNibble,    // 2n + 1.
  kPowerNibble,  // 2^(n - 15), but 0 for 0. Its header covers 128 columns.
};

struct ScaleCoding {
  ScaleType type;
  int group;            // Columns under one scale.
  bool biased = false;  // Whether each group has a bias too.
  int zero = 0;         // Subtracted from a kByte scale.
};

template <ScaleCoding kCoding>
struct Scales {
  using enum ScaleType;
  static constexpr ScaleType kType = kCoding.type;
  static constexpr bool kNested = kType >= kByte;
  static constexpr bool kWide = kCoding.group > kTileColumns;  // Such scales are in the header.
  static constexpr int kFactors = kCoding.biased ? 2 : 1;
  static constexpr int kGroup = kCoding.group;
  static constexpr int kZero = kCoding.zero;
  static constexpr int kGroups = CeilDiv(kTileColumns, kGroup);

  Plane<kType == kHalf ? 16 : kType <= kByte ? 8 : 4, kWide ? 0 : kGroups * kFactors, 8> fields;
  Plane<16, kNested || kWide ? kFactors : 0, 8> header;

  // Of a layout that has this many bytes before the scales in a tile.
  static ISKRA_HD constexpr TileBytes BytesAfter(int codes) {
    return {decltype(header)::kBytes, codes + decltype(fields)::kBytes,
            kWide || kType == kPowerNibble ? 1 : 2};
  }

  static ISKRA_HD constexpr int GroupOf(int pair) { return PairColumn(0, pair) / kGroup; }

  ISKRA_HD void Load(const uint8_t* header_bytes, const uint8_t* field_bytes, int lane) {
    fields.Load(field_bytes, lane / 4);
    header.Load(header_bytes, lane / 4);
  }

  // Of kHalf scales (which = 0) or biases (which = 1).
  ISKRA_HD uint32_t Halves(int group, int which) const {
    return kWide ? header.word[which] : fields.word[group * kFactors + which];
  }

  template <typename Pair>
  ISKRA_HD Pair Factor(int group, int which) const {
    const int index = group * kFactors + which;
    if constexpr (kType == kHalf) {
      return Pair::FromHalves(Halves(group, which));
    } else if constexpr (kType == kE8M0) {
      const uint32_t exponents = fields.Merge(index, 7, 0);
      return Pair::FromFloats(BitsToFloat(exponents << 16), BitsToFloat(exponents & 0xFFFF0000));
    } else if constexpr (kType == kE4M3) {
      return Pair::FromHalves(fields.Merge(index, 7, 0));
    } else {
      return Multiplier<Pair>(index, which).Times(Pair::FromHalves(header.word[which]));
    }
  }

  // Twice the scale of a pair of weights.
  template <typename Pair>
  ISKRA_HD Pair Of(int pair) const {
    return Factor<Pair>(GroupOf(pair), 0).Spread(pair % 2);
  }

  template <typename Get>
  static ISKRA_HD void Pack(const Get& get, int lane, uint8_t* header_bytes, uint8_t* field_bytes) {
    if (lane % 4 != 0) return;
    Scales held{};
    ISKRA_UNROLL
    for (int i = 0; i < 2 * kGroups; ++i) {
      const int side = i % 2;
      const int group = i / 2;
      const StoredWeight weight = get(PairRow(lane, side), group * kGroup);
      ISKRA_UNROLL
      for (int which = 0; which < kFactors; ++which) {
        const uint16_t field = which == 0 ? weight.scale : weight.bias;
        if constexpr (kWide) {
          held.header.Put(which, side, field);
        } else {
          held.fields.Put(group * kFactors + which, side, field);
        }
        if constexpr (kNested)
          held.header.Put(which, side, which == 0 ? weight.header_scale : weight.header_bias);
      }
    }
    held.fields.Store(field_bytes, lane / 4);
    if (header_bytes != nullptr) held.header.Store(header_bytes, lane / 4);
  }

 private:
  template <typename Pair>
  ISKRA_HD Pair Multiplier(int index, int which) const {
    if constexpr (kType == kPowerNibble) {
      return Pair::FromHalves(fields.Merge(index, 10, 0));
    } else if constexpr (kType == kOddNibble) {
      const int bit = fields.Bit(index) % 8;
      return Integers<Pair>(fields.Merge(index, bit + 1, kHalves1024 | 0x10001 << bit), bit, 0);
    } else {
      const int bit = fields.Bit(index) % 8;
      return Integers<Pair>(fields.Merge(index, bit, kHalves1024), bit, which == 0 ? kZero : 0);
    }
  }
};

}  // namespace iskra
