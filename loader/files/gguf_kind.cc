#include "loader/files/gguf_kind.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/gguf.h"
#include "loader/files/gguf_header.h"

namespace iskra {

std::string_view DrafterWord(GgufKind kind) {
  switch (kind) {
    case GgufKind::kMtp:
      return "mtp";
    case GgufKind::kDspark:
      return "dspark";
    case GgufKind::kDflash:
      return "dflash";
    case GgufKind::kEagle3:
      return "eagle3";
    default:
      return "";
  }
}

absl::StatusOr<GgufHeader> ReadJoinedGgufHeader(const std::filesystem::path& path, GgufPartReader read) {
  ASSIGN_OR_RETURN(GgufHeader joined, read(path));
  const std::optional<GgufSplitName> split = GgufSplitName::Parse(path.filename().string());
  if (!split || joined.metadata.Get<int64_t>("split.count").value_or(1) <= 1) return joined;
  for (int part = 2; part <= split->parts; ++part) {
    ASSIGN_OR_RETURN(GgufHeader later, read(path.parent_path() / split->NameOfPart(part)));
    std::ranges::move(later.tensors, std::back_inserter(joined.tensors));
  }
  return joined;
}

absl::StatusOr<GgufHeader> ReadJoinedGgufHeader(const std::filesystem::path& path) {
  return ReadJoinedGgufHeader(path, [](const std::filesystem::path& part) -> absl::StatusOr<GgufHeader> {
    ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, File::Open(part));
    return ReadGgufHeader(*file);
  });
}

GgufKind KindOfGguf(const GgufHeader& joined) {
  const GgufMetadata& metadata = joined.metadata;
  const std::string_view type = metadata.Get<std::string_view>("general.type").value_or("model");
  const std::string_view architecture = metadata.Get<std::string_view>("general.architecture").value_or("");
  const auto has_tensor = [&](std::string_view prefix) {
    return std::ranges::any_of(
        joined.tensors, [&](const GgufTensorEntry& tensor) { return tensor.name.starts_with(prefix); });
  };
  if (type == "mmproj" || architecture == "clip") return GgufKind::kProjector;
  if (type != "model") return GgufKind::kOther;
  if (architecture == "dflash" && has_tensor("markov_w1.")) return GgufKind::kDspark;
  for (const GgufKind kind : kDrafterKinds) {
    if (architecture.contains(DrafterWord(kind))) return kind;  // ds4 writes "deepseek4_mtp_support".
  }
  if (joined.tensors.empty()) return GgufKind::kOther;
  const bool has_head =
      metadata.Get<int64_t>(absl::StrCat(architecture, ".nextn_predict_layers")).value_or(0) > 0;
  const bool head_alone = architecture.ends_with("assistant") || (has_head && !has_tensor("blk.0."));
  return head_alone ? GgufKind::kMtp : GgufKind::kModel;
}

}  // namespace iskra
