#include "loader/tokenizer/gguf_spec.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/tokenizer/model_pre_tokenizer.h"

namespace iskra {
namespace {

// By the number in tokenizer.ggml.token_type: undefined, normal, unknown, control, user-defined, unused,
// byte.
constexpr std::array kKinds = {TokenKind::kUnused,  TokenKind::kNormal, TokenKind::kControl,
                               TokenKind::kControl, TokenKind::kAdded,  TokenKind::kUnused,
                               TokenKind::kByte};

std::string Key(std::string_view name) { return absl::StrCat("tokenizer.ggml.", name); }

class GgufSpecReader {
 public:
  explicit GgufSpecReader(const GgufMetadata& metadata) : metadata_(metadata) {}

  absl::StatusOr<TokenizerSpec> Read() && {
    spec_.storage = std::make_shared<GgufMetadata>(metadata_);
    spec_.tokens_field = Key("tokens");
    spec_.merges_field = Key("merges");
    ASSIGN_OR_RETURN(const std::string_view model, metadata_.Get<std::string_view>(Key("model")));
    if (model != "gpt2" && model != "llama" && model != "gemma4") {
      return Error("model", absl::StrCat(Quoted(model), " is not supported; gpt2, llama and gemma4 are"));
    }
    RETURN_IF_ERROR(ReadTokens());
    RETURN_IF_ERROR(model == "gpt2"    ? ReadByteLevel()
                    : model == "llama" ? ReadSentencePiece()
                                       : ReadGemma4());
    RETURN_IF_ERROR(ReadSpecialTokens());
    if (model == "gemma4") spec_.opening = spec_.bos;  // Early files deny it, but the model needs it.
    return std::move(spec_);
  }

 private:
  absl::Status Error(std::string_view name, std::string_view message) const {
    return FileError(metadata_.path(), absl::StrCat(Key(name), " ", message));
  }

  template <typename T>
  absl::StatusOr<std::vector<T>> ReadPerToken(std::string_view name, T fallback) const {
    const size_t count = spec_.tokens.size();
    if (!metadata_.Has(Key(name))) return std::vector<T>(count, fallback);
    ASSIGN_OR_RETURN(std::vector<T> values, metadata_.Get<std::vector<T>>(Key(name)));
    if (values.size() == count) return values;
    return Error(name, absl::StrCat("has ", values.size(), " entries for ", count, " tokens"));
  }

  absl::Status ReadTokens() {
    ASSIGN_OR_RETURN(const auto texts, metadata_.Get<std::vector<std::string_view>>(Key("tokens")));
    if (texts.empty()) return Error("tokens", "is empty");
    spec_.tokens.resize(texts.size());
    ASSIGN_OR_RETURN(const std::vector<int64_t> types, ReadPerToken<int64_t>("token_type", 1));
    for (size_t token = 0; token < texts.size(); ++token) {
      if (types[token] < 0 || types[token] >= std::ssize(kKinds)) {
        return Error("token_type", absl::StrCat("gives token ", token, " the unknown type ", types[token]));
      }
      spec_.tokens[token] = {texts[token], kKinds[types[token]]};
    }
    return absl::OkStatus();
  }

  absl::Status ReadByteLevel() {
    ASSIGN_OR_RETURN(const std::string_view name, metadata_.Get<std::string_view>(Key("pre"), "default"));
    if (name == "default") {
      return Error(
          "pre", "is missing or \"default\", so the model's way to split text is unknown; convert it again");
    }
    ASSIGN_OR_RETURN(const auto architecture, metadata_.Get<std::string_view>("general.architecture", ""));
    const PreTokenizer* row = PreTokenizerOfGguf(architecture, name);
    if (row == nullptr) return Error("pre", absl::StrCat(Quoted(name), " is not a supported pre-tokenizer"));
    // Like llama.cpp, this ignores add_space_prefix, which converters copy from a setting that has no effect.
    UsePreTokenizer(*row, spec_);
    adds_bos_ = row->adds_bos;
    return ReadMerges();
  }

