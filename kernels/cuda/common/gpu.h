#pragma once

#include <cuda_runtime_api.h>

namespace iskra::cuda {

// What a DGX Spark offers, and so the most that the portable kernels may use.
inline constexpr int kPortableSharedPerBlock = 99 * 1024;
inline constexpr int kPortableSharedPerSm = 100 * 1024;

// Up to this many rows (tokens in a step), a matvec block takes half an SM.
inline constexpr int kFewRows = 8;

// An SM's ticket lock: see memory_ticket.cuh.
struct alignas(32) MemoryQueue {
  unsigned ended;
  unsigned taken;
};

inline constexpr int kMemoryQueues = 256;

// Where kernels run and what they may use. A failed launch is left for cudaGetLastError.
struct Gpu {
  cudaStream_t stream = nullptr;
  int sms = 0;
  int shared_per_block = 0;
  int shared_per_sm = 0;

  bool overlap = false;    // Programmatic dependent launch (PDL): see launch.cuh.
  bool group_mma = false;  // Hopper's warpgroup MMA (wgmma).
  MemoryQueue* memory_queues = nullptr;
  int all_shared_per_sm = 0;  // Even if the portable kernels use less.

  // The most shared memory for each of `blocks` resident blocks; the driver keeps 1 KiB of each.
  int SharedFor(int blocks) const {
    const int each = shared_per_sm / blocks - 1024;
    return each < shared_per_block ? each : shared_per_block;
  }
};

// Describes the current device. Fails with cudaErrorNoKernelImageForDevice if the build has no code for it.
cudaError_t DescribeGpu(bool portable, Gpu& gpu);

// Reads `bytes` as fast as the memory allows.
void ReadMemory(const Gpu& gpu, const void* data, size_t bytes);

}  // namespace iskra::cuda
