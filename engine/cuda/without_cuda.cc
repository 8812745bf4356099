// Takes the CUDA device's place in builds with --config=cpu.
#include "engine/cuda/cuda_device.h"

namespace iskra {

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(const DeviceOptions& /*options*/) {
  return absl::NotFoundError("this build has no CUDA support");
}

}  // namespace iskra
