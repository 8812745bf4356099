// A model's weights on one device.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "engine/layers/ids.h"
#include "loader/formats/adjustments.h"
#include "loader/formats/format.h"

namespace iskra {

// Where stored rows come from.
struct MatrixSource {
  const Format* format = nullptr;
  int rows = 0;
  int columns = 0;
  std::function<absl::Status(int64_t begin, std::span<uint8_t> out)> read;  // Called from many threads.
  Adjustments adjustments;

  int64_t row_bytes() const { return format->RowBytes(columns); }
  absl::StatusOr<std::vector<float>> ReadVector() const;  // Every row, adjusted, one after the other.
};

// A LinearSpec, with each matrix in its own format.
struct LinearSource {
  std::vector<MatrixSource> parts;
  std::vector<std::optional<MatrixSource>> biases;
  bool gated = false;
  int experts = 1;

  const MatrixSource* BiasOf(size_t part) const {
    return part < biases.size() && biases[part] ? &*biases[part] : nullptr;
  }
};

// Gets the share done, from any thread, and returns false to cancel.
using LoadProgress = std::function<bool(float)>;

// Everything is declared first, so that its size is known before anything is allocated. Ids count from 0.
class Weights {
 public:
  virtual ~Weights() = default;

  virtual void AddLinear(LinearSource source) = 0;
  virtual void AddVector(MatrixSource source) = 0;
  virtual int64_t bytes() const = 0;

  // Allocates and reads it all. The sources are not used afterwards.
  virtual absl::Status Load(const LoadProgress& progress) = 0;

  // The lender is on the same device, and outlives these.
  void BorrowFrom(const Weights& lender) { lender_ = &lender; }

 protected:
  const Weights* lender_ = nullptr;
};

}  // namespace iskra
