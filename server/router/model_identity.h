// Tells when two paths are one model, and when a model's files have changed.
#pragma once

#include <filesystem>
#include <string>

#include "server/router/backend.h"
#include "server/settings/settings.h"

namespace iskra {

// Equal for all paths to one model until one of its files changes, comes or goes: a part of a split GGUF
// file, or the weights, configs, tokenizer and templates of a safetensors folder.
std::string ModelIdentity(const std::filesystem::path& path);

// The identities of all files that a load reads. Grammars and schemas are not among them, as the settings
// hold their text.
struct ModelSources {
  std::string model;
  std::string draft;
  std::string chat_template;

  bool operator==(const ModelSources&) const = default;
};

// All but the draft, which is known only once the model is open. `path` is where the model is.
ModelSources IdentifySources(const std::filesystem::path& path, const ModelSettings& settings);

// What a load would read now. Opens no connection.
ModelSources CurrentSources(const ModelSettings& settings, const ModelBackend& backend);

}  // namespace iskra
