// Tensors that are put together from stored ones as they are read. Quantized rows keep their bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "loader/files/stored_tensor.h"

namespace iskra {

// [pieces, rows, columns]. The pieces have one shape.
absl::StatusOr<StoredTensor> StackTensors(std::vector<StoredTensor> pieces);

// The even (`side` 0) or odd runs of `run` rows. It halves the last dimension but one.
StoredTensor AlternateRows(const StoredTensor& source, int64_t run, int side);

struct RowRange {
  int64_t first;
  int64_t count;
};

// These rows of a matrix, one range after the other.
StoredTensor GatherRows(const StoredTensor& source, const std::vector<RowRange>& ranges);

// With the last two of three dimensions swapped. For floats that lie in a file.
StoredTensor TransposeMatrices(const StoredTensor& source);

// F32 values that `compute` gives whenever they are read. `source` lends its name and file.
StoredTensor ComputedTensor(const StoredTensor& source, std::vector<int64_t> shape,
                            std::function<absl::StatusOr<std::vector<float>>()> compute);

// A table of integers as F32. Reading it fails unless each is the number of one of `experts`.
absl::StatusOr<StoredTensor> ExpertNumbers(const StoredTensor& source, int experts);

// A vector of F32, with `change` applied to each value.
StoredTensor ChangeValues(const StoredTensor& source, std::function<float(float)> change);

// The same values as F32, each in a row of its own.
StoredTensor AsColumn(const StoredTensor& source);

}  // namespace iskra
