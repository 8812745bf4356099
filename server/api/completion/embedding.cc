#include "server/api/completion/embedding.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/api/completion/completion.h"

namespace iskra {
namespace {

absl::Status CheckPooling(const ModelProfile& model) {
  const ModelSettings& settings = model.settings;
  const std::string& pooling = settings.pooling.empty() ? model.purpose.pooling : settings.pooling;
  if (pooling == "last" || (pooling.empty() && settings.embeddings)) return absl::OkStatus();
  if (pooling.empty()) {
    return absl::UnimplementedError(
        "this is not an embedding model; --embeddings serves its last hidden state anyway");
  }
  return absl::UnimplementedError(
      absl::StrCat("the model's pooling is ", pooling, "; only last is supported"));
}

// The values of `norm` are llama-server's.
void Normalize(std::vector<float>& vector, int norm) {
  constexpr double kInt16Scale = 32760;
  double largest = 0;
  for (const float value : vector) largest = std::max<double>(largest, std::abs(value));
  if (norm < 0 || largest == 0) return;
  double sum = 0;
  for (const float value : vector) sum += std::pow(std::abs(value) / largest, norm);
  const double length = largest * (norm == 0 ? 1 / kInt16Scale : std::pow(sum, 1.0 / norm));
  for (float& value : vector) value = static_cast<float>(value / length);
}

struct PendingEmbedding {
  std::shared_ptr<std::vector<float>> vector =
      std::make_shared<std::vector<float>>();  // Shared with the engine.
  std::shared_ptr<Generation> generation;
};

// It asks for one token, because the last prompt position is computed only for that.
absl::StatusOr<PendingEmbedding> Submit(GenerationRequest request, const std::vector<int32_t>& prompt,
                                        Engine& engine) {
  PendingEmbedding pending;
  request.prompt = prompt;
  request.max_tokens = 1;
  request.on_hidden = [vector = pending.vector](std::span<const float> hidden) {
    vector->assign(hidden.begin(), hidden.end());
  };
  ASSIGN_OR_RETURN(pending.generation, engine.Submit(std::move(request)));
  return pending;
}

absl::Status Await(Generation& generation, const ServedModel& model, const HttpClient& client) {
  while (true) {
    RETURN_IF_ERROR(CheckWanted(client, model));
    for (const GenerationEvent& event : generation.Read(kClientCheckInterval)) {
      if (const auto* finish = std::get_if<FinishEvent>(&event)) return FinishStatus(*finish);
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<std::vector<float>>> Embed(std::span<const std::vector<int32_t>> prompts,
                                                      const EmbeddingOptions& options,
                                                      const ServedModel& model, const HttpClient& client) {
  RETURN_IF_ERROR(CheckPooling(model));
  const GenerationRequest common = NewEngineRequest(options.cache, model.settings);
  std::deque<PendingEmbedding> running;
  const absl::Cleanup cancel = [&] {
    for (const PendingEmbedding& pending : running) pending.generation->CancelAll();
  };
  std::vector<std::vector<float>> vectors;
  while (vectors.size() < prompts.size()) {
    while (running.size() < std::min<size_t>(kEmbeddingsAtOnce, prompts.size() - vectors.size())) {
      ASSIGN_OR_RETURN(PendingEmbedding pending,
                       Submit(common, prompts[vectors.size() + running.size()], *model.engine));
      running.push_back(std::move(pending));
    }
    RETURN_IF_ERROR(Await(*running.front().generation, model, client));
    std::vector<float>& vector = vectors.emplace_back(std::move(*running.front().vector));
    running.pop_front();
    if (options.dimensions > std::ssize(vector)) {
      return absl::InvalidArgumentError(absl::StrCat("dimensions must be at most ", vector.size()));
    }
    vector.resize(options.dimensions.value_or(vector.size()));
    Normalize(vector, options.norm.value_or(model.settings.embedding_norm));
  }
  return vectors;
}

}  // namespace iskra
