// Runs the batches of a model or a drafter on the CPU.
#pragma once

#include <memory>

#include "base/workers.h"
#include "engine/cpu/cpu_weights.h"
#include "engine/device/device.h"

namespace iskra {

ExecutorPlan PlanCpuExecutor(const ModelSpec& spec, const ExecutorOptions& options);

absl::StatusOr<std::unique_ptr<ModelExecutor>> NewCpuExecutor(Workers& workers, const ModelSpec& spec,
                                                              const CpuWeights& weights,
                                                              const ExecutorOptions& options,
                                                              Executor* target);

}  // namespace iskra
