#include "server/router/memory_budget.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "absl/strings/numbers.h"
#include "loader/files/file.h"

namespace iskra {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;

// The number after the word `label`, or the file's first word without a label.
std::optional<int64_t> ReadFigure(const std::filesystem::path& path, std::string_view label = "") {
  std::ifstream file(path);
  std::string word;
  while (!label.empty() && file >> word && word != label) {
  }
  int64_t figure = 0;
  return file >> word && absl::SimpleAtoi(word, &figure) ? std::optional(figure) : std::nullopt;
}

void ApplyContainerLimit(const std::filesystem::path& cgroup, MemoryReading& memory) {
  const std::optional<int64_t> limit = ReadFigure(cgroup / "memory.max");
  if (!limit) return;
  memory.total = std::min(memory.total, *limit);
  memory.available =
      std::min(memory.available, *limit - ReadFigure(cgroup / "memory.stat", "anon").value_or(0));
}

// A driver's pages are in none of these, unless it declares them reclaimable: then MemAvailable has them too.
int64_t AccountedBytes(const std::filesystem::path& meminfo) {
  std::ifstream file(meminfo);
  constexpr std::array<std::string_view, 9> kLabels = {
      "MemFree:",    "Buffers:",     "Cached:",     "AnonPages:", "KReclaimable:",
      "SUnreclaim:", "KernelStack:", "PageTables:", "Hugetlb:"};
  int64_t sum = 0;
  for (std::string word; file >> word;) {
    if (int64_t figure = 0; std::ranges::contains(kLabels, word) && file >> figure) sum += figure;
  }
  return sum * kKiB;
}

// A GPU with its own memory needs room only for the driver. Where memory is shared, running out can freeze
// the machine, and on a DGX Spark allocations have been reported to fail with 8.7 GiB free; a twelfth of it
// is 10 GiB.
int64_t DefaultReserve(const MemoryReading& memory, const DeviceInfo& device) {
  return device.shares_host_memory ? memory.total / 12 : 768 * kMiB;
}

}  // namespace

absl::StatusOr<MemoryReading> ReadHostMemory(DeviceKind device, const std::filesystem::path& root) {
  const std::filesystem::path meminfo = root / "proc/meminfo";
  const std::optional<int64_t> total = ReadFigure(meminfo, "MemTotal:");
  const std::optional<int64_t> available = ReadFigure(meminfo, "MemAvailable:");
  if (!total || !available) return FileError(meminfo, "cannot read MemTotal and MemAvailable");
  MemoryReading memory{*total * kKiB, *available * kKiB};
  if (device == DeviceKind::kCpu) {
    memory.touched = ReadFigure(root / "proc/self/status", "RssAnon:").value_or(0) * kKiB;
    ApplyContainerLimit(root / "sys/fs/cgroup", memory);
  } else {
    memory.driver_held = memory.total - AccountedBytes(meminfo);
  }
  return memory;
}

int64_t MemoryBudget(const MemoryReading& memory, int64_t allocated, const DeviceInfo& device,
                     const ServerSettings& settings) {
  const int64_t reserve =
      settings.memory_reserve_mib >= 0 ? settings.memory_reserve_mib * kMiB : DefaultReserve(memory, device);
  const int64_t ours = std::min(allocated, memory.touched.value_or(allocated));
  const int64_t budget = std::max<int64_t>(0, memory.available + ours - reserve);
  return settings.memory_limit_mib > 0 ? std::min(budget, settings.memory_limit_mib * kMiB) : budget;
}

// On unified memory the driver's allocations fail rather than wait for the page cache to give way.
int64_t PageCacheLimitFor(const DeviceInfo& device, const ServerSettings& settings) {
  if (settings.page_cache_limit_mib >= 0) return settings.page_cache_limit_mib * kMiB;
  return HasUnifiedMemory(device) ? 1024 * kMiB : 0;
}

}  // namespace iskra
