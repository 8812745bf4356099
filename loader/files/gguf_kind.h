// What a GGUF file holds, by its header.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace iskra {

struct GgufHeader;

enum class GgufKind : uint8_t {
  kModel,  // Of any architecture, and perhaps with an MTP head of its own.
  kMtp,
  kDspark,
  kDflash,
  kEagle3,
  kProjector,
  kOther,  // An importance matrix, an adapter or a bare vocabulary.
};

// In llama-server's order of preference.
inline constexpr std::array kDrafterKinds = {GgufKind::kMtp, GgufKind::kDspark, GgufKind::kDflash,
                                             GgufKind::kEagle3};

// As in file names, and in --spec-type after "draft-". Empty for what is no drafter.
std::string_view DrafterWord(GgufKind kind);

using GgufPartReader = absl::FunctionRef<absl::StatusOr<GgufHeader>(const std::filesystem::path&)>;

// The header of a file or first part, with the tensors of any later parts added. No tensor is checked.
absl::StatusOr<GgufHeader> ReadJoinedGgufHeader(const std::filesystem::path& path, GgufPartReader read);
absl::StatusOr<GgufHeader> ReadJoinedGgufHeader(const std::filesystem::path& path);

GgufKind KindOfGguf(const GgufHeader& joined);

}  // namespace iskra
