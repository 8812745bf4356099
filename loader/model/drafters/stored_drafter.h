// Learned drafters on disk. Reading one takes headers only, and checks that it suits its target.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "loader/model/checkpoint.h"

namespace iskra {

// An embedding or head that it lacks is borrowed from the target.
struct StoredDrafter {
  ModelSpec spec;
  MatchedTensors tensors;
};

// For a drafter of any kind, at `path`.
absl::Status CheckDraftVocabulary(const std::filesystem::path& path, int64_t tokens, const ModelSpec& target);

// "dflash", "dspark" or "eagle3" for such a drafter's safetensors, and empty for a model's.
absl::StatusOr<std::string_view> SafetensorsDrafterWord(const std::filesystem::path& path);

// A GGUF file of llama.cpp's dflash or PrismML's dspark, or safetensors as the drafters' makers publish them.
absl::StatusOr<StoredDrafter> ReadBlockDrafter(const std::filesystem::path& path, const ModelSpec& target);

// `path` is the target's own, or a GGUF file that holds only the head.
absl::StatusOr<StoredDrafter> ReadMtpHead(const std::filesystem::path& path, const ModelSpec& target);

}  // namespace iskra
