// Tensor-core MMA of FP16 fragments in registers (A) and a swizzled tile in shared memory (B), with FP32
// accumulators.
//
// A warp holds kStrips strips of 16 rows (m16 tiles). sums[s][j] is the accumulator of n8 tile j, columns 8j
// to 8j + 7: a lane has rows lane / 4 (entries 0, 1) and lane / 4 + 8 (entries 2, 3), at columns
// 2 * (lane % 4) and the next. WarpMma and GroupMma have one interface, so a kernel is written once for both.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/operand.h"
#include "kernels/cuda/common/warp.cuh"

namespace iskra::cuda {

// Lanes 8i to 8i + 7 give the addresses of the rows of the 8 x 8 matrix that goes to out[i].
__device__ inline void LoadMatrices(uint32_t (&out)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(address)
               : "memory");
}

__device__ inline void LoadMatricesTransposed(uint32_t (&out)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(address)
               : "memory");
}

__device__ inline void Mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// For Ring::Release: a value that needs the first kStrips strips' products, and those of every kStep-th n8
// tile.
template <int kStrips, int kStep, int kN8Tiles>
__device__ inline uint32_t ResultOf(const float (*sums)[kN8Tiles][4]) {
  uint32_t mixed = 0;
#pragma unroll
  for (int s = 0; s < kStrips; ++s) mixed ^= __float_as_uint(sums[s][0][0]);
#pragma unroll
  for (int j = kStep; j < kN8Tiles; j += kStep) mixed ^= __float_as_uint(sums[0][j][0]);
  return mixed;
}

// The bytes of a tile of 64 rows. A transposed B is a row of such tiles.
inline constexpr int kSquareTileBytes = 64 * kOperandRowBytes;

// mma.sync, which every supported GPU has.
struct WarpMma {
  static constexpr bool kCompiled = true;

  // Adds the product over the 16 inner positions of `step`. They are the tile's columns, and its rows are B's
  // columns; or the other way round if kTransposed.
  template <bool kTransposed, int kStrips, int kN8Tiles>
  static __device__ void Multiply(float (&sums)[kStrips][kN8Tiles][4], const uint32_t (&a)[kStrips][4],
                                  uint32_t tile, int step) {
    const int lane = LaneIndex();
#pragma unroll
    for (int j = 0; j < kN8Tiles; j += 2) {
      uint32_t b[4];
      if constexpr (kTransposed) {
        LoadMatricesTransposed(b, tile + j / 8 * kSquareTileBytes + 16 * step * kOperandRowBytes +
                                      SwizzledChunk(lane % 16, j + lane / 16));
      } else {
        LoadMatrices(b, tile + 8 * j * kOperandRowBytes +
                            SwizzledChunk(lane % 8 + lane / 16 * 8, 2 * step + lane / 8 % 2));
      }
#pragma unroll
      for (int s = 0; s < kStrips; ++s) {
        Mma(sums[s][j], a[s], b[0], b[1]);
        Mma(sums[s][j + 1], a[s], b[2], b[3]);
      }
    }
  }

  // Multiply calls stand between Begin and End. Begin names the arrays that were written for them.
  template <typename... Inputs>
  static __device__ void Begin(Inputs&... /*inputs*/) {}
  static __device__ void End() {}

  // Waits until at most kPending of those batches are unfinished.
  template <int kPending>
  static __device__ void Wait() {}

  // Waits for all, so that `sums` can be used. Returns what Ring::Release needs.
  template <int kStrips, int kN8Tiles>
  static __device__ uint32_t Finish(float (&sums)[kStrips][kN8Tiles][4]) {
    return ResultOf<kStrips, 2>(sums);
  }
};

#define ISKRA_SUMS_8(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define ISKRA_SUMS_32(j) ISKRA_SUMS_8(j), ISKRA_SUMS_8((j) + 1), ISKRA_SUMS_8((j) + 2), ISKRA_SUMS_8((j) + 3)
#define ISKRA_SUMS_64(j) ISKRA_SUMS_32(j), ISKRA_SUMS_32((j) + 4)

// Hopper's wgmma: a warpgroup of four warps multiplies asynchronously. Tiles are aligned to 1024 bytes.
struct GroupMma {
  static constexpr bool kCompiled = ISKRA_HAS_GROUP_MMA;

  template <bool kTransposed, int kStrips, int kN8Tiles>
  static __device__ void Multiply(float (&sums)[kStrips][kN8Tiles][4], const uint32_t (&a)[kStrips][4],
                                  uint32_t tile, int step) {
    // In units of 16 bytes: the address, the stride between square tiles, and the stride between groups of
    // eight rows. The top bits select the swizzle.
    constexpr uint64_t kStrides =
        uint64_t{kSquareTileBytes / 16} << 16 | uint64_t{8 * kOperandRowBytes / 16} << 32 | uint64_t{1} << 62;
    const uint64_t descriptor = kStrides | (tile / 16 + step * (kTransposed ? kOperandRowBytes : 2));
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
#pragma unroll
      for (int j = 0; j < kN8Tiles; j += 16) {
        if (kN8Tiles - j >= 16) {
          Multiply128<kTransposed>(&sums[s][j], a[s], descriptor + 8 * j * kOperandRowBytes / 16);
        } else {
          Multiply64<kTransposed>(&sums[s][j], a[s], descriptor + 8 * j * kOperandRowBytes / 16);
        }
      }
    }
  }

  template <typename... Inputs>
  static __device__ void Begin(Inputs&... inputs) {
    (Pin(inputs), ...);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  }
  static __device__ void End() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

  template <int kPending>
  static __device__ void Wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  }

  template <int kStrips, int kN8Tiles>
  static __device__ uint32_t Finish(float (&sums)[kStrips][kN8Tiles][4]) {
    Wait<0>();
    Pin(sums);
    return 0;
  }

 private:
  // Keeps the compiler from moving the computation or the use of these registers across this point.
  template <typename T, int kCount>
  static __device__ void Pin(T (&values)[kCount]) {
#pragma unroll
    for (T& value : values) Pin(value);
  }
  static __device__ void Pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
  static __device__ void Pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

  template <bool kTransposed>
  static __device__ void Multiply64(float (*sums)[4], const uint32_t (&a)[4], uint64_t descriptor) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, "
        "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, "
        "%28, %29, %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, %37;"
        : ISKRA_SUMS_64(0)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(kTransposed ? 1 : 0));
  }

  template <bool kTransposed>
  static __device__ void Multiply128(float (*sums)[4], const uint32_t (&a)[4], uint64_t descriptor) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, "
        "%10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, "
        "%28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, "
        "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
        "{%64, %65, %66, %67}, %68, 1, 1, 1, %69;"
        : ISKRA_SUMS_64(0), ISKRA_SUMS_64(8)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(kTransposed ? 1 : 0));
  }
};

#undef ISKRA_SUMS_8
#undef ISKRA_SUMS_32
#undef ISKRA_SUMS_64

}  // namespace iskra::cuda
