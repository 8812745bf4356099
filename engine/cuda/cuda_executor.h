// Runs the batches of a model or a drafter on a CUDA stream. Steps of generated rows replay CUDA graphs.
#pragma once

#include <memory>

#include "engine/cuda/cuda_weights.h"
#include "engine/device/device.h"

namespace iskra {

ExecutorPlan PlanCudaExecutor(const ModelSpec& spec, const ExecutorOptions& options);

absl::StatusOr<std::unique_ptr<ModelExecutor>> NewCudaExecutor(const cuda::Gpu& gpu, const ModelSpec& spec,
                                                               const CudaWeights& weights,
                                                               const ExecutorOptions& options,
                                                               Executor* target);

}  // namespace iskra
