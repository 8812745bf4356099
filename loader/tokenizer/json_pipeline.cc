#include "loader/tokenizer/json_pipeline.h"

#include <optional>

#include "base/status_macros.h"
#include "loader/tokenizer/pre_tokenizers.h"
#include "loader/tokenizer/spelling.h"

namespace iskra {
namespace {

// Each pattern is a pass over the text and a level of recursion.
constexpr size_t kMaxPatterns = 8;

constexpr std::string_view kSpaceAndWord = " [^ ]*";

// Visits `step`, or the steps in its list `key` if it is a Sequence.
absl::Status ForSteps(const JsonField& step, std::string_view key,
                      absl::FunctionRef<absl::Status(const JsonField&)> visit) {
  if (!step.present()) return absl::OkStatus();
  if (!step["type"].Is("Sequence")) return visit(step);
  return step[key].ForItems([&](const JsonField& inner) { return ForSteps(inner, key, visit); });
}

class TextStepReader {
 public:
  explicit TextStepReader(TokenizerSpec& spec) : spec_(spec) {}

  absl::Status Read(const JsonField& root) {
    const JsonField pre_tokenizer = root["pre_tokenizer"];
    RETURN_IF_ERROR(
        ForSteps(root["normalizer"], "normalizers", [&](auto& step) { return ReadNormalizer(step); }));
    RETURN_IF_ERROR(ReadPieceNormalizer(root["piece_normalizer"]));
    RETURN_IF_ERROR(
        ForSteps(pre_tokenizer, "pretokenizers", [&](auto& step) { return ReadPreTokenizer(step); }));
    ASSIGN_OR_RETURN(const bool byte_level, root["model"]["byte_level"].Flag(false));
    if (byte_level && alphabet_ == Alphabet::kCharacters)
      return root["model"]["byte_level"].Error("is not supported after a Metaspace or Replace step");
    if (byte_level) alphabet_ = Alphabet::kBytes;
    if (alphabet_ == Alphabet::kBytes && spec_.space_prefix == SpacePrefix::kAlways)
      return root["normalizer"].Error("has a Prepend step, which is not supported in a byte-level model");
    if (!alphabet_) return pre_tokenizer.Error("has neither a ByteLevel nor a Metaspace step");
    if (spec_.patterns.size() > kMaxPatterns) return pre_tokenizer.Error("has too many steps");
    spec_.alphabet = *alphabet_;
    return absl::OkStatus();
  }

 private:
  absl::Status ReadNormalizer(const JsonField& step) {
    const JsonField type = step["type"];
    if (type.Is("NFC")) {
      spec_.nfc = true;
    } else if (type.Is("Prepend")) {
      if (!step["prepend"].Is(kMetaspace)) return step["prepend"].Unsupported();
      spec_.space_prefix = SpacePrefix::kAlways;
    } else if (type.Is("Replace")) {
      if (!step["pattern"]["String"].Is(" ") || !step["content"].Is(kMetaspace)) {
        return step.Error("is a Replace of something other than a space by U+2581, which is not supported");
      }
      alphabet_ = Alphabet::kCharacters;
    } else {
      return type.Unsupported();
    }
    return absl::OkStatus();
  }

  absl::Status ReadPieceNormalizer(const JsonField& step) {
    if (!step.present()) return absl::OkStatus();
    if (step["type"].Is("Metaspace")) {
      const JsonField spaces = step["whitespace_match"];
      if (spaces.present() && !spaces.Is("only_space")) return spaces.Unsupported();
      return ReadRespelling(step, step["prepend"]);
    }
    if (!step["type"].Is("PrefixSpace") || alphabet_ || spec_.space_prefix != SpacePrefix::kNever)
      return step["type"].Unsupported();
    spec_.space_prefix = SpacePrefix::kWhereMissing;
    return absl::OkStatus();
  }

  absl::Status ReadPreTokenizer(const JsonField& step) {
    const JsonField type = step["type"];
    if (type.Is("Metaspace")) return ReadMetaspace(step);
    if (!type.Is("ByteLevel") && !type.Is("Split") && !type.Is("Digits")) return type.Unsupported();
    if (type.Is("Split") && alphabet_ == Alphabet::kCharacters) return ReadSplitOfRespelled(step);
    // Patterns are matched against plain text here, but would see respelled text in the model's own
    // tokenizer.
    if (alphabet_) return type.Error("is not supported after a ByteLevel, Metaspace or Replace step");
    if (type.Is("ByteLevel")) return ReadByteLevel(step);
    if (type.Is("Split")) return ReadSplit(step);
    ASSIGN_OR_RETURN(const bool individual, step["individual_digits"].Flag(false));
    spec_.patterns.push_back(individual ? kDigitPattern : R"(\p{N}+)");
    return absl::OkStatus();
  }

