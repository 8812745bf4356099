// A ticket lock by which the blocks on an SM prefetch in the order of their launches. One that began at once
// would slow the running kernel, and then leave the memory idle between the two. Only speed rests on the
// tickets: no block waits for its own once its input exists.
#pragma once

#include "kernels/cuda/common/gpu.h"
#include "kernels/cuda/common/warp.cuh"

namespace iskra::cuda {

// A whole warp makes every call, and ends each ticket that it takes.
class MemoryTicket {
 public:
  __device__ explicit MemoryTicket(MemoryQueue* queues, bool takes = true) {
    uint32_t sm;
    asm("mov.u32 %0, %%smid;" : "=r"(sm));
    queue_ = &queues[sm % kMemoryQueues];
    if (takes && LaneIndex() == 0)
      found_ = atomicAdd(reinterpret_cast<unsigned long long*>(queue_), 1ULL << 32);
  }

  // Returns early once the block has set `input_exists`.
  __device__ void Wait(const volatile int& input_exists) const {
    const auto ticket = static_cast<uint32_t>(found_ >> 32);
    auto ended = static_cast<uint32_t>(found_);
    while (Uniform(input_exists == 0 && static_cast<int>(ended - ticket) < 0))
      ended = *static_cast<volatile uint32_t*>(&queue_->ended);
  }

  __device__ void End() const {
    if (LaneIndex() == 0) atomicAdd(&queue_->ended, 1);
  }

 private:
  MemoryQueue* queue_;
  uint64_t found_ = 0;  // The queue as it was, so that a free one costs one trip to it.
};

}  // namespace iskra::cuda
