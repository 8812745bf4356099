#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/model/drafters/drafter_parts.h"
#include "loader/model/drafters/stored_drafter.h"

namespace iskra {

absl::StatusOr<StoredDrafter> ReadMtpHead(const std::filesystem::path& path, const ModelSpec& target) {
  ASSIGN_OR_RETURN(ModelFiles files, OpenModelFiles(path, true));
  ModelReader head(files);
  const std::string layer = head.Pick({LayerPrefix(head.spec.layers, Container::kGguf), "mtp.layers.0."});
  const auto own = [&](std::string_view gguf, std::string_view safetensors) {
    return Names{absl::StrCat(layer, "nextn.", gguf), absl::StrCat("mtp.", safetensors)};
  };
  const TensorSpec fusion = head.Weight(own("eh_proj", "fc"), {head.hidden(), 2 * head.hidden()});
  if (files.family->build_mtp == nullptr)
    return FileError(path, absl::StrCat("iskra has no MTP heads for the family ", files.family->name));
  if (!head.Has(fusion)) return FileError(path, "it holds no MTP head");
  RETURN_IF_ERROR(FitToTarget(head, target));

  ModelSpec& spec = head.spec;
  const SpecBuilder::Shape table{spec.vocab, spec.hidden};
  spec.input = MtpInputSpec{
      DrafterEmbedding(head, head.Weight(own("embed_tokens", "embed_tokens"), table), target),
      head.Linear(fusion), Borrowed(target.head.norm), head.Norm(own("enorm", "pre_fc_norm_embedding")),
      head.Norm(own("hnorm", "pre_fc_norm_hidden"))};
  spec.head = {head.Norm(own("shared_head_norm output_norm", "norm")),
               DrafterHead(head, head.Weight(own("shared_head_head", "lm_head"), table), target)};
  spec.draft = {.taps = {target.layers}};
  head.EnterLayer(0, layer);
  files.family->build_mtp(head);
  spec.layers = 1;
  RETURN_IF_ERROR(head.fields.status());
  ASSIGN_OR_RETURN(MatchedTensors tensors, head.matcher.TakeAll(spec));
  return StoredDrafter{std::move(spec), std::move(tensors)};
}

}  // namespace iskra
