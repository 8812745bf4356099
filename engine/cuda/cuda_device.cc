#include "engine/cuda/cuda_device.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "engine/cuda/cuda_executor.h"

namespace iskra {
namespace {

class CudaDevice final : public Device {
 public:
  CudaDevice(const cuda::Gpu& gpu, DeviceInfo info) : gpu_(gpu), info_(std::move(info)) {}

  DeviceInfo info() const override { return info_; }

  absl::StatusOr<int64_t> FreeBytes() const override {
    size_t free = 0;
    size_t total = 0;
    RETURN_IF_ERROR(CudaStatus(cudaMemGetInfo(&free, &total), "reading the free memory"));
    return static_cast<int64_t>(free);
  }

  absl::StatusOr<double> ReadBytesPerSecond() override {
    constexpr int64_t kBytes = int64_t{1} << 30;
    constexpr int kReads = 16;
    ASSIGN_OR_RETURN(const DeviceMemory memory, AllocateDevice(kBytes));
    ASSIGN_OR_RETURN(const Stream stream, NewStream());
    cuda::Gpu gpu = gpu_;
    gpu.stream = stream.get();
    cudaMemsetAsync(memory.get(), 0x5A, kBytes, gpu.stream);
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int repeat = 0; repeat < 4; ++repeat) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < kReads; ++i) cuda::ReadMemory(gpu, memory.get(), kBytes);
      RETURN_IF_ERROR(CudaStatus(cudaStreamSynchronize(gpu.stream), "measuring the memory"));
      best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
    }
    return static_cast<double>(kBytes * kReads) / best.count();
  }

  // Sixteen prompt rows an SM: enough for full tiles, in a step that holds other streams up only briefly.
  BatchLimits PreferredLimits() const override {
    return {.prompt_rows = std::clamp(gpu_.sms * 16 / 256 * 256, 512, 2048), .generated_rows = 64};
  }

  ExecutorPlan PlanExecutor(const ModelSpec& spec, const ExecutorOptions& options) const override {
    return PlanCudaExecutor(spec, options);
  }

  std::unique_ptr<Weights> NewWeights() const override { return std::make_unique<CudaWeights>(); }

  absl::StatusOr<std::unique_ptr<ModelExecutor>> NewExecutor(const ModelSpec& spec, const Weights& weights,
                                                             const ExecutorOptions& options,
                                                             Executor* target) override {
    return NewCudaExecutor(gpu_, spec, static_cast<const CudaWeights&>(weights), options, target);
  }

 private:
  const cuda::Gpu gpu_;
  const DeviceInfo info_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> OpenCudaDevice(const DeviceOptions& options) {
  int driver = 0;
  int count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return absl::NotFoundError("this machine has no NVIDIA driver");
  const cudaError_t found = cudaGetDeviceCount(&count);
  if (found == cudaErrorNoDevice || found == cudaErrorStubLibrary)
    return absl::NotFoundError("this machine has no NVIDIA GPU");
  RETURN_IF_ERROR(CudaStatus(found, "looking for a GPU"));

  cudaDeviceProp properties{};
  RETURN_IF_ERROR(CudaStatus(cudaGetDeviceProperties(&properties, 0), "opening the GPU"));
  const std::string architecture = absl::StrCat(properties.major, properties.minor);
  cuda::Gpu gpu;
  const cudaError_t described = cuda::DescribeGpu(options.portable_kernels, gpu);
  if (described == cudaErrorNoKernelImageForDevice) {
    return absl::FailedPreconditionError(absl::StrCat("this build has no kernels for ", properties.name,
                                                      " (sm_", architecture,
                                                      "): build it on this machine, or pass --device cpu"));
  }
  RETURN_IF_ERROR(CudaStatus(described, "opening the GPU"));
  gpu.overlap = gpu.overlap && options.overlap;
  return std::make_shared<CudaDevice>(
      gpu, DeviceInfo{.kind = DeviceKind::kCuda,
                      .name = absl::StrCat(properties.name, " (sm_", architecture,
                                           gpu.group_mma ? ", Hopper" : ", portable", " kernels)"),
                      .shares_host_memory = properties.integrated != 0,
                      .total_bytes = static_cast<int64_t>(properties.totalGlobalMem)});
}

}  // namespace iskra
