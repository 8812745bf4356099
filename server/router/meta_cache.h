// The figures of models that are not loaded, so that a list reads each header only once.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "server/router/backend.h"
#include "server/router/model_identity.h"

namespace iskra {

// Thread-safe.
class MetaCache {
 public:
  // Nothing if the model is not on disk or cannot be read.
  std::optional<ModelMeta> Get(const ModelSettings& settings, const ModelBackend& backend) {
    const absl::StatusOr<std::filesystem::path> path = backend.Locate(settings);
    if (!path.ok()) return std::nullopt;
    const std::string identity = ModelIdentity(*path);
    const std::scoped_lock lock(mutex_);
    Entry& entry = entries_[*path];
    if (entry.identity != identity) {
      const absl::StatusOr<std::shared_ptr<const ModelFile>> file = backend.Open(*path);
      entry = {identity, file.ok() ? std::optional((*file)->meta()) : std::nullopt};
    }
    return entry.meta;
  }

 private:
  struct Entry {
    std::string identity;
    std::optional<ModelMeta> meta;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // By path.
};

}  // namespace iskra
