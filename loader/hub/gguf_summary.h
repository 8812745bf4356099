// What choosing among GGUF files needs to know of each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "loader/files/gguf_kind.h"

namespace iskra {

struct GgufSummary {
  GgufKind kind = GgufKind::kOther;
  int64_t hidden = 0;   // The hidden size of the model, or of a drafter's target. 0 if it is not known.
  absl::Status usable;  // Whether iskra has its architecture and its tensors' types.
};

// A file whose header cannot be read goes by its name, so that a damaged model gets its error.
GgufSummary SummarizeGguf(std::string_view name, const absl::StatusOr<GgufHeader>& joined);
GgufSummary SummarizeGguf(const std::filesystem::path& path);

// Of a GGUF file or a safetensors folder; 0 if it is not known.
int64_t HiddenSizeOfModel(const std::filesystem::path& path);

}  // namespace iskra
