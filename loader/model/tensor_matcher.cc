#include "loader/model/tensor_matcher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/model/tensor_views.h"

namespace iskra {
namespace {

constexpr std::string_view kMlxBody = "language_model.model.";

std::vector<int64_t> Squeezed(std::vector<int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

TensorMatcher::TensorMatcher(std::filesystem::path path, const Family& family, const TensorFiles& files,
                             Container container)
    : path_(std::move(path)), family_(family), files_(files), container_(container) {
  if (container == Container::kGguf) return;
  for (const std::string_view body : {kMlxBody, {"model.language_model."}, {"language_model."}, {""}}) {
    if (files.Find(absl::StrCat(body, "embed_tokens.weight")) != nullptr) body_ = body;
  }
  // MLX adds the 1 when it converts a model, and marks that only by turning the convolutions' last axes.
  offset_norms_ =
      family.offset_norms && std::ranges::none_of(files.tensors(), [](const StoredTensor& tensor) {
        return tensor.name.ends_with("linear_attn.conv1d.weight") && tensor.columns() == 1;
      });
}

std::string TensorMatcher::StoredName(std::string_view name) const {
  if (container_ == Container::kSafetensors && family_.own_name != nullptr) {
    const std::string own = family_.own_name(name);
    if (files_.Find("embed.weight") != nullptr || files_.Find(own) != nullptr) return own;
    if (files_.Find("model." + own) != nullptr) return "model." + own;
  }
  if (absl::ConsumePrefix(&name, "model.")) return absl::StrCat(body_, name);
  return absl::StrCat(body_ == kMlxBody ? "language_model." : "", name);
}

const StoredTensor* TensorMatcher::Find(std::string_view name) const {
  return name.empty() ? nullptr : files_.Find(StoredName(name));
}

absl::StatusOr<StoredTensor> TensorMatcher::TakeAsStored(const TensorSpec& wanted) {
  const std::string& name = wanted.name;
  const std::vector<int64_t>& shape = wanted.shape;
  const StoredTensor* found = Find(name) != nullptr ? Find(name) : Find(wanted.other_name);
  if (found == nullptr)
    return FileError(path_, absl::StrCat("tensor ", Quoted(StoredName(name)), " is missing"));
  // Rows that are not plain floats must stay the rows that they are.
  const bool plain = found->format->block_values == 1 && !found->assemble &&
                     !found->adjustments.read_row_scales && !found->adjustments.input;
  if (Squeezed(found->shape) != Squeezed(shape) || (found->columns() != shape.back() && !plain)) {
    return TensorError(*found, absl::StrCat("has the shape ", ShapeText(found->shape),
                                            ", but the model's settings imply ", ShapeText(shape)));
  }
  taken_.insert(found);
  StoredTensor tensor = *found;
  tensor.shape = shape;
  return tensor;
}

absl::StatusOr<StoredTensor> TensorMatcher::TakeNorm(const TensorSpec& wanted) {
  ASSIGN_OR_RETURN(const StoredTensor tensor, TakeAsStored(wanted));
  return offset_norms_ ? ChangeValues(tensor, [](float weight) { return 1 + weight; }) : tensor;
}

absl::StatusOr<MatchedTensors> TensorMatcher::TakeAll(const ModelSpec& spec) {
  MatchedTensors tensors;
  for (const TensorSpec* tensor : spec.Tensors()) {
    ASSIGN_OR_RETURN(tensors[tensor->name], Take(*tensor));
  }
  return tensors;
}

absl::Status TensorMatcher::RefuseOthers() const {
  for (const StoredTensor& tensor : files_.tensors()) {
    const auto begins = [&](const std::string& prefix) { return tensor.name.starts_with(prefix); };
    if (!taken_.contains(&tensor) && !family_.PassesOver(tensor.name) &&
        std::ranges::none_of(passed_over_, begins)) {
      return TensorError(tensor, "is not supported: this family and shape have no place for it");
    }
  }
  return absl::OkStatus();
}

}  // namespace iskra
