#include "engine/runtime.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "engine/cache/cache.h"
#include "engine/cpu/cpu_device.h"
#include "engine/cuda/cuda_device.h"
#include "engine/draft/draft_source.h"
#include "engine/model/cache_sizes.h"
#include "engine/model/model.h"
#include "engine/scheduler/threaded_engine.h"

namespace iskra {

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(const DeviceOptions& options) {
  if (options.kind != DeviceKind::kCpu) {
    auto device = OpenCudaDevice(options);
    // A GPU that is there but does not work is an error, never a reason to serve from the CPU.
    if (options.kind == DeviceKind::kCuda || !absl::IsNotFound(device.status())) return device;
  }
  return OpenCpuDevice(options.threads);
}

DeviceInfo Describe(const Device& device) { return device.info(); }

absl::StatusOr<int64_t> FreeDeviceBytes(const Device& device) { return device.FreeBytes(); }

absl::StatusOr<std::shared_ptr<const DraftSource>> OpenDraft(const std::filesystem::path& path,
                                                             std::span<const std::string> types,
                                                             const Checkpoint& target) {
  return OpenDraftSource(path, types, target);
}

absl::Status CheckKernels(const Device& device, const Checkpoint& checkpoint) {
  return CheckKernels(device, checkpoint.spec());
}

MemoryPlan PlanMemory(const Device& device, const Checkpoint& checkpoint, const EngineOptions& options) {
  const ExecutorOptions sizes = ExecutorOptionsFor(device, checkpoint.spec(), options);
  MemoryPlan plan = device.PlanExecutor(checkpoint.spec(), sizes).memory;
  plan.weights = WeightBytes(device, checkpoint.spec(), FinderOf(checkpoint.tensors()));
  plan.sequences = std::min(SequencesFor(sizes.states), options.max_sequences);
  if (options.draft.source != nullptr) {
    const MemoryPlan draft = options.draft.source->Plan(device, options);
    plan.draft_weights = draft.weights;
    plan.cache += draft.cache;
    plan.workspace += draft.workspace;
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<const Model>> LoadModel(std::shared_ptr<Device> device,
                                                       const Checkpoint& checkpoint,
                                                       const std::function<bool(float)>& progress) {
  return Model::Load(std::move(device), checkpoint.spec(), FinderOf(checkpoint.tensors()), progress);
}

absl::StatusOr<std::unique_ptr<Engine>> StartEngine(std::shared_ptr<const Model> model,
                                                    const EngineOptions& options) {
  const ExecutorOptions sizes = ExecutorOptionsFor(model->device(), model->spec(), options);
  ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, model->NewExecutor(sizes));
  ASSIGN_OR_RETURN(std::unique_ptr<Drafter> drafter, StartDrafter(model, *executor, options));
  StepLoop loop(std::move(executor), sizes, options, std::move(drafter));
  return StartThreadedEngine(std::move(model), std::move(loop), options.context, sizes.vocab);
}

}  // namespace iskra
