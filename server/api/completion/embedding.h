// Embeds prompts: each one's vector is the model's last hidden state.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/api/completion/completion_request.h"
#include "server/http/message.h"
#include "server/router/served_model.h"

namespace iskra {

// Of one request, so that a large one leaves the engine's queue to others too.
inline constexpr int kEmbeddingsAtOnce = 64;

struct EmbeddingOptions {
  std::optional<int> dimensions;  // How many of the first values to keep.
  std::optional<int> norm;        // Replaces ModelSettings::embedding_norm.
  CacheOptions cache;
};

absl::StatusOr<std::vector<std::vector<float>>> Embed(std::span<const std::vector<int32_t>> prompts,
                                                      const EmbeddingOptions& options,
                                                      const ServedModel& model, const HttpClient& client);

}  // namespace iskra
