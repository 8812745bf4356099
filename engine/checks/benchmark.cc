#include "engine/checks/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "base/status_macros.h"
#include "engine/api/wait.h"
#include "engine/checks/random_model.h"

namespace iskra {
namespace {

absl::Status RunToEnd(Engine& engine, const std::vector<GenerationRequest>& requests) {
  std::vector<std::shared_ptr<Generation>> generations;
  for (const GenerationRequest& request : requests) {
    ASSIGN_OR_RETURN(generations.emplace_back(), engine.Submit(request));
  }
  for (const auto& generation : generations) RETURN_IF_ERROR(WaitForFinish(*generation));
  return absl::OkStatus();
}

absl::StatusOr<Rate> TimePrefill(Engine& engine, const std::vector<GenerationRequest>& requests,
                                 const Workload& workload) {
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(RunToEnd(engine, requests));
  return Rate{workload.prefill /
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

// The first token of each sequence belongs to its prompt's step, and is not counted.
absl::StatusOr<Rate> TimeDecode(Engine& engine, const std::vector<GenerationRequest>& requests,
                                const Workload& workload) {
  const EngineStats before = engine.stats();
  RETURN_IF_ERROR(RunToEnd(engine, requests));
  const EngineStats after = engine.stats();
  const double tokens = workload.sequences * workload.decode;
  return Rate{tokens / (after.generation_seconds - before.generation_seconds),
              tokens / (tokens - static_cast<double>(after.accepted_tokens - before.accepted_tokens))};
}

// What that many tokens read of the weights.
int64_t ReadWeightBytes(const Checkpoint& checkpoint, int tokens) {
  double unread = 0;
  for (const LinearSpec& linear : checkpoint.spec().linears) {
    int64_t bytes = 0;
    for (const TensorSpec& part : linear.parts) bytes += checkpoint.tensors().at(part.name).bytes();
    for (const auto& bias : linear.biases) bytes += bias ? checkpoint.tensors().at(bias->name).bytes() : 0;
    unread += static_cast<double>(bytes) * std::pow(1 - linear.use, tokens);
  }
  return checkpoint.bytes() - std::llround(unread);
}

}  // namespace

absl::StatusOr<Rate> MeasureRate(const std::shared_ptr<const Model>& model, EngineOptions options,
                                 const Workload& workload, const SamplingParams& sampling, int repeats) {
  const bool prefill = workload.prefill > 0;
  const int prompt = workload.depth + (prefill ? workload.prefill : 1);
  options.context = RoundUp(prompt + workload.decode + 1, kPageTokens);
  options.cache_tokens = int64_t{options.context + 2 * kPageTokens} * workload.sequences;
  options.least_sequences = CeilDiv(3 * workload.sequences, 2);  // Their prompts' checkpoints stay too.
  options.max_sequences = std::max(options.max_sequences, options.least_sequences);
  ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, StartEngine(model, options));

  // The warm-up leaves decoding's prompts in the cache, so that all sequences then start together.
  std::vector<GenerationRequest> requests;
  requests.reserve(workload.sequences);
  for (int i = 0; i < workload.sequences; ++i) {
    requests.push_back({.prompt = RandomTokens(prompt, model->spec().vocab, i),
                        .sampling = sampling,
                        .max_tokens = workload.decode + 1,
                        .cache_prompt = !prefill});
  }
  RETURN_IF_ERROR(RunToEnd(*engine, requests));
  std::vector<Rate> rates(repeats);
  for (Rate& rate : rates) {
    ASSIGN_OR_RETURN(rate, (prefill ? TimePrefill : TimeDecode)(*engine, requests, workload));
  }
  std::ranges::sort(rates, {}, &Rate::tokens_per_second);
  return rates[rates.size() / 2];
}

int64_t DecodeStepBytes(const Checkpoint& checkpoint, const Workload& workload, CacheTypes cache_types) {
  const auto width = [](CacheType type) { return type == CacheType::kF16 ? 2 : 1; };
  const int depth = workload.depth + workload.decode / 2;
  int64_t cached = 0;
  for (const BlockSpec& block : checkpoint.spec().blocks) {
    const SublayerTraits traits = block.Traits();
    const int64_t values = traits.token_values * (traits.window > 0 ? std::min(traits.window, depth) : depth);
    cached += values * (width(cache_types.keys) + width(cache_types.values)) / 2 +
              traits.state_values * int64_t{sizeof(float)};
  }
  return ReadWeightBytes(checkpoint, workload.sequences + workload.prefill) + cached * workload.sequences;
}

absl::StatusOr<double> ReadBytesPerSecond(Device& device) { return device.ReadBytesPerSecond(); }

}  // namespace iskra
