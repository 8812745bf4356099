#include "engine/cuda/cuda_executor.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/log/check.h"
#include "base/status_macros.h"
#include "engine/cuda/cuda_step.h"
#include "engine/cuda/launching.h"
#include "engine/layers/network.h"
#include "kernels/cuda/sample.h"

namespace iskra {
namespace {

// A graph has fixed addresses, so the edits of a drafter's sampler cannot grow as the target's do.
constexpr int kMostDraftEdits = 1 << 16;

struct CudaLayers {
  explicit CudaLayers(CudaPlanner& plan) : network(plan.TakeBuffers()) {
    for (const std::unique_ptr<WorkList>& list : plan.work_lists) table_words += list->MostWords();
    tables = plan.Scratch<int32_t>("tables", table_words * std::max(plan.options.batches, 1));
  }

  int32_t* TablesOf(int64_t batch) const { return tables + batch * table_words; }

  Network<Cuda> network;
  int64_t table_words = 0;  // Of each batch.
  int32_t* tables = nullptr;
};

class CudaExecutor final : public ModelExecutor {
 public:
  CudaExecutor(const cuda::Gpu& gpu, const ModelSpec& spec, const CudaWeights& weights,
               const ExecutorOptions& options)
      : gpu_(gpu), spec_(spec), weights_(weights), options_(options), draft_tables_(options.batches) {}

  ~CudaExecutor() override {
    if (gpu_.stream != nullptr) cudaStreamSynchronize(gpu_.stream);
  }

  absl::Status Start(CudaExecutor* target) {
    layers_.emplace(planner_);
    const int64_t bytes = planner_.plan().memory.total();
    ASSIGN_OR_RETURN(memory_, AllocateDevice(bytes));
    planner_.Place(memory_.get());
    layers_.emplace(planner_);
    RETURN_IF_ERROR(target != nullptr ? StartFollowing(*target) : StartAlone());
    cudaMemsetAsync(memory_.get(), 0, bytes, gpu_.stream);
    for (const auto& [name, values] : planner_.constants) {
      cudaMemcpyAsync(planner_.FindScratch(name).data(), values.data(), values.size(), cudaMemcpyHostToDevice,
                      gpu_.stream);
    }
    return CudaStatus(cudaGetLastError(), "clearing the cache");
  }

  bool asynchronous() const override { return true; }

  absl::Status Forward(const Batch& batch) override {
    outputs_ = static_cast<int>(batch.outputs.size());
    followed_ = true;
    return Launch({&batch, 1}, {&tables_[steps_++ % 2], 1});
  }

  absl::StatusOr<std::vector<PickedToken>> Draft(std::span<const Batch> batches,
                                                 const SampleBatch& samples) override {
    std::copy_n(samples.edits.begin(), std::min<size_t>(samples.edits.size(), kMostDraftEdits), picks_.edits);
    for (const auto [i, wanted] : std::views::enumerate(samples.rows)) {
      SampleRow& row = picks_.rows[i] = wanted;
      if (row.first_edit + row.edits > kMostDraftEdits) row.edits = 0;
      picks_.chances[i] = 1;
    }
    RETURN_IF_ERROR(Launch(batches, draft_tables_));
    RETURN_IF_ERROR(CudaStatus(cudaStreamSynchronize(gpu_.stream), "drafting"));
    std::vector<PickedToken> picked(samples.rows.size());
    for (size_t i = 0; i < picked.size(); ++i) picked[i] = {picks_.results[i].token, picks_.chances[i]};
    return picked;
  }

  absl::Status Sample(const SampleBatch& batch) override {
    cuda::SampleArgs args{.logits = buffers_.logits.data,
                          .vocab = spec_.vocab,
                          .stride = buffers_.logits.stride,
                          .slot_tokens = buffers_.slot_tokens};
    ASSIGN_OR_RETURN(args.rows, sample_rows_.Fill(batch.rows));
    ASSIGN_OR_RETURN(args.edits, edits_.Fill(batch.edits));
    ASSIGN_OR_RETURN(args.masks, masks_.Fill(batch.masks));
    ASSIGN_OR_RETURN(args.results, result_memory_.Reserve(batch.rows.size()));
    results_ = {args.results, batch.rows.size()};
    if (!batch.rows.empty()) cuda::Sample(gpu_, args, static_cast<int>(batch.rows.size()));
    cudaEventRecord(sampled_.get(), gpu_.stream);
    followed_ = false;
    return CudaStatus(cudaGetLastError(), "launching the sampler");
  }

  absl::StatusOr<std::span<const SampleResult>> Collect() override {
    // With another step queued, the host has time to wake up, and sleeps. Otherwise the GPU would idle, so it
    // spins.
    const cudaError_t error =
        followed_ ? cudaEventSynchronize(sampled_.get()) : cudaStreamSynchronize(gpu_.stream);
    RETURN_IF_ERROR(CudaStatus(error, "running a step"));
    return results_;
  }

  absl::StatusOr<std::vector<float>> ReadLogits(int output) override {
    return Download(buffers_.sampled.From(output).data, spec_.vocab, gpu_.stream);
  }

