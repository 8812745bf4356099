#include "loader/model/drafters/drafter_parts.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "loader/model/drafters/stored_drafter.h"

namespace iskra {

absl::Status CheckDraftVocabulary(const std::filesystem::path& path, int64_t tokens,
                                  const ModelSpec& target) {
  constexpr int kPadding = 512;  // Sizes of one family pad the same vocabulary to different lengths.
  if (std::abs(tokens - target.vocab) <= kPadding) return absl::OkStatus();
  return FileError(path,
                   absl::StrCat("its vocabulary has ", tokens, " tokens and the model's has ", target.vocab));
}

absl::Status FitToTarget(ModelReader& drafter, const ModelSpec& target) {
  drafter.spec.vocab = target.vocab;
  if (!drafter.fields.status().ok() || drafter.spec.hidden == target.hidden) return drafter.fields.status();
  return FileError(drafter.files.path, absl::StrCat("its hidden size is ", drafter.spec.hidden,
                                                    " and the model's is ", target.hidden));
}

EmbeddingSpec DrafterEmbedding(SpecBuilder& drafter, const TensorSpec& tensor, const ModelSpec& target) {
  if (drafter.Has(tensor)) return {drafter.Table(tensor)};
  return {Borrowed(target.embedding().table), target.embedding().scale};
}

LinearId DrafterHead(SpecBuilder& drafter, const TensorSpec& tensor, const ModelSpec& target) {
  return drafter.Has(tensor) ? drafter.Linear(tensor) : Borrowed(target.head.linear);
}

ConvolvedResidualSpec ConvolvedResidual(SpecBuilder& drafter, int taps, int group) {
  ConvolvedResidualSpec spec{taps, group};
  for (int layer = 0; layer < drafter.spec.layers; ++layer) {
    drafter.EnterLayer(layer);
    for (const Names& part : {Names{"attn_conv_", "attention_conv."}, Names{"ffn_conv_", "mlp_conv."}}) {
      const Names base{part.gguf + "base", part.safetensors + "base_kernel"};
      const Names projection{part.gguf + "proj", part.safetensors + "kernel_projection"};
      spec.blocks.push_back(
          {drafter.Vector(drafter.Tensor(base, {2, taps, drafter.hidden()})),
           drafter.Linear(drafter.Weight(projection, {spec.Terms(drafter.spec.hidden), drafter.hidden()}))});
    }
  }
  drafter.LeaveLayer();
  return spec;
}

}  // namespace iskra
