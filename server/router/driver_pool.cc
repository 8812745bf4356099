#include "server/router/driver_pool.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <span>
#include <utility>
#include <vector>

namespace iskra {
namespace {

// The kernel's figures waver. Were each rise put down to the rest, the pool would seem to drain over time.
constexpr int64_t kReadingNoise = 512 << 20;

// nvmlProcessInfo_v2_t. The toolchain has no nvml.h.
struct NvmlProcess {
  uint32_t pid = 0;
  uint64_t bytes = 0;
  uint32_t gpu_instance = 0;
  uint32_t compute_instance = 0;
};

template <typename... Arguments>
bool CallNvml(const char* name, Arguments... arguments) {
  static void* const kLibrary = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* const function = kLibrary == nullptr ? nullptr : dlsym(kLibrary, name);
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

}  // namespace

void DriverPool::Observe(int64_t held, Ours ours, int64_t freed) {
  bytes_ = std::clamp<int64_t>(held - ours.least - rest_, 0, bytes_ + freed);
  rest_ = std::clamp(rest_, held - ours.most - bytes_ - kReadingNoise, held - ours.least - bytes_);
}

int64_t GpuBytesOfOtherPrograms() {
  constexpr uint64_t kNotAvailable = std::numeric_limits<uint64_t>::max();
  static const bool kStarted = CallNvml("nvmlInit_v2");
  void* device = nullptr;
  uint32_t count = 1024;
  std::vector<NvmlProcess> processes(count);
  if (!kStarted || !CallNvml("nvmlDeviceGetHandleByIndex_v2", 0U, &device) ||
      !CallNvml("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes.data())) {
    return 0;
  }
  int64_t bytes = 0;
  for (const NvmlProcess& process : std::span(processes).first(count)) {
    if (std::cmp_not_equal(process.pid, getpid()) && process.bytes != kNotAvailable)
      bytes += static_cast<int64_t>(process.bytes);
  }
  return bytes;
}

}  // namespace iskra
