// Finds models on disk.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace iskra {

struct FoundModel {
  std::string name;
  std::filesystem::path model;
  std::filesystem::path mmproj;  // These two may be empty.
  std::filesystem::path draft;
};

// The models of --models-dir: each GGUF file, and each subfolder with GGUF or safetensors files.
absl::StatusOr<std::vector<FoundModel>> ScanModelFolder(const std::filesystem::path& folder);

}  // namespace iskra
