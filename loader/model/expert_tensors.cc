#include "loader/model/expert_tensors.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "loader/model/tensor_matcher.h"
#include "loader/model/tensor_views.h"

namespace iskra {
namespace {

// The tensor that holds all experts' gates and ups together, or their downs in the same manner.
std::string FusedName(const std::string& name, bool gguf) {
  if (gguf) return absl::StrReplaceAll(name, {{"ffn_gate_", "ffn_gate_up_"}, {"ffn_up_", "ffn_gate_up_"}});
  return absl::StrReplaceAll(
      name,
      {{".gate_proj", ".gate_up_proj"}, {".up_proj", ".gate_up_proj"}, {".weight", ""}, {".bias", "_bias"}});
}

absl::StatusOr<StoredTensor> TakeFusedExperts(TensorMatcher& matcher, const std::string& name,
                                              const TensorSpec& wanted, ExpertStorage storage) {
  const StoredTensor& stored = *matcher.Find(name);
  const bool bias = wanted.shape.size() == 2;
  const bool transposed =
      storage.interleaved && !bias && stored.format->block_values == 1 && !stored.assemble;
  std::vector<int64_t> shape = wanted.shape;
  if (storage.part != ExpertPart::kDown) shape[1] *= 2;
  if (transposed) std::swap(shape[1], shape[2]);
  ASSIGN_OR_RETURN(StoredTensor tensor, matcher.Take({name, shape}));
  if (transposed) tensor = TransposeMatrices(tensor);
  if (storage.part == ExpertPart::kDown) return tensor;
  tensor = AlternateRows(bias ? AsColumn(tensor) : tensor, storage.interleaved ? 1 : wanted.shape[1],
                         storage.part == ExpertPart::kUp ? 1 : 0);
  tensor.shape = wanted.shape;
  return tensor;
}

absl::StatusOr<StoredTensor> TakeSeparateExperts(TensorMatcher& matcher, const TensorSpec& wanted) {
  std::vector<StoredTensor> pieces;
  for (int expert = 0; expert < wanted.shape[0]; ++expert) {
    const std::string name =
        absl::StrReplaceAll(wanted.name, {{".experts.", absl::StrCat(".experts.", expert, ".")}});
    ASSIGN_OR_RETURN(pieces.emplace_back(), matcher.Take({name, {wanted.shape[1], wanted.shape[2]}}));
  }
  return StackTensors(std::move(pieces));
}

}  // namespace

TensorSpec ExpertTensor(TensorSpec tensor, ExpertStorage storage) {
  tensor.take = [storage](TensorMatcher& matcher, const TensorSpec& wanted) {
    if (matcher.Find(wanted.name) == nullptr && matcher.Find(wanted.other_name) == nullptr) {
      const std::string fused = FusedName(wanted.name, storage.gguf);
      if (matcher.Find(fused) != nullptr) return TakeFusedExperts(matcher, fused, wanted, storage);
      if (!storage.gguf && wanted.shape.size() == 3) return TakeSeparateExperts(matcher, wanted);
    }
    return matcher.TakeAsStored(wanted);
  };
  return tensor;
}

TensorSpec ExpertTable(TensorSpec tensor, int experts) {
  tensor.take = [experts](TensorMatcher& matcher, const TensorSpec& wanted) -> absl::StatusOr<StoredTensor> {
    ASSIGN_OR_RETURN(const StoredTensor stored, matcher.TakeAsStored(wanted));
    return ExpertNumbers(stored, experts);
  };
  return tensor;
}

TensorSpec ScaledExperts(TensorSpec tensor, TensorSpec scales) {
  tensor.take = [plain = tensor, scales = std::move(scales)](
                    TensorMatcher& matcher, const TensorSpec& /*wanted*/) -> absl::StatusOr<StoredTensor> {
    ASSIGN_OR_RETURN(StoredTensor experts, matcher.Take(plain));
    ASSIGN_OR_RETURN(const StoredTensor stored, matcher.Take(scales));
    experts.adjustments.read_row_scales = [stored, before = experts.adjustments,
                                           rows = experts.rows()]() -> absl::StatusOr<std::vector<float>> {
      ASSIGN_OR_RETURN(const std::vector<float> factors, stored.ReadFloats());
      ASSIGN_OR_RETURN(std::vector<float> all, before.RowScales(rows));
      for (int64_t row = 0; row < rows; ++row) all[row] *= factors[row / (rows / std::ssize(factors))];
      return all;
    };
    return experts;
  };
  return tensor;
}

}  // namespace iskra
