#include "engine/model/model.h"

#include <utility>

#include "base/status_macros.h"

namespace iskra {
namespace {

static_assert(kPageTokens == kPageKeys);

// The weights' ids are the spec's.
std::unique_ptr<Weights> DeclareWeights(const Device& device, const ModelSpec& spec,
                                        const TensorFinder& find) {
  std::unique_ptr<Weights> weights = device.NewWeights();
  for (const LinearSpec& linear : spec.linears) {
    LinearSource source{.gated = linear.gated, .experts = linear.experts};
    for (const TensorSpec& part : linear.parts) source.parts.push_back(find(part));
    for (const std::optional<TensorSpec>& bias : linear.biases) source.biases.push_back(bias.transform(find));
    weights->AddLinear(std::move(source));
  }
  for (const TensorSpec& vector : spec.vectors) weights->AddVector(find(vector));
  return weights;
}

}  // namespace

TensorFinder FinderOf(const MatchedTensors& tensors) {
  return [&tensors](const TensorSpec& wanted) {
    const StoredTensor& tensor = tensors.at(wanted.name);
    return MatrixSource{tensor.format, static_cast<int>(tensor.rows()), static_cast<int>(tensor.columns()),
                        [&tensor](int64_t begin, std::span<uint8_t> out) { return tensor.Read(begin, out); },
                        tensor.adjustments};
  };
}

int64_t WeightBytes(const Device& device, const ModelSpec& spec, const TensorFinder& find) {
  return DeclareWeights(device, spec, find)->bytes();
}

absl::StatusOr<std::shared_ptr<const Model>> Model::Load(std::shared_ptr<Device> device,
                                                         const ModelSpec& spec, const TensorFinder& find,
                                                         const LoadProgress& progress, const Model* target) {
  RETURN_IF_ERROR(CheckKernels(*device, spec));
  auto model = std::make_shared<Model>();
  model->device_ = std::move(device);
  model->spec_ = spec;
  model->weights_ = DeclareWeights(*model->device_, spec, find);
  if (target != nullptr) model->weights_->BorrowFrom(*target->weights_);
  RETURN_IF_ERROR(model->weights_->Load(progress));
  return model;
}

}  // namespace iskra
