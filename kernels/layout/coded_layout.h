// Weights on an uneven grid (FP8, MXFP4, NVFP4, IQ4): value = scale * Coding(code). A tile holds the codes
// and then the scales.
#pragma once

#include <cstdint>

#include "kernels/layout/scales.h"

namespace iskra {

// E4M3 numbers. Moved into an FP16 number, they have 1/256 of their value. Its two NaNs count as 480.
struct E4M3Codes : Plane<8, kLanePairs, kLanes> {
  static constexpr bool kHasRaw = false;
  template <typename Pair>
  ISKRA_HD Pair Value(int pair) const {
    return Pair::FromHalves(MaskInto(Moved(pair, 7), 0x3F803F80, Moved(pair, 8) & kHalvesSigns));
  }
};

// Codes that select bytes from a table, four at a time. Each half of a word selects for two pairs: bytes 0
// and 2 of the result go to the first, bytes 1 and 3 to the second.
struct Selectors : Words<4, kLanes> {
  static constexpr bool kHasRaw = true;

  // Added to half of a table, it keeps that in a register, which ptxas would otherwise set before every use.
  uint32_t hidden_zero;

  ISKRA_HD void Load(const uint8_t* base, int lane) {
    Words::Load(base, lane);
    hidden_zero = lane / kLanes;
  }
  static ISKRA_HD constexpr int Byte(int pair, int side) { return 2 * side + pair % 2; }
  static ISKRA_HD constexpr int Half(int pair) { return pair / 2 % 2; }
};

// E2M1 numbers, times 2^kExponent. The magnitude selects the upper byte of an FP16 number. The signs fill the
// selectors' top bits, in the order in which one mask can add them to those bytes.
template <int kExponent>
struct E2M1Codes : Selectors {
  ISKRA_HD void Put(int pair, int side, uint32_t code) {
    word[pair / 4] |= (code & 7) << (16 * Half(pair) + 4 * Byte(pair, side)) |
                      (code >> 3) << (8 * Byte(pair, side) + 7 - 4 * Half(pair));
  }

  static constexpr uint32_t kRawZero = 0;
  static constexpr float kRawUnit = 1;

  ISKRA_HD uint32_t Raw(int pair) const {
    const uint32_t codes = word[pair / 4];
    const uint32_t magnitudes =
        PermuteBytes(0x3E3C3800 + kExponent * 0x04040400 + hidden_zero, 0x46444240 + kExponent * 0x04040404,
                     MaskInto(codes, 0x77777777, 0) >> 16 * Half(pair));
    const uint32_t bytes = MaskInto(codes << 4 * Half(pair), 0x80808080, magnitudes);
    return pair % 2 == 0 ? PermuteBytes(bytes, 0, 0x2404) : bytes & 0xFF00FF00;
  }

  template <typename Pair>
  ISKRA_HD Pair Value(int pair) const {
    return Pair::FromHalves(Raw(pair));
  }
};

// The 16 levels of ggml's IQ4 types: eight negative ones and eight positive ones. All magnitudes are below
// 128, so a selector with its top bit set gives zero.
struct NonlinearCodes : Selectors {
  ISKRA_HD void Put(int pair, int side, uint32_t code) {
    word[pair / 4] |= code << (16 * Half(pair) + 4 * Byte(pair, side));
  }

  static constexpr uint32_t kRawZero = 128;
  static constexpr float kRawUnit = 1 << 24;

  // The second pair's bytes are taken away by a multiplication, as the pipe that permutes is the busier one.
  ISKRA_HD uint32_t Raw(int pair) const {
    const uint32_t second = PermuteBytes(Levels(pair), 0, 0x5351);
    return pair % 2 == 0 ? Levels(pair) + second * (hidden_zero - 256) : second;
  }

  template <typename Pair>
  ISKRA_HD Pair Value(int pair) const {
    return Integers<Pair>(PermuteBytes(Levels(pair), kHalves1024, pair % 2 == 0 ? 0x5250 : 0x5351), 0,
                          kRawZero);
  }

 private:
  // 128 + level, for this pair and its neighbour.
  ISKRA_HD uint32_t Levels(int pair) const {
    const uint32_t codes = word[pair / 4];
    const uint32_t negative =
        PermuteBytes(Four(127, 104, 83, 65) + hidden_zero, Four(49, 35, 22, 10), codes >> 16 * Half(pair));
    const uint32_t positive = PermuteBytes(Four(1, 13, 25, 38) + hidden_zero, Four(53, 69, 89, 113),
                                           MaskInto<true>(codes, ~0U, 0x88888888) >> 16 * Half(pair));
    return 0x80808080 + positive - negative;
  }

  static ISKRA_HD constexpr uint32_t Four(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return a | b << 8 | c << 16 | d << 24;
  }
};

template <typename Codes, ScaleCoding kScaleCoding>
struct CodedLayout {
  using TileScales = Scales<kScaleCoding>;
  static constexpr bool kScalesSums = Codes::kHasRaw && TileScales::kGroups <= 2;

  struct Lane {
    Codes codes;
    TileScales scales;
  };

  static ISKRA_HD constexpr TileBytes Bytes() { return TileScales::BytesAfter(Codes::kBytes); }

  static ISKRA_HD Lane Load(const uint8_t* header, const uint8_t* tile, int lane) {
    Lane held;
    held.codes.Load(tile, lane);
    held.scales.Load(header, tile + Codes::kBytes, lane);
    return held;
  }

  static ISKRA_HD uint32_t Raw(const Lane& held, int pair) { return held.codes.Raw(pair); }
  static ISKRA_HD constexpr uint32_t RawZero(int /*side*/) { return Codes::kRawZero; }
  static ISKRA_HD constexpr float RawUnit(int /*side*/) { return Codes::kRawUnit; }

  template <typename Pair>
  static ISKRA_HD Pair Decode(const Lane& held, int pair) {
    return held.codes.template Value<Pair>(pair).Times(held.scales.template Of<Pair>(pair));
  }

  template <typename Get>
  static ISKRA_HD void Pack(const Get& get, int lane, uint8_t* header, uint8_t* tile) {
    Codes codes{};
    ForEachCode(get, lane, [&](int pair, int side, uint32_t code) { codes.Put(pair, side, code); });
    codes.Store(tile, lane);
    TileScales::Pack(get, lane, header, tile + Codes::kBytes);
  }
};

}  // namespace iskra
