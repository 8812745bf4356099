#include "server/router/memory_budget.h"

#include <fstream>
#include <random>

#include "gtest/gtest.h"
#include "server/router/driver_pool.h"

namespace iskra {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kGiB = 1 << 30;

TEST(ReadHostMemory, CountsThePageCacheAsFreeAndHoldsOnlyTheCpuToItsContainer) {
  const std::filesystem::path root = testing::TempDir() + "/root";
  std::filesystem::create_directories(root / "proc/self");
  std::filesystem::create_directories(root / "sys/fs/cgroup");
  std::ofstream(root / "proc/meminfo") << "MemTotal: 1000 kB\nMemFree: 10 kB\nMemAvailable: 900 kB\n";
  std::ofstream(root / "proc/self/status") << "Name:\tiskra\nRssAnon:\t 5 kB\n";
  std::ofstream(root / "sys/fs/cgroup/memory.max") << "max\n";
  EXPECT_EQ(ReadHostMemory(DeviceKind::kCpu, root)->available, 900 << 10);
  EXPECT_EQ(ReadHostMemory(DeviceKind::kCpu, root)->touched, 5 << 10);

  std::ofstream(root / "sys/fs/cgroup/memory.max") << "4000\n";
  std::ofstream(root / "sys/fs/cgroup/memory.stat") << "anon 1000\nfile 2500\n";
  EXPECT_EQ(ReadHostMemory(DeviceKind::kCpu, root)->available, 3000);
  EXPECT_EQ(ReadHostMemory(DeviceKind::kCuda, root)->available, 900 << 10);
  EXPECT_FALSE(ReadHostMemory(DeviceKind::kCpu, root / "nothing").ok());
}

TEST(ReadHostMemory, PutsWhatTheKernelDoesNotAccountForDownToTheDriver) {
  const std::filesystem::path root = testing::TempDir() + "/spark";
  std::filesystem::create_directories(root / "proc");
  std::ofstream(root / "proc/meminfo")
      << "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 300 kB\nBuffers: 10 kB\nCached: 150 kB\n"
         "SwapCached: 7 kB\nAnonPages: 80 kB\nKReclaimable: 50 kB\nSlab: 30 kB\nSReclaimable: 20 kB\n"
         "SUnreclaim: 10 kB\nHugePages_Total: 0\n";
  EXPECT_EQ(ReadHostMemory(DeviceKind::kCuda, root)->driver_held, 600 << 10);
}

TEST(DriverPool, DoesNotDriftWithNoisyReadings) {
  std::mt19937 random(1);
  const auto held = [&] { return 64 * kGiB + std::uniform_int_distribution<int64_t>(0, 200 * kMiB)(random); };
  DriverPool pool;
  pool.Observe(held(), {60 * kGiB, 60 * kGiB}, 0);
  pool.Observe(held(), {}, 60 * kGiB);
  for (int load = 0; load < 1000; ++load) {
    pool.Observe(held(), {}, 0);
    pool.Observe(held(), {5 * kGiB, 5 * kGiB}, 0);
    pool.Observe(held(), {}, 5 * kGiB);
    ASSERT_NEAR(pool.bytes(), 60 * kGiB, kGiB);
  }
}

TEST(PageCacheLimit, IsOnByDefaultOnUnifiedMemoryAlone) {
  const DeviceInfo spark{.kind = DeviceKind::kCuda, .shares_host_memory = true};
  EXPECT_EQ(PageCacheLimitFor(spark, {}), kGiB);
  EXPECT_EQ(PageCacheLimitFor(spark, {.page_cache_limit_mib = 0}), 0);
  EXPECT_EQ(PageCacheLimitFor({.kind = DeviceKind::kCuda, .shares_host_memory = false}, {}), 0);
  EXPECT_EQ(PageCacheLimitFor({.kind = DeviceKind::kCpu}, {}), 0);
}

TEST(MemoryBudget, IsWhatIsFreeAndOursLessAReserve) {
  const MemoryReading memory{.total = 120 * kGiB, .available = 50 * kGiB};
  const DeviceInfo discrete{.shares_host_memory = false};
  const DeviceInfo unified{.shares_host_memory = true};
  EXPECT_EQ(MemoryBudget(memory, 20 * kGiB, discrete, {}), (70 * kGiB) - (768 * kMiB));
  EXPECT_EQ(MemoryBudget(memory, 20 * kGiB, unified, {}), 60 * kGiB);
  EXPECT_EQ(MemoryBudget(memory, 20 * kGiB, unified, {.memory_reserve_mib = 0}), 70 * kGiB);
  EXPECT_EQ(MemoryBudget(memory, 20 * kGiB, unified, {.memory_limit_mib = 1024}), kGiB);
  EXPECT_EQ(MemoryBudget({.total = 120 * kGiB, .available = kGiB}, 0, unified, {}), 0);
}

TEST(MemoryBudget, DoesNotCountUntouchedPagesTwice) {
  const MemoryReading memory{.total = 12 * kGiB, .available = 9 * kGiB, .touched = 2 * kGiB};
  EXPECT_EQ(MemoryBudget(memory, 6 * kGiB, {}, {}), 10 * kGiB);
}

}  // namespace
}  // namespace iskra
