// How many pages, window pages and states an engine gets for the size of cache that was asked for.
#pragma once

#include "engine/device/device.h"

namespace iskra {

ExecutorOptions ExecutorOptionsFor(const Device& device, const ModelSpec& spec, const EngineOptions& options);

}  // namespace iskra
