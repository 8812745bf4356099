// A model's files with their headers read, before anything is made of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/file.h"
#include "loader/files/gguf.h"
#include "loader/model/family.h"
#include "loader/model/fields.h"

namespace iskra {

struct ModelFiles {
  std::filesystem::path path;  // The GGUF file or the folder.
  const Family* family = nullptr;
  Fields fields;
  TensorFiles tensors;
  std::optional<GgufMetadata> gguf;
  std::vector<FileIdentity> identity;
  bool tied = true;  // Whether the embedding may stand in for a missing head.
  bool has_cache_scales = false;
};

// A GGUF file, a safetensors folder or a file in one. Quantized tensors of a folder's MTP head are left as
// they lie unless `with_mtp`.
absl::StatusOr<ModelFiles> OpenModelFiles(const std::filesystem::path& path, bool with_mtp = false);

// The same for safetensors, but with no tensors.
absl::StatusOr<ModelFiles> OpenModelConfig(const std::filesystem::path& path);

// Whether `path` is a folder or a .safetensors file, and the config.json that goes with such a path.
bool NamesSafetensors(const std::filesystem::path& path);
absl::StatusOr<Fields> ReadConfig(const std::filesystem::path& path);

// For files that are to be read as this family's, whatever their architecture is. `promoted` is that of
// Fields::FromJsonFile.
absl::StatusOr<ModelFiles> GgufAsFamily(Gguf gguf, const Family& family);
absl::StatusOr<ModelFiles> SafetensorsAsFamily(const std::filesystem::path& path, const Family& family,
                                               const std::string& promoted);

}  // namespace iskra
