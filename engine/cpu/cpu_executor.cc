#include "engine/cpu/cpu_executor.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "engine/cpu/cpu_step.h"
#include "engine/cpu/zeroed_memory.h"
#include "engine/layers/network.h"
#include "kernels/cpu/sample.h"

namespace iskra {
namespace {

struct CpuLayers {
  explicit CpuLayers(CpuPlanner& plan) : buffers(plan.Buffers()), network(plan) {}

  CpuBuffers buffers;
  Network<Cpu> network;
};

class CpuExecutor final : public ModelExecutor {
 public:
  CpuExecutor(Workers& workers, const ModelSpec& spec, const CpuWeights& weights,
              const ExecutorOptions& options)
      : workers_(workers), spec_(spec), weights_(weights), options_(options) {}

  absl::Status Start(CpuExecutor* target) {
    layers_.emplace(planner_);
    ASSIGN_OR_RETURN(memory_, ZeroedMemory(planner_.plan().memory.total()));
    planner_.Place(static_cast<uint8_t*>(memory_.get()));
    CpuBuffers& buffers = layers_.emplace(planner_).buffers;
    if (target != nullptr) {
      CpuBuffers& followed = target->layers_->buffers;
      buffers.slot_tokens = followed.slot_tokens;
      followed.taps = buffers.taps;
      followed.tapped_layers = spec_.draft->taps;
    }
    return absl::OkStatus();
  }

  bool asynchronous() const override { return false; }

  absl::Status Forward(const Batch& batch) override {
    Run(batch, nullptr);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<PickedToken>> Draft(std::span<const Batch> batches,
                                                 const SampleBatch& samples) override {
    CpuPicks picks{samples};
    for (const Batch& batch : batches) Run(batch, &picks);
    return std::move(picks.picked);
  }

  absl::Status Sample(const SampleBatch& batch) override {
    results_.resize(batch.rows.size());
    workers_.Run(std::ssize(batch.rows), [&](int64_t i) {
      const SampleRow& row = batch.rows[i];
      results_[i] = cpu::Sample(row, batch.edits, batch.masks, LogitsOf(row.logits_row));
      layers_->buffers.slot_tokens[row.slot] = std::max(results_[i].token, 0);
    });
    return absl::OkStatus();
  }

  absl::StatusOr<std::span<const SampleResult>> Collect() override { return results_; }

  absl::StatusOr<std::vector<float>> ReadLogits(int output) override {
    const std::span<float> logits = LogitsOf(output);
    return std::vector<float>(logits.begin(), logits.end());
  }

  absl::StatusOr<std::vector<float>> ReadHidden(int output) override {
    const float* normed = layers_->buffers.normed[output];
    return std::vector<float>(normed, normed + spec_.hidden);
  }

  absl::StatusOr<std::vector<uint8_t>> ReadScratch(std::string_view name) override {
    const std::span<const uint8_t> scratch = planner_.FindScratch(name);
    return std::vector(scratch.begin(), scratch.end());
  }

 private:
  void Run(const Batch& batch, CpuPicks* picks) const {
    layers_->network.Run(CpuStep(workers_, spec_, weights_, layers_->buffers, batch, picks));
  }

  std::span<float> LogitsOf(int output) const {
    return {layers_->buffers.logits[output], static_cast<size_t>(spec_.vocab)};
  }

  Workers& workers_;
  const ModelSpec& spec_;
  const CpuWeights& weights_;
  const ExecutorOptions options_;
  CpuPlanner planner_{spec_, options_};
  std::shared_ptr<void> memory_;
  std::optional<CpuLayers> layers_;
  std::vector<SampleResult> results_;
};

}  // namespace

ExecutorPlan PlanCpuExecutor(const ModelSpec& spec, const ExecutorOptions& options) {
  CpuPlanner planner(spec, options);
  const CpuLayers measured(planner);
  return planner.plan();
}

absl::StatusOr<std::unique_ptr<ModelExecutor>> NewCpuExecutor(Workers& workers, const ModelSpec& spec,
                                                              const CpuWeights& weights,
                                                              const ExecutorOptions& options,
                                                              Executor* target) {
  auto executor = std::make_unique<CpuExecutor>(workers, spec, weights, options);
  RETURN_IF_ERROR(executor->Start(static_cast<CpuExecutor*>(target)));
  return executor;
}

}  // namespace iskra
