#pragma once

#include <cstdint>

#include "kernels/layout/host_device.h"

namespace iskra::cuda {

// FP32 activations, with a row for each token.
struct RowBuffer {
  float* data = nullptr;
  int stride = 0;
  int columns = 0;

  ISKRA_HD float& At(int row, int column) const { return data[static_cast<int64_t>(row) * stride + column]; }
  ISKRA_HD RowBuffer From(int row) const {
    return {data + static_cast<int64_t>(row) * stride, stride, columns};
  }
};

}  // namespace iskra::cuda
