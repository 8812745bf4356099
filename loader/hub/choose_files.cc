#include "loader/hub/choose_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/gguf.h"
#include "loader/files/safetensors.h"
#include "loader/hub/gguf_names.h"

namespace iskra {
namespace {

constexpr std::array kRequiredFiles = {"config.json", "tokenizer.json"};
constexpr std::array kOptionalFiles = {"generation_config.json",
                                       "modules.json",
                                       "1_Pooling/config.json",
                                       "tokenizer_config.json",
                                       "special_tokens_map.json",
                                       "chat_template.jinja",
                                       "additional_chat_templates/tool_use.jinja",
                                       "hf_quant_config.json",
                                       "quantize_config.json"};

std::vector<std::string> FirstParts(const std::set<std::string>& names) {
  std::vector<std::string> firsts;
  std::ranges::copy_if(names, std::back_inserter(firsts), IsFirstGgufPart);
  return firsts;
}

// Empty if it accepts none. Once a model has been passed over, so are its other quantizations, unread.
absl::StatusOr<std::string> FirstAccepted(const std::vector<std::string>& candidates, GgufJudge judge,
                                          absl::FunctionRef<bool(const GgufSummary&)> accept) {
  std::set<std::string> models;
  for (const std::string& name : candidates) {
    if (models.contains(BaseOfName(name))) continue;
    ASSIGN_OR_RETURN(const GgufSummary summary, judge(name));
    if (accept(summary)) return name;
    if (summary.kind == GgufKind::kModel) models.insert(BaseOfName(name));
  }
  return "";
}

absl::StatusOr<std::string> FindOrDefault(const std::set<std::string>& names, GgufKind kind,
                                          std::string_view quant, GgufJudge judge) {
  if (!quant.empty()) return FindGguf(names, kind, quant, judge);
  for (const std::string_view usual : {"Q4_K_M", "Q8_0", ""}) {
    ASSIGN_OR_RETURN(std::string name, FindGguf(names, kind, usual, judge));
    if (!name.empty()) return name;
  }
  return "";
}

// 4 for Q4_K_M, 16 for BF16.
int BitsOfQuant(std::string_view quant) {
  int bits = 0;
  const auto* digits = std::ranges::find_if(quant, absl::ascii_isdigit);
  std::from_chars(digits, quant.data() + quant.size(), bits);
  return bits;
}

std::set<std::string> WordsOfName(std::string_view name) {
  return absl::StrSplit(absl::AsciiStrToLower(BaseOfName(name)), absl::ByAnyChar("-_"));
}

// The least is the best.
auto DrafterRank(const std::string& name, const WantedDrafter& wanted) {
  const std::string_view folder = std::string_view(name).substr(0, name.rfind('/') + 1);
  std::vector<std::string> other_words;
  std::ranges::set_symmetric_difference(WordsOfName(name), WordsOfName(wanted.model),
                                        std::back_inserter(other_words));
  const std::string quant = wanted.quant.empty() ? QuantOfName(wanted.model) : wanted.quant;
  return std::tuple(std::ranges::find(wanted.kinds, KindOfName(name)) - wanted.kinds.begin(),
                    wanted.model.starts_with(folder) ? -std::ssize(folder) : 1, other_words.size(),
                    !MentionsQuant(name, quant),
                    std::abs(BitsOfQuant(QuantOfName(name)) - BitsOfQuant(quant)));
}

absl::Status Missing(std::string_view name) {
  return absl::NotFoundError(absl::StrCat("there is no file ", Quoted(name)));
}

absl::StatusOr<FileChoice> WithParts(const std::set<std::string>& names, const std::string& name) {
  const std::optional<GgufSplitName> split = GgufSplitName::Parse(name);
  FileChoice choice = {.gguf = true};
  for (int part = 1; part <= (split ? split->parts : 1); ++part) {
    choice.names.push_back(split ? split->NameOfPart(part) : name);
    if (!names.contains(choice.names.back())) return Missing(choice.names.back());
  }
  return choice;
}

absl::Status NoSuchModel(std::string_view wanted, std::vector<std::string> models) {
  constexpr size_t kMostListed = 40;
  if (models.empty())
    return absl::NotFoundError(absl::StrCat("there is no ", wanted, ", nor any other GGUF file"));
  if (models.size() > kMostListed) {
    models.resize(kMostListed);
    models.back() = "and more";
  }
  return absl::NotFoundError(
      absl::StrCat("there is no ", wanted, "; the GGUF files are ", absl::StrJoin(models, ", ")));
}

}  // namespace

absl::StatusOr<FileChoice> ChooseSafetensors(const std::set<std::string>& names, bool drafter) {
  std::string weights(kSafetensorsFile);
  if (!names.contains(weights)) weights = kSafetensorsIndex;
  if (!names.contains(weights))
    return absl::NotFoundError("there is neither a GGUF model nor model.safetensors");
  FileChoice choice{.drafter = drafter};
  for (const std::string_view name : kRequiredFiles) {
    if (drafter && name == kRequiredFiles.back()) continue;  // It has its target's tokenizer.
    if (!names.contains(std::string(name))) return Missing(name);
    choice.names.emplace_back(name);
  }
  for (const char* name : kOptionalFiles) {
    if (names.contains(name)) choice.names.emplace_back(name);
  }
  choice.names.push_back(weights);
  return choice;
}

absl::StatusOr<FileChoice> ChooseFiles(const std::set<std::string>& names, std::string_view quant,
                                       std::string_view file, GgufJudge judge) {
  if (!file.empty()) {
    if (file.ends_with(".gguf") && names.contains(std::string(file)))
      return WithParts(names, std::string(file));
    return NoSuchModel(absl::StrCat("GGUF file ", Quoted(file)), FirstParts(names));
  }
  if (const GgufKind kind = KindOfQuant(quant); kind != GgufKind::kModel) {
    const std::string_view rest = quant.substr(std::min(quant.size(), DrafterWord(kind).size() + 1));
    ASSIGN_OR_RETURN(const std::string drafter, FindOrDefault(names, kind, rest, judge));
    if (!drafter.empty()) return WithParts(names, drafter);
  }
  ASSIGN_OR_RETURN(const std::string model, FindOrDefault(names, GgufKind::kModel, quant, judge));
  if (!model.empty()) return WithParts(names, model);
  if (quant.empty()) return ChooseSafetensors(names, /*drafter=*/false);
  return NoSuchModel(absl::StrCat("model with the quantization ", Quoted(quant)), FirstParts(names));
}

GgufKind KindOfQuant(std::string_view quant) {
  const auto* found =
      std::ranges::find(kDrafterKinds, absl::AsciiStrToLower(quant.substr(0, quant.find('-'))), DrafterWord);
  return found == kDrafterKinds.end() ? GgufKind::kModel : *found;
}

absl::StatusOr<std::string> FindGguf(const std::set<std::string>& names, GgufKind kind,
                                     std::string_view quant, GgufJudge judge) {
  std::vector<std::string> candidates = FirstParts(names);
  const auto is_quant = [&](const std::string& name) {
    return absl::EqualsIgnoreCase(QuantOfName(name), quant);
  };
  if (!quant.empty())
    std::erase_if(candidates,
                  [&](const std::string& name) { return !is_quant(name) && !MentionsQuant(name, quant); });
  std::ranges::stable_sort(candidates, {}, [&](const std::string& name) {
    const GgufKind named = KindOfName(name);  // Many models say "imatrix" for how they were made.
    return std::tuple(!absl::EqualsIgnoreCase(StemOfName(name), quant),
                      (named == GgufKind::kOther ? GgufKind::kModel : named) != kind, !is_quant(name));
  });
  return FirstAccepted(candidates, judge, [&](const GgufSummary& summary) { return summary.kind == kind; });
}

absl::StatusOr<std::string> ChooseDrafter(const std::set<std::string>& names, const WantedDrafter& wanted,
                                          GgufJudge judge) {
  if (wanted.kinds.empty()) return "";
  std::vector<std::string> candidates = FirstParts(names);
  std::ranges::stable_sort(candidates, {},
                           [&](const std::string& name) { return DrafterRank(name, wanted); });
  return FirstAccepted(candidates, judge, [&](const GgufSummary& summary) {
    return std::ranges::contains(wanted.kinds, summary.kind) &&
           (summary.hidden == wanted.hidden || summary.hidden == 0 || wanted.hidden == 0);
  });
}

}  // namespace iskra