  absl::Status ReadByteLevel(const JsonField& step) {
    alphabet_ = Alphabet::kBytes;
    ASSIGN_OR_RETURN(const bool prefix, step["add_prefix_space"].Flag(true));
    if (prefix && !spec_.patterns.empty())
      return step["add_prefix_space"].Error("is not supported after a split");
    if (prefix && spec_.space_prefix == SpacePrefix::kNever) spec_.space_prefix = SpacePrefix::kWhereMissing;
    ASSIGN_OR_RETURN(const bool splits, step["use_regex"].Flag(true));
    if (splits) spec_.patterns.push_back(kGpt2Pattern);
    return absl::OkStatus();
  }

  absl::Status ReadSplit(const JsonField& step) {
    const JsonField regex = step["pattern"]["Regex"];
    if (!regex.present()) return step["pattern"].Unsupported();
    ASSIGN_OR_RETURN(const std::string_view source, (regex.is_object() ? regex["pattern"] : regex).Text());
    const std::optional<std::string_view> pattern = FindPattern(source);
    if (!pattern) return regex.Unsupported();
    ASSIGN_OR_RETURN(const bool invert, step["invert"].Flag(false));
    const bool drops_only_gaps = step["behavior"].Is("Removed") && invert;
    const bool isolates = !step["behavior"].present() || step["behavior"].Is("Isolated");
    if (!isolates && !(drops_only_gaps && MatchesEverything(*pattern))) {
      return step["behavior"].Unsupported();
    }
    spec_.patterns.push_back(*pattern);
    return absl::OkStatus();
  }

  absl::Status ReadSplitOfRespelled(const JsonField& step) {
    const JsonField separator = step["pattern"]["String"];
    ASSIGN_OR_RETURN(const bool invert, step["invert"].Flag(false));
    if (invert) return step["invert"].Unsupported();
    if (separator.Is(" ")) return absl::OkStatus();  // Gemma's, which finds no space left.
    if (!separator.Is(kMetaspace)) return step["pattern"].Unsupported();
    if (!step["behavior"].Is("MergedWithNext")) return step["behavior"].Unsupported();
    spec_.patterns.push_back(kSpaceAndWord);
    return absl::OkStatus();
  }

  absl::Status ReadMetaspace(const JsonField& step) {
    if (alphabet_ == Alphabet::kBytes || !spec_.patterns.empty()) {
      return step["type"].Error("is not supported after another pre-tokenizer");
    }
    ASSIGN_OR_RETURN(const bool splits, step["split"].Flag(true));
    if (splits) spec_.patterns.push_back(kSpaceAndWord);
    return ReadRespelling(step, step["prepend_scheme"]);
  }

  absl::Status ReadRespelling(const JsonField& step, const JsonField& scheme) {
    if (!step["replacement"].Is(kMetaspace)) return step["replacement"].Unsupported();
    alphabet_ = Alphabet::kCharacters;
    if (scheme.present() && !scheme.Is("always") && !scheme.Is("first") && !scheme.Is("never")) {
      return scheme.Unsupported();
    }
    ASSIGN_OR_RETURN(const bool prefix, step["add_prefix_space"].Flag(true));  // From older files.
    if (prefix && !scheme.Is("never") && spec_.space_prefix == SpacePrefix::kNever) {
      spec_.space_prefix = scheme.Is("first") ? SpacePrefix::kFirstIfMissing : SpacePrefix::kWhereMissing;
    }
    return absl::OkStatus();
  }

  TokenizerSpec& spec_;
  std::optional<Alphabet> alphabet_;
};

absl::Status ReadTemplate(const JsonField& step, TokenizerSpec& spec) {
  std::optional<int32_t>* slot = &spec.opening;
  return step["single"].ForItems([&](const JsonField& piece) -> absl::Status {
    if (piece["Sequence"].present() || piece["seq"].present()) {
      slot = &spec.closing;
      return absl::OkStatus();
    }
    JsonField ids = piece["ids"];
    if (!ids.present()) {
      ASSIGN_OR_RETURN(const std::string_view name, piece["SpecialToken"]["id"].Text());
      ids = step["special_tokens"][name]["ids"];
    }
    return ids.ForItems([&](const JsonField& id) -> absl::Status {
      if (*slot) return piece.Error("adds a second token on one side of the text, which is not supported");
      ASSIGN_OR_RETURN(*slot, id.Id(spec.tokens.size()));
      return absl::OkStatus();
    });
  });
}

}  // namespace

absl::Status ReadTextSteps(const JsonField& root, TokenizerSpec& spec) {
  return TextStepReader(spec).Read(root);
}

absl::Status ReadPostProcessor(const JsonField& root, TokenizerSpec& spec) {
  return ForSteps(root["post_processor"], "processors", [&](const JsonField& step) {
    if (step["type"].Is("TemplateProcessing")) return ReadTemplate(step, spec);
    return step["type"].Is("ByteLevel") ? absl::OkStatus()
                                        : step["type"].Unsupported();  // It only moves offsets.
  });
}

}  // namespace iskra
