// The real backend: the loader, the engine and one device.
#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "server/router/backend.h"
#include "server/settings/settings.h"

namespace iskra {

class Device;

// Opens the device, and limits the page cache to suit it. To be called before a model is fetched or read.
absl::StatusOr<std::shared_ptr<Device>> PrepareDevice(const ServerSettings& settings);

absl::StatusOr<std::shared_ptr<const ModelBackend>> OpenBackend(const ServerSettings& settings);

// For commands that take one model: the path of --model, or of --hf-repo after any download.
absl::StatusOr<std::filesystem::path> FetchNamedModel(const Settings& settings);

absl::StatusOr<std::filesystem::path> FetchFromHub(const HubModel& model, const ServerSettings& settings);

}  // namespace iskra
