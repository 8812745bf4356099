// Reads the header of a GGUF file.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/file.h"
#include "loader/files/gguf_metadata.h"
#include "loader/files/stored_tensor.h"

namespace iskra {

struct Gguf {
  GgufMetadata metadata;
  TensorFiles weights;  // Of all parts. A file that holds only a vocabulary has no tensors.
};

// `path` is a whole file or the first part of a split one. Every tensor is known to lie inside its file,
// and has its Adjustments.
absl::StatusOr<Gguf> ReadGguf(const std::filesystem::path& path);

// The metadata of one file alone. Its tensors are not looked at.
absl::StatusOr<GgufMetadata> ReadGgufMetadata(const std::filesystem::path& path);

struct GgufHeader;

// Fails for a tensor whose type ReadGguf would refuse.
absl::Status CheckGgufTypes(const GgufHeader& header);

// The parts of the name STEM-00002-of-00003.gguf.
struct GgufSplitName {
  std::string stem;
  int part = 0;  // From 1.
  int parts = 0;

  static std::optional<GgufSplitName> Parse(std::string_view name);
  std::string NameOfPart(int number) const;
};

}  // namespace iskra
