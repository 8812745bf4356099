// Dequantization in registers: from a lane's part of a packed tile to the tensor cores' FP16 A fragments.
#pragma once

#include "kernels/cuda/common/mma.cuh"
#include "kernels/cuda/common/ring.cuh"
#include "kernels/layout/layouts.h"

namespace iskra::cuda {

// A kernel leaves room at this place of its shared memory for TileBytes::codebook.
inline constexpr int kCodebookOffset = 1024;

template <typename Layout>
concept HasCodebook = Layout::Bytes().codebook > 0;

__device__ inline uint8_t* SharedCodebook() {
  extern __shared__ __align__(128) uint8_t all_shared[];
  return all_shared + kCodebookOffset;
}

// The block's first kWarps warps call this before they dequantize.
template <typename Layout, int kWarps>
__device__ inline void FetchCodebook() {
  if constexpr (HasCodebook<Layout>) {
    const auto* from = reinterpret_cast<const uint4*>(Layout::Book::Pairs());
#pragma unroll
    for (int first = 0; first < Layout::Book::kBytes / 16; first += kWarps * kLanes) {
      const int i = first + threadIdx.x;
      if (i < Layout::Book::kBytes / 16) reinterpret_cast<uint4*>(SharedCodebook())[i] = from[i];
    }
    SyncWarps<kWarps>();
  }
}

// The A operand for columns 16 * step to 16 * step + 15 of a tile.
template <typename Layout>
__device__ inline void DequantizeFragment(const typename Layout::Lane& held, int step, uint32_t (&a)[4]) {
  if constexpr (!HasCodebook<Layout>) {
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] = Layout::template Decode<HalfPair>(held, 4 * step + i).bits();
  } else {
    if constexpr (Layout::Book::kRun == 8) {
      LoadMatrices(a, SharedAddress(SharedCodebook()) + Layout::Offset(held, held.indices, step, 0));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        a[i] = LoadWord(
            SharedCodebook() + Layout::Offset(held, held.indices, 4 * step + i, held.lane % 8 * 4), 0);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] = Layout::template Finish<HalfPair>(held, 4 * step + i, a[i]).bits();
  }
}

}  // namespace iskra::cuda
