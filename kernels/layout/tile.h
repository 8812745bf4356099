// The geometry of all packed weights. As in Marlin, they are repacked at load into the order of MMA
// fragments.
//
// A matrix is cut into strips of 16 rows, and a strip into tiles of 64 columns, stored in that order. Layouts
// with nested or wide scales put a header before every two or four tiles. A tile is held by the 32 lanes of a
// warp, 16 pairs of neighbouring weights each, so that pairs 4k to 4k + 3 are the lane's A operand of the
// k-th m16n8k16 product. Rows and columns past the matrix's edge decode to zero.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels/layout/host_device.h"

namespace iskra {

inline constexpr int kLanes = 32;
inline constexpr int kTileRows = 16;
inline constexpr int kTileColumns = 64;
inline constexpr int kLanePairs = 16;

ISKRA_HD constexpr int PairRow(int lane, int pair) { return lane / 4 + 8 * (pair % 2); }
ISKRA_HD constexpr int PairColumn(int lane, int pair) { return 8 * (pair / 2) + 2 * (lane % 4); }

// Both sizes are multiples of 16. Offsets count from the start of a strip.
struct TileBytes {
  int header = 0;
  int tile = 0;
  int span_log2 = 2;  // A header serves 2^span_log2 tiles.
  int codebook = 0;   // Of a table that the products keep in shared memory; a multiple of 1024.

  ISKRA_HD constexpr bool OpensHeader(int k) const { return k >> span_log2 << span_log2 == k; }
  ISKRA_HD constexpr int HeaderOffset(int k) const {
    return (k >> span_log2) * (header + (tile << span_log2));
  }
  ISKRA_HD constexpr int TileOffset(int k) const { return ((k >> span_log2) + 1) * header + k * tile; }
  ISKRA_HD constexpr int Strip(int tiles) const { return TileOffset(tiles - 1) + tile; }
};

// In place of an FP16 bias, the NaN kZeroPoint + z says that the integer z < 512 is subtracted from the
// codes. That is exact, where the bias -z * scale would be rounded.
inline constexpr uint16_t kZeroPoint = 0x7E00;

// One weight as a file stores it, with the scales that apply to it. No layout uses every field.
struct StoredWeight {
  uint32_t code = 0;          // An unsigned integer, or the bits of a float.
  uint16_t scale = 0;         // As the layout's ScaleType says.
  uint16_t bias = 0;          // Likewise.
  uint16_t header_scale = 0;  // FP16 bits.
  uint16_t header_bias = 0;
};

// Calls put(pair, side, code) for the lane's weights, where `get(row, column)` gives a StoredWeight.
template <typename Get, typename Put>
ISKRA_HD void ForEachCode(const Get& get, int lane, const Put& put) {
  ISKRA_UNROLL
  for (int i = 0; i < 2 * kLanePairs; ++i)
    put(i / 2, i % 2, get(PairRow(lane, i / 2), PairColumn(lane, i / 2) + i % 2).code);
}

ISKRA_HD uint32_t LoadWord(const uint8_t* base, int index) {
#ifdef __CUDA_ARCH__
  return reinterpret_cast<const uint32_t*>(base)[index];
#else
  uint32_t word = 0;
  std::memcpy(&word, base + sizeof(word) * index, sizeof(word));
  return word;
#endif
}

// kCount 32-bit words for each of a tile's kOwners lanes or rows. They are stored in runs of up to 16 bytes
// per owner, so that a warp reads them with wide loads and without bank conflicts.
template <int kCount, int kOwners>
struct Words {
  static constexpr int kRun = kCount < 4 ? kCount : 4;
  static constexpr int kBytes = 4 * kCount * kOwners;

  uint32_t word[kCount > 0 ? kCount : 1];

  ISKRA_HD void Load(const uint8_t* base, int owner) {
    ISKRA_UNROLL
    for (int i = 0; i < kCount; i += 4) {
      const uint8_t* run = base + 4 * (i * kOwners + owner * kRun);
#ifdef __CUDA_ARCH__
      if constexpr (kRun == 4) {
        const uint4 value = *reinterpret_cast<const uint4*>(run);
        word[i] = value.x, word[i + 1] = value.y, word[i + 2] = value.z, word[i + 3] = value.w;
      } else if constexpr (kRun == 2) {
        const uint2 value = *reinterpret_cast<const uint2*>(run);
        word[i] = value.x, word[i + 1] = value.y;
      } else {
        word[i] = *reinterpret_cast<const uint32_t*>(run);
      }
#else
      std::memcpy(&word[i], run, sizeof(uint32_t) * kRun);
#endif
    }
  }

  ISKRA_HD void Store(uint8_t* base, int owner) const {
    ISKRA_UNROLL
    for (int i = 0; i < kCount; ++i) {
      reinterpret_cast<uint32_t*>(base)[i / 4 * 4 * kOwners + owner * kRun + i % 4] = word[i];
    }
  }
};

}  // namespace iskra