  absl::StatusOr<std::vector<float>> ReadHidden(int output) override {
    ASSIGN_OR_RETURN(std::vector<uint8_t> normed,
                     Download(buffers_.normed, size_t{2} * outputs_ * buffers_.residual.stride, gpu_.stream));
    const cuda::Operand rows{normed.data(), outputs_};
    const float scale = weights_.vector(spec_.head.norm).scale;
    std::vector<float> hidden(spec_.hidden);
    for (int i = 0; i < spec_.hidden; ++i) hidden[i] = HalfToFloat(rows.At<uint16_t>(output, i)) / scale;
    return hidden;
  }

  absl::StatusOr<std::vector<uint8_t>> ReadScratch(std::string_view name) override {
    const std::span<const uint8_t> scratch = planner_.FindScratch(name);
    return Download(scratch.data(), scratch.size(), gpu_.stream);
  }

 private:
  absl::Status StartAlone() {
    ASSIGN_OR_RETURN(stream_, NewStream());
    ASSIGN_OR_RETURN(sampled_, NewEvent(cudaEventDisableTiming | cudaEventBlockingSync));
    gpu_.stream = stream_.get();
    return absl::OkStatus();
  }

  absl::Status StartFollowing(CudaExecutor& target) {
    gpu_.stream = target.gpu_.stream;
    buffers_.slot_tokens = target.buffers_.slot_tokens;
    target.buffers_.taps = buffers_.taps;
    target.buffers_.tapped_layers = spec_.draft->taps;
    const auto carve = [&,
                        picks = int64_t{options_.limits.generated_rows} * options_.batches](uint8_t* base) {
      Carver carver(base);
      picks_ = {carver.Take<SampleRow>(picks), carver.Take<LogitEdit>(kMostDraftEdits),
                carver.Take<SampleResult>(picks), carver.Take<float>(picks)};
      return carver.bytes();
    };
    ASSIGN_OR_RETURN(pick_memory_, AllocatePinned(carve(nullptr)));
    carve(pick_memory_.get());
    return absl::OkStatus();
  }

  // The batches are of one size, so the work lists' offsets for the last hold for all.
  absl::Status Launch(std::span<const Batch> batches, std::span<Staging<int32_t>> stagings) {
    int variant = 0;
    for (const auto [i, batch] : std::views::enumerate(batches)) {
      TableWriter writer;
      for (const std::unique_ptr<WorkList>& list : planner_.work_lists) list->Write(batch, writer);
      writer.Finish();
      CHECK_LE(std::ssize(writer.words), layers_->table_words);
      RETURN_IF_ERROR(stagings[i].Upload(writer.words, layers_->TablesOf(i), gpu_.stream));
      variant = writer.variant;
    }
    const int outputs = static_cast<int>(batches.front().outputs.size());
    const auto launch = [&] {
      for (const auto [i, batch] : std::views::enumerate(batches)) {
        const CudaPicks picks = i > 0 ? picks_.From(static_cast<int>(i) * outputs) : picks_;
        layers_->network.Run({gpu_, spec_, weights_, buffers_, batch, layers_->TablesOf(i), picks});
      }
    };
    if (batches.front().phase == Phase::kPrompt) {
      launch();
    } else {
      // Only the batches that fill a drafter's cache have no outputs there.
      const GraphCache::Key key{static_cast<int>(batches.front().tokens.size()), outputs,
                                static_cast<int>(batches.size()), variant};
      RETURN_IF_ERROR(graphs_.Launch(key, gpu_.stream, launch));
    }
    return CudaStatus(cudaGetLastError(), "launching a step");
  }

  cuda::Gpu gpu_;
  const ModelSpec& spec_;
  const CudaWeights& weights_;
  const ExecutorOptions options_;
  CudaPlanner planner_{spec_, options_};
  CudaBuffers& buffers_ = planner_.buffers;
  DeviceMemory memory_;
  std::optional<CudaLayers> layers_;
  Stream stream_;  // A drafter has its target's.
  Event sampled_;
  GraphCache graphs_;
  int64_t steps_ = 0;
  int outputs_ = 0;
  bool followed_ = false;  // Whether a step was launched after the last sampling.

  Staging<int32_t> tables_[2];  // The previous step's may not have been copied yet.
  Staging<SampleRow> sample_rows_;
  Staging<LogitEdit> edits_;
  Staging<uint32_t> masks_;
  Staging<SampleResult> result_memory_;
  std::span<const SampleResult> results_;

  std::vector<Staging<int32_t>> draft_tables_;
  PinnedMemory pick_memory_;
  CudaPicks picks_;
};

}  // namespace

ExecutorPlan PlanCudaExecutor(const ModelSpec& spec, const ExecutorOptions& options) {
  CudaPlanner planner(spec, options);
  const CudaLayers measured(planner);
  return planner.plan();
}

absl::StatusOr<std::unique_ptr<ModelExecutor>> NewCudaExecutor(const cuda::Gpu& gpu, const ModelSpec& spec,
                                                               const CudaWeights& weights,
                                                               const ExecutorOptions& options,
                                                               Executor* target) {
  auto executor = std::make_unique<CudaExecutor>(gpu, spec, weights, options);
  RETURN_IF_ERROR(executor->Start(static_cast<CudaExecutor*>(target)));
  return executor;
}

}  // namespace iskra