  // SentencePiece's spelling, but merges in place of the scores, which are all equal.
  absl::Status ReadGemma4() {
    spec_.alphabet = Alphabet::kCharacters;
    ASSIGN_OR_RETURN(spec_.unknown, ReadId("unknown_token_id"));
    spec_.fuse_unknown = true;
    return ReadMerges();
  }

  absl::Status ReadMerges() {
    ASSIGN_OR_RETURN(const auto lines, metadata_.Get<std::vector<std::string_view>>(Key("merges")));
    spec_.merges.resize(lines.size());
    std::ranges::transform(lines, spec_.merges.begin(), MergeSpec::Parse);
    return absl::OkStatus();
  }

  absl::Status ReadSentencePiece() {
    spec_.alphabet = Alphabet::kCharacters;
    ASSIGN_OR_RETURN(spec_.scores, ReadPerToken<float>("scores", 0));
    if (std::ranges::any_of(spec_.scores, [](float score) { return std::isnan(score); })) {
      return Error("scores", "holds a NaN");
    }
    ASSIGN_OR_RETURN(const bool prefix, metadata_.Get<bool>(Key("add_space_prefix"), true));
    spec_.space_prefix = prefix ? SpacePrefix::kAlways : SpacePrefix::kNever;
    ASSIGN_OR_RETURN(const bool squeezes, metadata_.Get<bool>(Key("remove_extra_whitespaces"), false));
    if (squeezes) return Error("remove_extra_whitespaces", "is not supported");
    adds_bos_ = true;
    ASSIGN_OR_RETURN(spec_.unknown, ReadId("unknown_token_id", 0));
    return absl::OkStatus();
  }

  // Converters write -1, signed or not, for a token that the model lacks.
  absl::StatusOr<std::optional<int32_t>> ReadId(std::string_view name, int64_t fallback = -1) const {
    ASSIGN_OR_RETURN(const int64_t id, metadata_.Get<int64_t>(Key(name), fallback));
    if (id == -1 || id == std::numeric_limits<uint32_t>::max()) return std::nullopt;
    if (id >= 0 && id < std::ssize(spec_.tokens)) return static_cast<int32_t>(id);
    return Error(name, absl::StrCat("is ", id, ", but there are ", spec_.tokens.size(), " tokens"));
  }

  // `token` if the flag asks to add it.
  absl::StatusOr<std::optional<int32_t>> ReadAdded(std::string_view flag, bool fallback,
                                                   std::optional<int32_t> token) const {
    ASSIGN_OR_RETURN(const bool adds, metadata_.Get<bool>(Key(flag), fallback && token));
    if (adds && !token) return Error(flag, "is set, but the file names no such token");
    return adds ? token : std::nullopt;
  }

  absl::Status ReadSpecialTokens() {
    const bool sentence_piece = !spec_.scores.empty();
    ASSIGN_OR_RETURN(spec_.bos, ReadId("bos_token_id", sentence_piece ? 1 : -1));
    ASSIGN_OR_RETURN(spec_.eos, ReadId("eos_token_id", sentence_piece ? 2 : -1));
    ASSIGN_OR_RETURN(spec_.opening, ReadAdded("add_bos_token", adds_bos_, spec_.bos));
    ASSIGN_OR_RETURN(spec_.closing, ReadAdded("add_eos_token", false, spec_.eos));
    for (const char* name :
         {"eot_token_id", "eom_token_id", "fim_pad_token_id", "fim_rep_token_id", "fim_sep_token_id"}) {
      ASSIGN_OR_RETURN(const std::optional<int32_t> token, ReadId(name));
      if (token) spec_.end_tokens.push_back(*token);
    }
    return absl::OkStatus();
  }

  const GgufMetadata& metadata_;
  TokenizerSpec spec_;
  bool adds_bos_ = false;  // Unless the file says otherwise.
};

}  // namespace

absl::StatusOr<TokenizerSpec> ReadGgufSpec(const GgufMetadata& metadata) {
  return GgufSpecReader(metadata).Read();
}

}  // namespace iskra
