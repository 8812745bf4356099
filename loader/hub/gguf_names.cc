#include "loader/hub/gguf_names.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "loader/files/gguf.h"

namespace iskra {

bool IsFirstGgufPart(std::string_view name) {
  const std::optional<GgufSplitName> split = GgufSplitName::Parse(name);
  return name.ends_with(".gguf") && (!split || split->part == 1);
}

std::string StemOfName(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  const std::optional<GgufSplitName> split = GgufSplitName::Parse(name);
  return split ? split->stem : std::string(absl::StripSuffix(name, ".gguf"));
}

std::string QuantOfName(std::string_view name) {
  const std::string stem = StemOfName(name);
  return absl::AsciiStrToUpper(stem.substr(stem.find_last_of("-.") + 1));
}

std::string BaseOfName(std::string_view name) {
  const std::string stem = StemOfName(name);
  const std::string quant = QuantOfName(name);
  const std::string letters = quant.substr(0, quant.find_first_of("0123456789"));  // Of IQ2_M, BF16 or MXFP4.
  const bool has_quant =
      letters != quant && (letters.ends_with('Q') || letters.ends_with('F') || letters.ends_with("FP"));
  return has_quant ? stem.substr(0, stem.find_last_of("-.")) : stem;
}

bool MentionsQuant(std::string_view name, std::string_view quant) {
  const std::string text = absl::AsciiStrToUpper(absl::StrCat("/", name));
  const std::string word = absl::AsciiStrToUpper(quant);
  for (size_t at = text.find(word, 1); at != std::string::npos; at = text.find(word, at + 1)) {
    const char next = text[at + word.size()];
    if (!absl::ascii_isalnum(text[at - 1]) && (next == '-' || next == '.')) return true;
  }
  return false;
}

GgufKind KindOfName(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  if (absl::StrContainsIgnoreCase(name, "mmproj")) return GgufKind::kProjector;
  for (const GgufKind kind : kDrafterKinds) {
    // A capital "-MTP-" inside a name mostly marks a whole model that includes its drafter.
    const std::string word = absl::StrCat(DrafterWord(kind), "-");
    if (absl::StartsWithIgnoreCase(name, word) || name.contains("-" + word)) return kind;
  }
  return name.contains("imatrix") ? GgufKind::kOther : GgufKind::kModel;
}

}  // namespace iskra
