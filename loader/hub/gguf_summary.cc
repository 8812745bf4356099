#include "loader/hub/gguf_summary.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/gguf.h"
#include "loader/files/gguf_header.h"
#include "loader/files/json_field.h"
#include "loader/hub/gguf_names.h"
#include "loader/model/family.h"

namespace iskra {
namespace {

constexpr std::string_view kArchitectureKey = "general.architecture";

absl::Status CheckUsable(const GgufHeader& joined) {
  ASSIGN_OR_RETURN(const auto architecture, joined.metadata.Get<std::string_view>(kArchitectureKey));
  const bool block_drafter = architecture == "dflash" || architecture == "dspark";
  if (!block_drafter) {
    RETURN_IF_ERROR(
        InFile(joined.metadata.path(), FindFamily(&Family::name, kArchitectureKey, architecture).status()));
  }
  return CheckGgufTypes(joined);
}

}  // namespace

GgufSummary SummarizeGguf(std::string_view name, const absl::StatusOr<GgufHeader>& joined) {
  if (!joined.ok()) return {.kind = KindOfName(name), .usable = joined.status()};
  const GgufMetadata& metadata = joined->metadata;
  const std::string key =
      absl::StrCat(metadata.Get<std::string_view>(kArchitectureKey).value_or(""), ".embedding_length");
  const int64_t own = metadata.Get<int64_t>(key).value_or(0);
  return {KindOfGguf(*joined), metadata.Get<int64_t>(key + "_out").value_or(own), CheckUsable(*joined)};
}

GgufSummary SummarizeGguf(const std::filesystem::path& path) {
  return SummarizeGguf(path.native(), ReadJoinedGgufHeader(path));
}

int64_t HiddenSizeOfModel(const std::filesystem::path& path) {
  const absl::StatusOr<JsonField> config = JsonField::Read(path / "config.json");
  if (!config.ok()) return SummarizeGguf(path).hidden;
  const JsonField text = (*config)["text_config"].present() ? (*config)["text_config"] : *config;
  return text["hidden_size"].Integer(1, std::numeric_limits<int>::max()).value_or(0);
}

}  // namespace iskra
