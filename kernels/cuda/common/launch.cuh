// Programmatic dependent launch (PDL): a kernel starts while the one before it in the stream still runs.
//
// Until its WaitForEarlierKernels() a kernel may write nothing, and may read only what is settled: what no
// kernel of the step writes, such as weights, or what was finished when an earlier kernel that waits before
// its LetNextKernelStart() made that call. A kernel that reads before its wait says what it reads, and which
// kernel settles that. Without Gpu::overlap both calls do nothing, and the results must be the same.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/gpu.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define ISKRA_HAS_BULK_COPY 1
#else
#define ISKRA_HAS_BULK_COPY 0
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define ISKRA_HAS_GROUP_MMA 1
#else
#define ISKRA_HAS_GROUP_MMA 0
#endif

namespace iskra::cuda {

// cudaTriggerProgrammaticLaunchCompletion.
__device__ inline void LetNextKernelStart() {
#if ISKRA_HAS_BULK_COPY
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// cudaGridDependencySynchronize.
__device__ inline void WaitForEarlierKernels() {
#if ISKRA_HAS_BULK_COPY
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void PrefetchToL1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}
__device__ inline void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ inline uint32_t Clock() { return static_cast<uint32_t>(clock()); }

// Register reallocation for warp specialization (setmaxnreg). Where the GPU can, the four producer warps keep
// kProducerRegisters each, and hand the rest to the kWarps consumer warps before them.
template <int kWarps, int kBlocks, int kProducerRegisters>
struct RegisterTrade {
  static __device__ void Give() {
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || ISKRA_HAS_GROUP_MMA
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
#endif
  }

  static __device__ void Take() {
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) || ISKRA_HAS_GROUP_MMA
    constexpr int kAtLaunch = 65536 / 32 / (kWarps + 4) / kBlocks / 8 * 8;
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(
        (kAtLaunch + (kAtLaunch - kProducerRegisters) * 4 / kWarps) / 8 * 8));
#endif
  }
};

// Pulls a kernel's arguments into the constant cache. A miss there costs as much as a load from memory, so a
// kernel that waits anyway takes its misses first.
template <typename... Arguments>
__device__ inline void FetchArguments(const Arguments&... arguments) {
  uint32_t mixed = 0;
  const auto fetch = [&]<typename T>(const T& argument) {
#pragma unroll
    for (int i = 0; i < sizeof(T) + 28; i += 32)
      mixed += reinterpret_cast<const uint32_t*>(&argument)[min(i, int{sizeof(T)} - 4) / 4];
  };
  (fetch(arguments), ...);
  if (mixed == 0x9E3779B9) __nanosleep(1);  // Keeps the loads alive.
}

struct Grid {
  int blocks;
  int threads;
  int shared_bytes = 0;
  int per_sm = 0;  // If set, a block takes enough shared memory that only this many fit an SM.
};

// In a step of few rows, two launches share each SM: one works while the next fetches its weights. A block
// goes wherever there is room, so the working blocks stay one to an SM only while every launch has a block of
// half an SM for each. After one that has not, later launches double up and take twice as long. Beside a
// matvec block there are registers for 256 threads of 112, or 512 of 56.
inline Grid EvenGrid(const Gpu& gpu, int rows, Grid grid) {
  if (rows > kFewRows) return grid;
  return {grid.blocks > gpu.sms ? grid.blocks : gpu.sms, grid.threads, grid.shared_bytes, 2};
}

// For a block without work. If it left before the next launch has all its places, its SM could get two of
// them.
__device__ inline void HoldPlace() {
  constexpr uint32_t kLaunchClocks = 5000;
  const uint32_t start = Clock();
  WaitForEarlierKernels();
  while (Clock() - start < kLaunchClocks) __nanosleep(100);
}

// Whether this block only fills an EvenGrid, in which case it has held its place for long enough.
__device__ inline bool IsSpareBlock(int blocks) {
  if (blockIdx.x < blocks) return false;
  HoldPlace();
  return true;
}

template <typename... Parameters, typename... Arguments>
void Launch(const Gpu& gpu, void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
  // Kernels share an SM only if they agree on how its memory is divided.
  cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                       cudaSharedmemCarveoutMaxShared);
  cudaFuncAttributes own{};
  if (grid.per_sm > 0) {
    cudaFuncGetAttributes(&own, kernel);
    Gpu whole = gpu;
    whole.shared_per_sm = gpu.all_shared_per_sm;
    grid.shared_bytes = whole.SharedFor(grid.per_sm) - static_cast<int>(own.sharedSizeBytes);
  }
  if (grid.shared_bytes > 0) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         gpu.shared_per_block - static_cast<int>(own.sharedSizeBytes));
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      dim3(grid.blocks), dim3(grid.threads), static_cast<size_t>(grid.shared_bytes),
      gpu.stream,        &overlap,           gpu.overlap ? 1U : 0U};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace iskra::cuda
