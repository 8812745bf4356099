// What the router needs of the loader, the engine and the machine. Tests put a fake in its place.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/api/engine.h"
#include "engine/api/options.h"
#include "loader/hub/hub.h"
#include "server/router/memory_budget.h"
#include "server/router/model_info.h"
#include "server/settings/settings.h"

namespace iskra {

// On the device.
class LoadedWeights {
 public:
  virtual ~LoadedWeights() = default;
  virtual absl::StatusOr<std::unique_ptr<Engine>> StartEngine(const EngineOptions& options) const = 0;
};

struct ModelText {
  std::shared_ptr<const Tokenizer> tokenizer;
  std::shared_ptr<const ChatTemplate> chat_template;
  std::string chat_template_error;
  SamplingParams sampling;
  ModelPurpose purpose;
  std::vector<std::string> warnings;
};

// What the draft settings come to. A draft that cannot work is left out, with a warning.
struct ModelDraft {
  DraftingOptions options;
  std::filesystem::path path;  // Of the drafter that was opened or tried, if it has a file of its own.
  std::vector<std::string> warnings;
  std::optional<HubModel> missing;  // What the cache lacks, and a download may bring.
};

// A model whose header has been read. Thread-safe.
class ModelFile {
 public:
  virtual ~ModelFile() = default;

  virtual ModelMeta meta() const = 0;
  virtual MemoryPlan Plan(const EngineOptions& options) const = 0;

  // Reads headers only, and downloads nothing.
  virtual ModelDraft OpenDraft(const DraftSettings& settings) const = 0;

  // `progress` gets the share done, from any thread, and returns false to cancel.
  virtual absl::StatusOr<std::shared_ptr<const LoadedWeights>> LoadWeights(
      const std::function<bool(float)>& progress) const = 0;

  // All that a preset needs beside the weights. The tokenizer is built once for all presets.
  virtual absl::StatusOr<ModelText> LoadText(const ModelSettings& settings) const = 0;
};

// Thread-safe.
class ModelBackend {
 public:
  virtual ~ModelBackend() = default;

  virtual const DeviceInfo& device() const = 0;
  virtual absl::StatusOr<MemoryReading> ReadMemory() const = 0;
  // After some errors a GPU refuses every call until the process ends.
  virtual bool DeviceFailed() const = 0;

  virtual std::vector<CachedModel> ListCached() const = 0;
  virtual absl::StatusOr<std::filesystem::path> FindCached(const HubModel& model) const = 0;
  virtual absl::StatusOr<std::filesystem::path> Download(const HubModel& model,
                                                         const std::function<bool()>& cancelled) const = 0;

  virtual absl::StatusOr<std::shared_ptr<const ModelFile>> Open(const std::filesystem::path& path) const = 0;

  // Where the model is on disk. Opens no connection.
  absl::StatusOr<std::filesystem::path> Locate(const ModelSettings& settings) const {
    if (!settings.model.empty()) return settings.model;
    return FindCached({settings.hf_repo, settings.hf_file});
  }
};

}  // namespace iskra
