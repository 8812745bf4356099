// A model's weights on a device, with the spec of the pass that runs over them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "engine/device/device.h"
#include "loader/model/checkpoint.h"

namespace iskra {

// Gives the rows of any of a spec's tensors.
using TensorFinder = std::function<MatrixSource(const TensorSpec& tensor)>;

// The tensors must outlive the finder and its sources.
TensorFinder FinderOf(const MatchedTensors& tensors);

int64_t WeightBytes(const Device& device, const ModelSpec& spec, const TensorFinder& find);

// Fails if the device's kernels do not cover the model.
inline absl::Status CheckKernels(const Device& device, const ModelSpec& spec) {
  return device.PlanExecutor(spec, {}).status;
}

class Model {
 public:
  // A drafter borrows from its `target`, which must outlive it.
  static absl::StatusOr<std::shared_ptr<const Model>> Load(std::shared_ptr<Device> device,
                                                           const ModelSpec& spec, const TensorFinder& find,
                                                           const LoadProgress& progress = {},
                                                           const Model* target = nullptr);

  Device& device() const { return *device_; }
  const std::shared_ptr<Device>& shared_device() const { return device_; }
  const ModelSpec& spec() const { return spec_; }

  // The model must outlive the executor. A drafter's follows `target`.
  absl::StatusOr<std::unique_ptr<ModelExecutor>> NewExecutor(const ExecutorOptions& options,
                                                             Executor* target = nullptr) const {
    return device_->NewExecutor(spec_, *weights_, options, target);
  }

 private:
  std::shared_ptr<Device> device_;
  ModelSpec spec_;
  std::unique_ptr<Weights> weights_;
};

}  // namespace iskra
