// The interface between a model and the hardware.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/api/options.h"
#include "engine/device/executor.h"
#include "engine/device/executor_options.h"
#include "engine/device/weights.h"

namespace iskra {

struct ModelSpec;

struct PickedToken {
  int32_t token = 0;  // Negative if there is none.
  float chance = 1;   // That it stands if those before it do, by the drafter's own estimate.
};

// A device's one executor. A drafter's shares its target's slots and order of work, and follows it with a
// Forward that only fills the cache, between the target's Forward and its Sample.
class ModelExecutor : public Executor {
 public:
  // For a drafter: runs batches of generated rows that are all of one size, and waits for them. `samples` has
  // a row for each output of each, without a mask. A device may leave out edits if they are very many.
  // ReadLogits then gives what the last batch's outputs were sampled from.
  virtual absl::StatusOr<std::vector<PickedToken>> Draft(std::span<const Batch> batches,
                                                         const SampleBatch& samples) = 0;

  // Waits for the latest Forward, and returns what its layers left in the scratch of that name, if there is
  // one.
  virtual absl::StatusOr<std::vector<uint8_t>> ReadScratch(std::string_view name) = 0;
};

// Thread-safe. It must outlive what it makes.
class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceInfo info() const = 0;
  virtual absl::StatusOr<int64_t> FreeBytes() const = 0;
  // Measured with a buffer far larger than any cache.
  virtual absl::StatusOr<double> ReadBytesPerSecond() = 0;

  // Batch sizes that suit the device; `attended` is left open.
  virtual BatchLimits PreferredLimits() const = 0;
  // What NewExecutor allocates.
  virtual ExecutorPlan PlanExecutor(const ModelSpec& spec, const ExecutorOptions& options) const = 0;

  virtual std::unique_ptr<Weights> NewWeights() const = 0;
  // The spec and the weights must outlive the executor. A drafter has a `target` of this device, which has
  // not run yet. That must outlive the result, and not run after it.
  virtual absl::StatusOr<std::unique_ptr<ModelExecutor>> NewExecutor(const ModelSpec& spec,
                                                                     const Weights& weights,
                                                                     const ExecutorOptions& options,
                                                                     Executor* target) = 0;
};

}  // namespace iskra
