// Every layout that weights have on a device.
//
// A layout has Bytes(), Pack() to write a lane's part of a tile, Load() to fetch it, and Decode() to
// dequantize one pair. With kScalesSums, a weight is also scale * RawUnit(side) * (Raw() - RawZero(side)),
// where the last two are FP16 bits and `side` is 0 for a tile's first eight rows.
#pragma once

#include <cstdint>

#include "kernels/layout/codebook_layout.h"
#include "kernels/layout/coded_layout.h"
#include "kernels/layout/float_layout.h"
#include "kernels/layout/integer_layout.h"

namespace iskra {

// clang-format off
struct Int1Layout        : IntegerLayout<1,   1, ScaleCoding{ScaleType::kHalf, 128}> {};
struct Int2Layout        : IntegerLayout<2,   1, ScaleCoding{ScaleType::kHalf, 64}> {};
struct Int2Bias64Layout  : IntegerLayout<2,   0, ScaleCoding{ScaleType::kHalf, 64, true}> {};
struct Int2NestedLayout  : IntegerLayout<2,   0, ScaleCoding{ScaleType::kNibble, 16, true}> {};
struct Int3NestedLayout  : IntegerLayout<3,   4, ScaleCoding{ScaleType::kByte, 16, false, 32}> {};
struct Int4Layout        : IntegerLayout<4,   8, ScaleCoding{ScaleType::kHalf, 32}> {};
struct Int4BiasLayout    : IntegerLayout<4,   0, ScaleCoding{ScaleType::kHalf, 32, true}> {};
struct Int4Bias64Layout  : IntegerLayout<4,   0, ScaleCoding{ScaleType::kHalf, 64, true}> {};
struct Int4Bias128Layout : IntegerLayout<4,   0, ScaleCoding{ScaleType::kHalf, 128, true}> {};
struct Int4NestedLayout  : IntegerLayout<4,   0, ScaleCoding{ScaleType::kByte, 32, true}> {};
struct Int5Layout        : IntegerLayout<5,  16, ScaleCoding{ScaleType::kHalf, 32}> {};
struct Int5BiasLayout    : IntegerLayout<5,   0, ScaleCoding{ScaleType::kHalf, 32, true}> {};
struct Int5NestedLayout  : IntegerLayout<5,   0, ScaleCoding{ScaleType::kByte, 32, true}> {};
struct Int6Bias64Layout  : IntegerLayout<6,   0, ScaleCoding{ScaleType::kHalf, 64, true}> {};
struct Int6NestedLayout  : IntegerLayout<6,  32, ScaleCoding{ScaleType::kByte, 16, false, 128}> {};
struct Int8Layout        : IntegerLayout<8, 128, ScaleCoding{ScaleType::kHalf, 32}> {};
struct Int8BiasLayout    : IntegerLayout<8,   0, ScaleCoding{ScaleType::kHalf, 32, true}> {};
struct Iq1Layout         : CodebookLayout<Iq1Codebook,    11, 16, true> {};
struct Iq2XxsLayout      : CodebookLayout<Iq2XxsCodebook,  8, 32> {};
struct Iq2Layout         : CodebookLayout<Iq2Codebook,    10, 16> {};
struct Iq3Layout         : CodebookLayout<Iq3Codebook,     9, 32> {};
struct Iq4Layout         : CodedLayout<NonlinearCodes, ScaleCoding{ScaleType::kHalf, 32}> {};
struct Iq4NestedLayout   : CodedLayout<NonlinearCodes, ScaleCoding{ScaleType::kByte, 32, false, 32}> {};
struct Mxfp4Layout       : CodedLayout<E2M1Codes<0>,   ScaleCoding{ScaleType::kE8M0, 32}> {};
struct Nvfp4Layout       : CodedLayout<E2M1Codes<8>,   ScaleCoding{ScaleType::kE4M3, 16}> {};
struct Fp8Layout         : CodedLayout<E4M3Codes,      ScaleCoding{ScaleType::kPowerNibble, 32}> {};
struct F16Layout         : FloatLayout<FloatType::kF16> {};
struct Bf16Layout        : FloatLayout<FloatType::kBf16> {};
// clang-format on

using Layouts = TypeList<Int4NestedLayout, Int6NestedLayout, Int2Layout, Int8Layout, Int4Layout,
                         Int4BiasLayout, Int5Layout, Int5BiasLayout, Int5NestedLayout, F16Layout, Bf16Layout,
                         Mxfp4Layout, Nvfp4Layout, Fp8Layout, Int1Layout, Int2NestedLayout, Int3NestedLayout,
                         Iq4NestedLayout, Iq4Layout, Int4Bias128Layout, Int4Bias64Layout, Int2Bias64Layout,
                         Int6Bias64Layout, Int8BiasLayout, Iq1Layout, Iq2XxsLayout, Iq2Layout, Iq3Layout>;

template <typename Layout>
concept ScalesSums = Layout::kScalesSums;

inline TileBytes LayoutBytes(int layout) {
  TileBytes bytes;
  Layouts::Visit(layout, [&](auto type) { bytes = decltype(type)::Bytes(); });
  return bytes;
}

inline bool LayoutScalesSums(int layout) {
  bool scales_sums = false;
  Layouts::Visit(layout, [&](auto type) { scales_sums = ScalesSums<decltype(type)>; });
  return scales_sums;
}

// Calls put(column, value) for a quarter (0 to 3) of the 64 weights that `row` of a strip has in tile `k`.
template <typename Layout, typename Put>
ISKRA_HD void DecodeRowQuarter(const uint8_t* strip, int row, int k, int quarter, const Put& put) {
  constexpr TileBytes kBytes = Layout::Bytes();
  const int lane = row % 8 * 4 + quarter;
  const auto held = Layout::Load(strip + kBytes.HeaderOffset(k), strip + kBytes.TileOffset(k), lane);
  ISKRA_UNROLL
  for (int pair = 0; pair < kLanePairs; ++pair) {
    if (PairRow(lane, pair) != row) continue;
    const auto values = Layout::template Decode<FloatPair>(held, pair);
    const int column = k * kTileColumns + PairColumn(lane, pair);
    put(column, values.low);
    put(column + 1, values.high);
  }
}

}  // namespace iskra
