// How much memory models may take.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/api/options.h"
#include "server/settings/settings.h"

namespace iskra {

// Of the memory that the device allocates from.
struct MemoryReading {
  int64_t total = 0;
  int64_t available = 0;
  std::optional<int64_t> touched;  // The process's own, where a page takes no memory before its first use.
  int64_t driver_held = 0;  // Of unified memory, what the GPU's driver holds and no other program uses.
};

inline bool HasUnifiedMemory(const DeviceInfo& device) {
  return device.kind == DeviceKind::kCuda && device.shares_host_memory;
}

// MemAvailable counts the page cache as free, which the CUDA driver's figure on unified memory does not. The
// CPU device is also held to its container's limit; a GPU's allocations are not. `root` is "/" outside tests.
absl::StatusOr<MemoryReading> ReadHostMemory(DeviceKind device, const std::filesystem::path& root = "/");

// The bytes that all models together may take. `allocated` is what finished loads were planned to take.
int64_t MemoryBudget(const MemoryReading& memory, int64_t allocated, const DeviceInfo& device,
                     const ServerSettings& settings);

// For LimitPageCache.
int64_t PageCacheLimitFor(const DeviceInfo& device, const ServerSettings& settings);

}  // namespace iskra
