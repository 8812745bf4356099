#include "engine/checks/random_drafter.h"

#include <cmath>
#include <numeric>

#include "loader/model/drafters/drafter_parts.h"

namespace iskra {
namespace {

using enum RandomDrafterKind;

RandomModel DrafterLayers(RandomDrafterKind kind, const RandomModel& target) {
  RandomModel model =
      InFormats({.hidden = target.hidden, .vocab = target.vocab, .mlp = {128}}, {"Q8_0", "F16"});
  model.attention.qk_norms = true;
  if (kind == kMtp) {
    model.layers = 1;
    model.attention.shape = target.attention.shape;
    model.rotary_dims = target.rotary_dims;
    if (target.hashed_layers == 0) model.moe = target.moe;
    return model;
  }
  if (kind == kDspark) return WithHeads(model, 5, 1, 128);  // A block's queries take two tiles.
  model.window = 40;
  model.mixers = "WF";
  return model;
}

void AddBlockDrafterParts(RandomDrafterKind kind, const EmbeddingSpec& tokens, int target_layers,
                          SpecBuilder& builder) {
  const int64_t hidden = builder.hidden();
  const auto vector = [&](const char* name, int64_t size) { return builder.Vector({name, {size}}); };
  DraftSpec& draft = builder.spec.draft.emplace();
  draft = {.taps = {1, target_layers},
           .block = kind == kDspark ? 4 : 6,
           .mask_token = builder.spec.vocab - 1,
           .first_draft_row = kind == kDspark ? 0 : 1};
  builder.spec.input = BlockInputSpec{tokens, builder.Linear(TensorSpec{"own.fusion", {hidden, 2 * hidden}}),
                                      vector("own.norm", hidden),
                                      kind == kDspark ? vector("own.offsets", 2 * hidden) : VectorId::kNone};
  if (kind == kDflash) return;
  draft.rank = 96;
  draft.predecessors = builder.Table({"own.predecessors", {builder.spec.vocab, draft.rank}});
  draft.successors = builder.Linear(TensorSpec{"own.successors", {builder.spec.vocab, draft.rank}});
  if (kind == kDspark) {
    draft.confidence = vector("own.confidence", hidden + draft.rank + 1);
    return;
  }
  draft.candidates = 16;
  draft.gate = builder.Linear(TensorSpec{"own.gate", {draft.rank, hidden}});
  builder.spec.residual = ConvolvedResidual(builder, 2, 16);
}

MatrixSource DrawDrafterPart(const TensorSpec& tensor) {
  const std::string& name = tensor.name;
  const uint64_t seed = std::accumulate(name.begin(), name.end(), uint64_t{0}, MixKey);
  const int size = std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1, std::multiplies());
  const int columns = static_cast<int>(tensor.shape.back());
  const float unit = 1 / std::sqrt(static_cast<float>(columns));
  if (name.ends_with("norm")) return RandomVector(size, 1, 0.25F, seed);
  if (name.ends_with("base")) return RandomVector(size, 0.6F, 0.2F, seed);
  if (tensor.shape.size() == 1) return RandomVector(size, 0, name == "own.offsets" ? 0.1F : unit, seed);
  const float gain = name == "own.predecessors" ? 10 : name.contains("_conv_") ? 0.2F : 1;
  return RandomMatrix(*FindFormat("BF16"), size / columns, columns, gain * unit, seed);
}

}  // namespace

std::shared_ptr<const LearnedSource> RandomDrafter(RandomDrafterKind kind, const RandomModel& target) {
  const RandomModel layers = DrafterLayers(kind, target);
  const ModelSpec target_spec = target.Spec();
  SpecBuilder builder = layers.Builder();
  ModelSpec& spec = builder.spec;
  const bool own_ends = kind == kDspark;
  const EmbeddingSpec tokens = own_ends ? EmbeddingSpec{builder.Table(builder.EmbeddingTensor())}
                                        : DrafterEmbedding(builder, {}, target_spec);
  spec.head = {builder.Norm({"output_norm"}),
               own_ends ? builder.Linear(builder.HeadTensor()) : DrafterHead(builder, {}, target_spec)};
  if (kind == kMtp) {
    spec.input =
        MtpInputSpec{tokens, builder.Linear(TensorSpec{"own.fusion", {spec.hidden, 2 * builder.hidden()}}),
                     Borrowed(target_spec.head.norm), builder.Vector({"own.embedding_norm", {spec.hidden}}),
                     builder.Vector({"own.hidden_norm", {spec.hidden}})};
    spec.draft = {.taps = {target.layers}};
  } else {
    AddBlockDrafterParts(kind, tokens, target.layers, builder);
  }
  return std::make_shared<const LearnedSource>(spec, [usual = layers.Tensors()](const TensorSpec& tensor) {
    return tensor.name.starts_with("own.") || tensor.name.contains("_conv_") ? DrawDrafterPart(tensor)
                                                                             : usual(tensor);
  });
}

}  // namespace iskra
