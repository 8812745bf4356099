// Weights for the CPU: rows of floats. Quantized matrices are expanded to FP32 by their layouts' decoders,
// and adjustments are folded in.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/workers.h"
#include "engine/device/weights.h"
#include "kernels/cpu/simd.h"

namespace iskra {

struct CpuMatrix {
  const Format* format = nullptr;  // Of the rows as they are held.
  cpu::FloatRows held;             // Padded with zeros to whole vectors.
  std::vector<float> bias;

  int64_t row_bytes() const { return format->RowBytes(held.columns); }
  const uint8_t* Row(int64_t row) const { return static_cast<const uint8_t*>(held.data) + row * row_bytes(); }
};

class CpuWeights final : public Weights {
 public:
  explicit CpuWeights(Workers& workers) : workers_(workers) {}

  void AddLinear(LinearSource source) override;
  void AddVector(MatrixSource source) override;
  int64_t bytes() const override { return bytes_; }
  absl::Status Load(const LoadProgress& progress) override;

  std::span<const CpuMatrix> parts(LinearId linear) const {
    return linear < LinearId::kNone ? static_cast<const CpuWeights*>(lender_)->parts(Borrowed(linear))
                                    : linears_[static_cast<int>(linear)];
  }
  std::span<const float> vector(VectorId id) const;  // Empty for kNone.

 private:
  absl::Status LoadMatrix(const MatrixSource& source, const CpuMatrix& matrix, uint8_t* out);

  Workers& workers_;
  int64_t bytes_ = 0;
  std::shared_ptr<void> memory_;
  std::vector<LinearSource> linear_sources_;
  std::vector<MatrixSource> vector_sources_;
  std::vector<std::vector<CpuMatrix>> linears_;
  std::vector<std::vector<float>> vectors_;
};

}  // namespace iskra
