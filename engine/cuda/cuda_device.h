#pragma once

#include <memory>

#include "engine/device/device.h"

namespace iskra {

// Fails with NotFound if the machine has no NVIDIA GPU or no driver, and with another code if it has one that
// cannot be used.
absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(const DeviceOptions& options);

}  // namespace iskra
