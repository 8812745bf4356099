// A multistage producer/consumer pipeline: a ring of shared-memory stages, each with a full and an empty
// mbarrier. Copies are TMA bulk copies (cp.async.bulk) from sm_90 on, and cp.async before.
#pragma once

#include <cstdint>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/cuda/common/warp.cuh"

namespace iskra::cuda {

__device__ inline uint32_t SharedAddress(const void* pointer) { return __cvta_generic_to_shared(pointer); }

template <typename T>
__device__ inline T* SharedPointer(uint32_t address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

__device__ inline void Copy16Async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// Orders a thread's stores to a stage before the copy that will overwrite it.
__device__ inline void FenceStoresBeforeCopies() {
#if ISKRA_HAS_BULK_COPY
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// Orders a thread's stores to global memory before the copies that read them.
__device__ inline void FenceGlobalStoresBeforeCopies() {
  __threadfence();
#if ISKRA_HAS_BULK_COPY
  asm volatile("fence.proxy.async.global;" ::: "memory");
#endif
}

__device__ inline bool ElectOneLane() {
#if ISKRA_HAS_BULK_COPY
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
#else
  return LaneIndex() == 0;
#endif
}

// Whether data will be read again soon. What will not is the first to leave L2. The values are what
// createpolicy gives for evict_first and evict_normal.
enum class Reuse : uint64_t { kNone = 0x12F0000000000000, kLikely = 0x1000000000000000 };

// A position in the ring. A producer warp fills a stage: WaitEmpty, any number of Copy, Publish. The consumer
// warps each WaitFull and Release. All lanes of a warp make every call, and each side advances a Ring of its
// own.
class Ring {
 public:
  static constexpr int kMaxStages = 32;
  struct Barriers {
    uint64_t full[kMaxStages];
    uint64_t empty[kMaxStages];
  };

  // The whole block constructs it together. `helpers` counts further calls of Publish, and threads that call
  // PublishHelp.
  // Uniform keeps the address in a register, where the compiler would work it out again in every loop.
  __device__ Ring(Barriers& barriers, int stages, int consumer_warps, int helpers = 0)
      : barriers_(Uniform(SharedAddress(&barriers))), stages_(stages) {
    // A warp sets up one barrier at a time, however many of its lanes ask.
#pragma unroll 1
    for (int stage = WarpIndex(); stage < stages; stage += static_cast<int>(blockDim.x) / kLanes) {
      if (!ElectOneLane()) continue;
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barriers_ + 8 * stage), "r"(1 + helpers));
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(Empty(stage)), "r"(consumer_warps));
    }
    FenceStoresBeforeCopies();
    __syncthreads();
  }

  __device__ int stage() const { return stage_; }

  __device__ void Advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      phase_ ^= 1;
    }
  }

  __device__ bool IsEmpty() const { return __all_sync(kWholeWarp, Test(Empty(stage_), phase_ ^ 1)) != 0; }

  __device__ bool IsFull() const { return Test(Full(), phase_); }

  __device__ void WaitEmpty() const { Wait(Empty(stage_), phase_ ^ 1); }
  __device__ void WaitFull() const { Wait(Full(), phase_); }
  // Arriving does not wait for the warp's loads from the stage, and the next copy could overtake them. So
  // `result` is a value that needs them all, and the address is made to depend on it.
  __device__ void Release(int stage, uint32_t result) const {
    Arrive(Empty(stage) + (result & stages_ >> 16));
  }

  // Calls describe(copy), which calls copy(to, from, bytes, reuse) for each piece. All three are multiples
  // of 16.
  template <typename Describe>
  __device__ void Copy(const Describe& describe) const {
#if ISKRA_HAS_BULK_COPY
    if (!ElectOneLane()) return;
    describe([&](uint32_t to, const void* from, int bytes, Reuse reuse) {
      asm volatile(
          "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
          "[%3], %4;" ::"r"(to),
          "l"(from), "r"(bytes), "r"(Full()), "l"(static_cast<uint64_t>(reuse))
          : "memory");
    });
#else
    describe([&](uint32_t to, const void* from, int bytes, Reuse /*reuse*/) {
      for (int i = 16 * LaneIndex(); i < bytes; i += 16 * kLanes)
        Copy16Async(to + i, static_cast<const uint8_t*>(from) + i);
    });
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(Full()) : "memory");
#endif
  }

  // `bytes` is the sum over the stage's Copy calls.
  __device__ void Publish([[maybe_unused]] int bytes) const {
#if ISKRA_HAS_BULK_COPY
    if (ElectOneLane())
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(Full()), "r"(bytes) : "memory");
#else
    Arrive(Full());
#endif
  }

  // Fills an empty stage with one piece.
  __device__ void Fill(uint32_t to, const void* from, int bytes, Reuse reuse) const {
    Copy([&](const auto& copy) { copy(to, from, bytes, reuse); });
    Publish(bytes);
  }

  // A helper's part of Publish.
  __device__ void PublishHelp() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(Full()) : "memory");
  }

 private:
  __device__ uint32_t Full() const { return barriers_ + 8 * stage_; }
  __device__ uint32_t Empty(int stage) const { return barriers_ + 8 * (kMaxStages + stage); }

  static __device__ bool Test(uint32_t barrier, uint32_t parity) {
    uint32_t done;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return done != 0;
  }

  static __device__ void Arrive(uint32_t barrier) {
    __syncwarp();
    if (ElectOneLane())
      asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(barrier) : "memory");
  }

  static __device__ void Wait(uint32_t barrier, uint32_t parity) {
    asm volatile(
        "{ .reg .pred done; again:\n"
#if ISKRA_HAS_BULK_COPY
        "mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;\n"
#endif
        "@!done bra again; }" ::"r"(barrier),
        "r"(parity)
        : "memory");
  }

  uint32_t barriers_;
  int stages_;
  int stage_ = 0;
  uint32_t phase_ = 0;
};

}  // namespace iskra::cuda
