// A grid-stride loop over a kernel's tasks, each of which takes a block.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"

namespace iskra::cuda {

// A kernel that an EvenGrid puts beside a matvec has this many threads, and at most this many registers.
inline constexpr int kTaskThreads = 256;
inline constexpr int kTaskWarps = kTaskThreads / kLanes;
inline constexpr int kTaskRegisters = 112;

inline Grid TaskGrid(const Gpu& gpu, int rows, int tasks) {
  return EvenGrid(gpu, rows, {rows > kFewRows ? tasks : gpu.sms, kTaskThreads});
}

// A task waits for the earlier kernels itself, once it has fetched what is settled.
template <typename Run>
__device__ inline void ForEachTask(int tasks, const Run& run) {
  if (IsSpareBlock(tasks)) return;
#pragma unroll 1
  for (int task = blockIdx.x; task < tasks; task += gridDim.x) {
    run(task);
    __syncthreads();
  }
  WaitForEarlierKernels();
}

template <typename Vector>
__device__ inline Vector LoadAs(const void* from) {
  return __ldcg(static_cast<const Vector*>(from));
}

}  // namespace iskra::cuda
