// Parses the bytes before a GGUF file's tensor data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "loader/files/file.h"
#include "loader/files/gguf_metadata.h"

namespace iskra {

// As the file has it: nothing but the rank has been checked.
struct GgufTensorEntry {
  std::string name;
  std::vector<int64_t> shape;  // Slowest dimension first, the reverse of the file's order.
  int type = 0;
  uint64_t offset = 0;  // From the start of the data.
};

struct GgufHeader {
  GgufMetadata metadata;
  std::vector<GgufTensorEntry> tensors;
  int64_t bytes = 0;  // Without the padding that follows.
};

// A file that need not be on disk. It is read from front to back.
struct GgufSource {
  std::filesystem::path path;  // For errors.
  int64_t size = 0;
  absl::FunctionRef<absl::Status(int64_t offset, std::span<uint8_t> out)> read;
};

absl::StatusOr<GgufHeader> ReadGgufHeader(const GgufSource& source);
absl::StatusOr<GgufHeader> ReadGgufHeader(const File& file);

}  // namespace iskra
