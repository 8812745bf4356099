#include "loader/files/gguf_adjustments.h"

#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/gguf_rotation.h"

namespace iskra {
namespace {

// The tensor whose name has `other_ending` in place of `ending`, or null.
const StoredTensor* Sibling(const TensorFiles& stored, std::string_view name, std::string_view ending,
                            std::string_view other_ending) {
  return absl::ConsumeSuffix(&name, ending) ? stored.Find(absl::StrCat(name, other_ending)) : nullptr;
}

// Gemma 4's router has a tensor of this name that scales its input instead.
bool ScalesMatrix(const TensorFiles& stored, const StoredTensor& tensor) {
  return Sibling(stored, tensor.name, ".scale", ".weight") != nullptr &&
         !(tensor.name.ends_with(".ffn_gate_inp.scale") && tensor.columns() > 1);
}

// Converters leave out a scale of 1, so a missing one is no error.
absl::Status AttachScale(const StoredTensor& scale, StoredTensor& matrix) {
  const int64_t count = scale.rows() * scale.columns();
  const int64_t experts = matrix.shape.size() == 3 ? matrix.shape[0] : 1;
  if (matrix.shape.size() < 2 || (count != 1 && count != experts)) {
    return TensorError(scale,
                       absl::StrCat("has the shape ", ShapeText(scale.shape),
                                    " instead of one number for each matrix of ", Quoted(matrix.name)));
  }
  matrix.adjustments.read_row_scales = [scale, rows = matrix.rows()]() -> absl::StatusOr<std::vector<float>> {
    ASSIGN_OR_RETURN(const std::vector<float> values, scale.ReadFloats());
    std::vector<float> scales;
    for (const float value : values) {
      if (!std::isfinite(value)) return TensorError(scale, "holds a scale that is not a finite number");
      scales.insert(scales.end(), rows / values.size(), value);
    }
    return scales;
  };
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorFiles> AdjustGgufTensors(const GgufMetadata& metadata, const TensorFiles& stored) {
  ASSIGN_OR_RETURN(const Rotations rotations, ReadRotations(metadata, stored));
  TensorFiles adjusted;
  for (const std::shared_ptr<const File>& file : stored.files()) {
    std::vector<StoredTensor> tensors;
    for (const StoredTensor& tensor : stored.tensors()) {
      // An input scale only serves to quantize activations.
      if (tensor.file != file || ScalesMatrix(stored, tensor) ||
          Sibling(stored, tensor.name, ".input_scale", ".weight") != nullptr)
        continue;
      StoredTensor& kept = tensors.emplace_back(tensor);
      const StoredTensor* scale = Sibling(stored, tensor.name, ".weight", ".scale");
      if (scale != nullptr && ScalesMatrix(stored, *scale)) RETURN_IF_ERROR(AttachScale(*scale, kept));
      if (const auto found = rotations.find(tensor.name); found != rotations.end())
        kept.adjustments.input = found->second;
    }
    RETURN_IF_ERROR(adjusted.Add(file, std::move(tensors)));
  }
  return adjusted;
}

}  // namespace iskra
