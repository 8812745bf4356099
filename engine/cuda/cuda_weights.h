// A model's packed weights, in one allocation on the GPU.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/cuda/resources.h"
#include "engine/cuda/upload.h"
#include "engine/device/weights.h"
#include "kernels/cuda/matmul/matmul.h"
#include "kernels/cuda/transform.h"

namespace iskra {

struct CudaVector {
  const float* values = nullptr;  // Padded with zeros to a whole tile.
  int64_t size = 0;

  // For a norm's weights:
  float typical_weight = 1;  // The mean magnitude.
  float scale = 1;           // The largest power of two under which no normalized row overflows FP16.
};

// A gated linear whose halves are stored alike is a single part, with their rows paired.
struct CudaLinear : cuda::PackedLinear {
  cuda::Transform transforms[cuda::kMaxParts];
  std::unique_ptr<CudaLinear> rest;  // The parts that one launch cannot hold, if any.
};

class CudaWeights final : public Weights {
 public:
  void AddLinear(LinearSource source) override;
  void AddVector(MatrixSource source) override;
  int64_t bytes() const override;
  absl::Status Load(const LoadProgress& progress) override;

  const CudaLinear& linear(LinearId linear) const {
    return linear < LinearId::kNone ? static_cast<const CudaWeights*>(lender_)->linear(Borrowed(linear))
                                    : placed_.linears[static_cast<int>(linear)];
  }
  CudaVector vector(VectorId vector) const {
    if (vector < VectorId::kNone) return static_cast<const CudaWeights*>(lender_)->vector(Borrowed(vector));
    return vector == VectorId::kNone ? CudaVector{} : placed_.vectors[static_cast<int>(vector)];
  }

 private:
  // Floats that the host works out.
  struct ArrayUpload {
    std::function<absl::StatusOr<std::vector<float>>()> make;
    float* out;
  };

  struct Placement {
    explicit Placement(uint8_t* base = nullptr) : carver(base) {}

    float* AddArray(int64_t floats, decltype(ArrayUpload::make) make);
    cuda::Transform AddTransform(const InputTransform* transform, int columns);
    void AddLinear(const LinearSource& source);

    Carver carver;
    std::vector<CudaLinear> linears;
    std::vector<CudaVector> vectors;
    std::vector<MatrixUpload> matrices;
    std::vector<ArrayUpload> arrays;  // The vectors come first.
    std::vector<std::pair<const InputTransform*, cuda::Transform>> transforms;
  };

  Placement Place(uint8_t* base) const;
  absl::Status UploadArrays();

  std::vector<LinearSource> linear_sources_;
  std::vector<MatrixSource> vector_sources_;
  DeviceMemory memory_;
  Placement placed_;
};

}  // namespace iskra
