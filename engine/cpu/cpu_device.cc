#include "engine/cpu/cpu_device.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/cpu/cpu_executor.h"

namespace iskra {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : workers_(threads) {}

  DeviceInfo info() const override {
    return {.name = absl::StrCat("CPU (", workers_.threads(),
                                 workers_.threads() == 1 ? " thread)" : " threads)")};
  }

  absl::StatusOr<int64_t> FreeBytes() const override {
    return absl::FailedPreconditionError("the CPU has no memory of its own");
  }

  absl::StatusOr<double> ReadBytesPerSecond() override {
    constexpr int kTasks = 2048;
    constexpr int kRows = 64;
    constexpr int kColumns = 1024;
    const std::vector<float> data(size_t{kTasks} * kRows * kColumns, 1.0F);
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int repeat = 0; repeat < 3; ++repeat) {
      const auto start = std::chrono::steady_clock::now();
      workers_.Run(kTasks, [&](int64_t task) {
        float sums[kRows];
        cpu::MultiplyRows({&data[task * kRows * kColumns], FloatType::kF32, kRows, kColumns}, data.data(), 1,
                          sums, 0);
      });
      best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
    }
    return static_cast<double>(data.size() * sizeof(float)) / best.count();
  }

  // Short steps, as a cancellation waits for the running one.
  BatchLimits PreferredLimits() const override { return {.prompt_rows = 48, .generated_rows = 16}; }

  ExecutorPlan PlanExecutor(const ModelSpec& spec, const ExecutorOptions& options) const override {
    return PlanCpuExecutor(spec, options);
  }

  std::unique_ptr<Weights> NewWeights() const override { return std::make_unique<CpuWeights>(workers_); }

  absl::StatusOr<std::unique_ptr<ModelExecutor>> NewExecutor(const ModelSpec& spec, const Weights& weights,
                                                             const ExecutorOptions& options,
                                                             Executor* target) override {
    return NewCpuExecutor(workers_, spec, static_cast<const CpuWeights&>(weights), options, target);
  }

 private:
  mutable Workers workers_;
};

}  // namespace

std::shared_ptr<Device> OpenCpuDevice(int threads) { return std::make_shared<CpuDevice>(threads); }

}  // namespace iskra
