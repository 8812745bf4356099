// Finds models on disk.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/gguf_kind.h"

namespace iskra {

// The kinds that are looked for where --spec-type names none.
inline constexpr std::array kUsualDrafters = {GgufKind::kMtp, GgufKind::kDspark, GgufKind::kDflash};

struct FoundModel {
  std::string name;
  std::filesystem::path model;
  std::filesystem::path mmproj;  // These two may be empty.
  std::filesystem::path draft;
};

// The models of --models-dir: each GGUF file, and each subfolder with GGUF or safetensors files.
absl::StatusOr<std::vector<FoundModel>> ScanModelFolder(const std::filesystem::path& folder);

// The best GGUF file of one of `kinds` in the model's folder. Empty if there is none.
std::filesystem::path FindDrafterBeside(const std::filesystem::path& model, std::span<const GgufKind> kinds);

}  // namespace iskra
