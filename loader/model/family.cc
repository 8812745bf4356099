#include "loader/model/family.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "loader/files/file.h"

// Of two with one name, the first reads GGUF.
// clang-format off
#define ISKRA_FAMILIES \
  kDeepSeek4,          \
  kGemma3,             \
  kGemma4,             \
  kGemma4Unified,      \
  kGptOss,             \
  kLlama,              \
  kMinistral3,         \
  kMistral,            \
  kMistral3,           \
  kQwen2,              \
  kQwen3,              \
  kQwen3Moe,           \
  kQwen3Next,          \
  kQwen35,             \
  kQwen35Moe
// clang-format on

namespace iskra {

extern const Family ISKRA_FAMILIES;

bool Family::PassesOver(std::string_view tensor) const {
  const std::vector<std::string_view> others = absl::StrSplit(other_parts, ' ', absl::SkipEmpty());
  const std::vector<std::string_view> parts = absl::StrSplit(tensor, '.');
  // Older checkpoints saved inv_freq; transformers recomputes it.
  return tensor.ends_with(".rotary_emb.inv_freq") || std::ranges::find_first_of(parts, others) != parts.end();
}

absl::StatusOr<const Family*> FindFamily(std::string_view Family::* column, std::string_view key,
                                         std::string_view value) {
  static const std::array kFamilies{ISKRA_FAMILIES};
  std::set<std::string_view> supported;
  for (const Family& family : kFamilies) {
    const bool suffixed = family.nested && column == &Family::model_type;
    if (family.*column == (suffixed ? absl::StripSuffix(value, "_text") : value)) return &family;
    supported.insert(family.*column);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(key), " is ", Quoted(value), "; the supported ones are ", absl::StrJoin(supported, ", ")));
}

}  // namespace iskra
