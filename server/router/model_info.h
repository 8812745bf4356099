// What lists and monitors see of a model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/engine.h"
#include "server/router/served_model.h"
#include "server/settings/settings.h"

namespace iskra {

enum class ModelState : uint8_t { kUnloaded, kDownloading, kLoading, kLoaded, kSleeping };

// The spelling of the API.
constexpr std::string_view StateName(ModelState state) {
  constexpr std::string_view kNames[] = {"unloaded", "downloading", "loading", "loaded", "sleeping"};
  return kNames[static_cast<int>(state)];
}

struct ModelMeta {
  int context = 0;  // Until the model is loaded, an upper bound: memory may lower it.
  int trained_context = 0;
  int vocab = 0;
  int hidden = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;  // Of the stored tensors.
};

struct ModelInfo {
  std::string id;
  std::string source;             // "preset", "models_dir", "cache" or "command_line".
  bool hidden = false;            // Left out of the list, as a preset serves the same file. It still answers.
  ModelSettings settings;         // With the aliases and tags.
  std::vector<std::string> args;  // The model's settings as a command line.
  std::string preset;             // And as an INI section.
  int64_t created = 0;            // Unix seconds.
  ModelState state = ModelState::kUnloaded;
  std::string error;  // Not empty if the model has failed: its settings are wrong, or its last load.
  std::vector<std::string> warnings;  // Such as a draft that cannot work.
  std::optional<ModelMeta> meta;      // Absent if the file is not on disk or cannot be read.

  std::shared_ptr<const ModelProfile> profile;  // While loaded or sleeping.
  std::optional<EngineStats> stats;  // While loaded. Presets that share an engine share its figures.
  int64_t memory_bytes = 0;          // While loaded. Presets over one file each count what they share.
  int waiting_requests = 0;          // For the load.

  bool loads_on_startup() const { return settings.load_on_startup && error.empty() && !hidden; }
};

struct RouterEvent {
  enum class Kind : uint8_t { kModelStatus, kModelRemove, kModelsReload };

  Kind kind = Kind::kModelStatus;
  std::string model;  // "*" with kModelsReload.
  ModelState state = ModelState::kUnloaded;
  std::optional<float> progress;  // 0 to 1, while loading.
  std::string error;
};

}  // namespace iskra
