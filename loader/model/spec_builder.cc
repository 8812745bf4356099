#include "loader/model/spec_builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "loader/model/tensor_matcher.h"
#include "loader/model/tensor_views.h"

namespace iskra {

std::string LayerPrefix(int layer, Container container) {
  return absl::StrCat(container == Container::kGguf ? "blk." : "model.layers.", layer, ".");
}

TensorSpec SpecBuilder::Tensor(const Names& names, Shape shape, std::string_view suffix) const {
  const std::pair<std::string_view, std::string_view> both = absl::StrSplit(Pick(names), ' ');
  return {absl::StrCat(prefix_, both.first, suffix), std::move(shape),
          both.second.empty() ? "" : absl::StrCat(prefix_, both.second, suffix)};
}

LinearId SpecBuilder::Linear(LinearSpec linear) {
  spec.linears.push_back(std::move(linear));
  return static_cast<LinearId>(spec.linears.size() - 1);
}

VectorId SpecBuilder::Vector(TensorSpec tensor) {
  spec.vectors.push_back(std::move(tensor));
  return static_cast<VectorId>(spec.vectors.size() - 1);
}

VectorId SpecBuilder::Norm(const Names& names, int64_t size) {
  TensorSpec norm = Weight(names, {size});
  norm.take = &TensorMatcher::TakeNorm;
  return Vector(std::move(norm));
}

VectorId SpecBuilder::Ones() {
  const auto take = [](TensorMatcher& /*matcher*/, const TensorSpec& ones) {
    return ComputedTensor({.name = ones.name}, ones.shape,
                          [size = ones.shape[0]] { return std::vector<float>(size, 1); });
  };
  if (ones_ == VectorId::kNone) ones_ = Vector({.name = "ones", .shape = {hidden()}, .take = take});
  return ones_;
}

RopeId SpecBuilder::Rope(const RopeConfig& rope) {
  const auto known = std::ranges::find(spec.ropes, rope) - spec.ropes.begin();
  if (known == std::ssize(spec.ropes)) spec.ropes.push_back(rope);
  return static_cast<RopeId>(known);
}

BlockSpec& SpecBuilder::AddBlock(VectorId norm, SublayerSpec sublayer) {
  return spec.blocks.emplace_back(layer_, norm, std::move(sublayer));
}

TensorSpec SpecBuilder::EmbeddingTensor() const {
  return Weight({"token_embd", "model.embed_tokens"}, {spec.vocab, hidden()});
}

TensorSpec SpecBuilder::HeadTensor() const { return Weight({"output", "lm_head"}, {spec.vocab, hidden()}); }

void SpecBuilder::AddHead(bool tied) {
  LeaveLayer();
  spec.head.norm = Norm({"output_norm", "model.norm"});
  spec.head.linear = tied ? spec.embedding().table : Linear(HeadTensor());
  spec.linears[std::to_underlying(spec.head.linear)].use = 1;
}

TensorSpec RowsOf(TensorSpec whole, std::vector<RowRange> ranges, TensorSpec part) {
  part.take = [whole = std::move(whole), ranges = std::move(ranges)](
                  TensorMatcher& matcher, const TensorSpec& wanted) -> absl::StatusOr<StoredTensor> {
    ASSIGN_OR_RETURN(StoredTensor tensor, matcher.Take(whole));
    if (whole.shape.size() == 1) tensor = AsColumn(tensor);
    tensor = GatherRows(tensor, ranges);
    tensor.shape = wanted.shape;
    return tensor;
  };
  return part;
}

TensorSpec Changed(TensorSpec tensor, std::function<float(float)> change) {
  tensor.take = [stored = tensor, change = std::move(change)](
                    TensorMatcher& matcher, const TensorSpec& /*wanted*/) -> absl::StatusOr<StoredTensor> {
    ASSIGN_OR_RETURN(const StoredTensor source, matcher.Take(stored));
    return ChangeValues(source, change);
  };
  return tensor;
}

}  // namespace iskra
