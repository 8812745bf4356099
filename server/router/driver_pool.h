// From version 590 on, NVIDIA's driver may keep the unified memory that a program frees, and serve the next
// allocation from it. No figure of the kernel's shows that pool, so its size is deduced.
#pragma once

#include <cstdint>

namespace iskra {

// What the driver holds is our allocations, the pool, and a rest. Only what we free can add to the pool, and
// whatever the driver gives up is taken from the pool first, so a doubt lowers the budget.
class DriverPool {
 public:
  // Of our allocations. The two differ while some are being made or freed.
  struct Ours {
    int64_t least = 0;
    int64_t most = 0;
  };

  // `held` is MemoryReading::driver_held. At most `freed` bytes were freed since the last call.
  void Observe(int64_t held, Ours ours, int64_t freed);

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
  int64_t rest_ = 0;
};

// What the driver's management library lists for other processes on the first GPU; 0 without the library.
int64_t GpuBytesOfOtherPrograms();

}  // namespace iskra
