// A machine for the router's tests. A model's path is "NAME-SIZE": "a-10" has 10 GiB of weights.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/router/backend.h"
#include "server/settings/command_line.h"

namespace iskra {

inline constexpr int64_t kFakeGiB = int64_t{1} << 30;

inline CommandLine FakeCommandLine(std::string_view text) {
  const std::vector<std::string> arguments = absl::StrSplit(text, ' ', absl::SkipEmpty());
  return ParseCommandLine(arguments, {}, [](const char* /*name*/) { return nullptr; }).value();
}

class FakeBackend final : public ModelBackend {
 public:
  static constexpr int kTrainedContext = 32768;
  static constexpr int64_t kBytesPerToken = 128 << 10;  // So 8192 tokens take 1 GiB.

  const DeviceInfo& device() const override { return info; }
  absl::StatusOr<MemoryReading> ReadMemory() const override {
    const std::scoped_lock lock(memory_mutex_);
    const int64_t held = foreign_on_gpu + used + pooled;
    return MemoryReading{.total = total,
                         .available = total - foreign - held,
                         .driver_held = info.shares_host_memory ? held : 0};
  }
  bool DeviceFailed() const override { return device_failed; }
  std::vector<CachedModel> ListCached() const override { return cached; }

  absl::StatusOr<std::filesystem::path> FindCached(const HubModel& model) const override {
    const auto found = std::ranges::find(cached, model.repo, &CachedModel::name);
    if (found == cached.end()) return absl::NotFoundError("not cached");
    return found->path;
  }

  absl::StatusOr<std::filesystem::path> Download(const HubModel& model,
                                                 const std::function<bool()>& /*cancelled*/) const override {
    ++downloads;
    return model.repo;
  }

  absl::StatusOr<std::shared_ptr<const ModelFile>> Open(const std::filesystem::path& path) const override {
    const std::string name = path;
    int64_t gib = 0;
    if (!absl::SimpleAtoi(name.substr(name.rfind('-') + 1), &gib))
      return absl::InvalidArgumentError(name + ": damaged");
    ++opens;
    return std::make_shared<FakeFile>(*this, name, gib * kFakeGiB);
  }

  DeviceInfo info{.kind = DeviceKind::kCuda, .name = "fake", .shares_host_memory = false};
  int64_t total = 80 * kFakeGiB;
  std::vector<CachedModel> cached;
  std::function<absl::Status(const std::string& path)> while_loading;
  std::function<void()> while_freeing;
  std::atomic<int64_t> foreign = 0;         // Held by other programs.
  std::atomic<int64_t> foreign_on_gpu = 0;  // And through the driver, which does not say by whom.
  bool pools = false;                       // Whether the driver keeps what is freed.
  mutable std::atomic<int64_t> pooled = 0;
  std::atomic<bool> device_failed = false;

  mutable std::atomic<int64_t> used = 0;
  mutable std::atomic<bool> overflowed = false;
  mutable std::atomic<int> opens = 0;
  mutable std::atomic<int> downloads = 0;
  mutable std::atomic<int> weight_loads = 0;
  mutable std::atomic<int> engine_starts = 0;

 private:
  struct Allocation {
    Allocation(const FakeBackend& machine, int64_t bytes) : machine(machine), bytes(bytes) {
      const std::scoped_lock lock(machine.memory_mutex_);
      machine.pooled -= std::min(bytes, machine.pooled.load());
      if ((machine.used += bytes) > machine.total - machine.foreign - machine.foreign_on_gpu)
        machine.overflowed = true;
    }
    ~Allocation() {
      if (machine.while_freeing) machine.while_freeing();
      const std::scoped_lock lock(machine.memory_mutex_);
      if (machine.pools) machine.pooled += bytes;
      machine.used -= bytes;
    }

    const FakeBackend& machine;
    int64_t bytes;
  };

  struct FakeEngine final : Engine, Allocation {
    using Allocation::Allocation;
    absl::StatusOr<std::shared_ptr<Generation>> Submit(GenerationRequest /*request*/) override {
      return absl::UnimplementedError("fake");
    }
    EngineStats stats() const override { return {.failed = machine.device_failed}; }
  };

  struct FakeWeights final : LoadedWeights, Allocation {
    using Allocation::Allocation;
    absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const EngineOptions& options) const override {
      ++machine.engine_starts;
      return std::make_unique<FakeEngine>(machine, options.cache_tokens * kBytesPerToken);
    }
  };

  struct FakeFile final : ModelFile {
    FakeFile(const FakeBackend& machine, std::string path, int64_t bytes)
        : machine(machine), path(std::move(path)), bytes(bytes) {}

    ModelMeta meta() const override { return {.trained_context = kTrainedContext, .bytes = bytes}; }
    MemoryPlan Plan(const EngineOptions& options) const override {
      return {.weights = bytes,
              .cache = options.cache_tokens * kBytesPerToken,
              .cache_per_token = kBytesPerToken};
    }
    ModelDraft OpenDraft(const DraftSettings& settings) const override { return {.path = settings.model}; }
    absl::StatusOr<ModelText> LoadText(const ModelSettings& /*settings*/) const override {
      return ModelText{};
    }

    absl::StatusOr<std::shared_ptr<const LoadedWeights>> LoadWeights(
        const std::function<bool(float)>& progress) const override {
      auto weights = std::make_shared<FakeWeights>(machine, bytes);
      const absl::Status status = machine.while_loading ? machine.while_loading(path) : absl::OkStatus();
      if (!status.ok()) return status;
      if (!progress(0.5F)) return absl::CancelledError();
      ++machine.weight_loads;
      return weights;
    }

    const FakeBackend& machine;
    std::string path;
    int64_t bytes;
  };

  mutable std::mutex memory_mutex_;
};

}  // namespace iskra
