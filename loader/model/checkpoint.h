// A model on disk: a GGUF file (or the first part of a split one) or a safetensors folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/file.h"
#include "loader/files/gguf_metadata.h"
#include "loader/files/stored_tensor.h"
#include "loader/model/tensor_matcher.h"

namespace iskra {

// Equal for two checkpoints that read the same, unchanged files by whatever paths. Can be the key of a map.
using CheckpointIdentity = std::vector<FileIdentity>;

class Checkpoint {
 public:
  // Reads headers only. On success every tensor that the family needs is present with the shape that the
  // settings imply, and nothing that would change results has been passed over. `path` may also be a
  // .safetensors file in a model's folder. The files stay open for as long as the checkpoint lives.
  static absl::StatusOr<std::shared_ptr<const Checkpoint>> Open(const std::filesystem::path& path);
  // Refuses what Open would for a folder's config.json, so the weights need not be there yet.
  static absl::Status CheckConfig(const std::filesystem::path& folder);

  const std::filesystem::path& path() const { return path_; }  // The GGUF file or the folder.
  const ModelSpec& spec() const { return spec_; }
  const MatchedTensors& tensors() const { return tensors_; }

  const GgufMetadata* gguf() const { return gguf_ ? &*gguf_ : nullptr; }  // Null for safetensors.
  bool headless() const { return headless_; }  // The embedding stands in for a head that was left out.
  bool has_cache_scales() const { return has_cache_scales_; }  // They are not among the tensors.
  const CheckpointIdentity& identity() const { return identity_; }
  int64_t parameters() const;
  int64_t bytes() const;  // Of the tensors, as stored.

 private:
  Checkpoint() = default;

  std::filesystem::path path_;
  ModelSpec spec_;
  std::optional<GgufMetadata> gguf_;
  MatchedTensors tensors_;
  CheckpointIdentity identity_;
  bool headless_ = false;
  bool has_cache_scales_ = false;
};

}  // namespace iskra
