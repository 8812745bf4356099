#include "loader/tokenizer/folder_spec.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/json_field.h"
#include "loader/tokenizer/json_pipeline.h"
#include "loader/tokenizer/model_pre_tokenizer.h"
#include "loader/tokenizer/spelling.h"

namespace iskra {
namespace {

// Ids may skip this many numbers, which bounds what a damaged id can make us allocate.
constexpr size_t kMaxUnusedIds = 1 << 16;

struct FolderFiles {
  JsonField tokenizer;
  JsonField tokenizer_config;
  JsonField special_tokens_map;
  JsonField generation_config;
  JsonField config;
};

absl::StatusOr<FolderFiles> ReadFiles(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(JsonField tokenizer, JsonField::Read(folder / kTokenizerFile));
  ASSIGN_OR_RETURN(JsonField tokenizer_config, JsonField::ReadIfPresent(folder / "tokenizer_config.json"));
  ASSIGN_OR_RETURN(JsonField special_tokens_map,
                   JsonField::ReadIfPresent(folder / "special_tokens_map.json"));
  ASSIGN_OR_RETURN(JsonField generation_config, JsonField::ReadIfPresent(folder / "generation_config.json"));
  ASSIGN_OR_RETURN(JsonField config, JsonField::ReadIfPresent(folder / "config.json"));
  return FolderFiles{tokenizer, tokenizer_config, special_tokens_map, generation_config, config};
}

class FolderSpecReader {
 public:
  explicit FolderSpecReader(const FolderFiles& files)
      : files_(files),
        model_(files.tokenizer["model"]),
        id_limit_(model_["vocab"].size() + files.tokenizer["added_tokens"].size() + kMaxUnusedIds) {}

  absl::StatusOr<TokenizerSpec> Read() && {
    spec_.storage = std::make_shared<FolderFiles>(files_);
    spec_.tokens_field = "model.vocab";
    spec_.merges_field = "model.merges";
    RETURN_IF_ERROR(ReadModelOptions());
    RETURN_IF_ERROR(ReadTextSteps(files_.tokenizer, spec_));
    FollowModelType();
    RETURN_IF_ERROR(ReadVocabulary());
    RETURN_IF_ERROR(ReadAddedTokens());
    RETURN_IF_ERROR(model_["merges"].ForItems([&](const JsonField& merge) { return ReadMerge(merge); }));
    ASSIGN_OR_RETURN(spec_.unknown, FindToken(model_["unk_token"]));
    RETURN_IF_ERROR(ReadPostProcessor(files_.tokenizer, spec_));
    RETURN_IF_ERROR(ReadRole("bos", spec_.bos, spec_.opening));
    RETURN_IF_ERROR(ReadRole("eos", spec_.eos, spec_.closing));
    ASSIGN_OR_RETURN(spec_.end_tokens, ReadIds("eos_token_id"));
    DropControlTokensWithoutRows();
    return std::move(spec_);
  }

 private:
  absl::Status ReadModelOptions() {
    // Early files, GPT-2's among them, do not name their model's type.
    const JsonField type = model_["type"];
    if (!type.Is("BPE") && (type.present() || !model_["merges"].present())) return type.Unsupported();
    if (!model_["merges"].present()) return model_["merges"].Error("is missing");
    for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (model_[affix].present() && !model_[affix].Is("")) return model_[affix].Unsupported();
    }
    ASSIGN_OR_RETURN(spec_.whole_words, model_["ignore_merges"].Flag(false));
    ASSIGN_OR_RETURN(spec_.fuse_unknown, model_["fuse_unk"].Flag(false));
    return absl::OkStatus();
  }

  void FollowModelType() {
    const JsonField own_class = files_.tokenizer_config["tokenizer_class"];
    const JsonField tokenizer_class = own_class.present() ? own_class : files_.config["tokenizer_class"];
    const PreTokenizer* row = PreTokenizerOfFolder(files_.config["model_type"].Text().value_or(""),
                                                   tokenizer_class.Text().value_or(""));
    if (row != nullptr && spec_.alphabet == Alphabet::kBytes) UsePreTokenizer(*row, spec_);
  }

  // Gemma 3's text models share a tokenizer with those that see, and their embedding ends before its image
  // token.
  void DropControlTokensWithoutRows() {
    constexpr int kAny = std::numeric_limits<int>::max();
    const int rows = files_.config["vocab_size"].Integer(1, kAny).value_or(kAny);
    while (std::ssize(spec_.tokens) > rows && spec_.tokens.back().kind == TokenKind::kControl) {
      const auto last = static_cast<int32_t>(spec_.tokens.size() - 1);
      const std::array roles = {spec_.unknown, spec_.bos, spec_.eos, spec_.opening, spec_.closing};
      if (std::ranges::contains(roles, last) || std::ranges::contains(spec_.end_tokens, last)) return;
      spec_.tokens.pop_back();
    }
  }

  TokenSpec& Slot(int32_t token) {
    if (token >= std::ssize(spec_.tokens)) spec_.tokens.resize(token + 1);
    return spec_.tokens[token];
  }

  absl::Status ReadVocabulary() {
    if (model_["vocab"].size() == 0) return model_["vocab"].Error("is missing or empty");
    ASSIGN_OR_RETURN(const bool byte_fallback, model_["byte_fallback"].Flag(false));
    return model_["vocab"].ForMembers([&](std::string_view text, const JsonField& id) -> absl::Status {
      ASSIGN_OR_RETURN(const int32_t token, id.Id(id_limit_));
      TokenSpec& slot = Slot(token);
      if (slot.kind != TokenKind::kUnused)
        return id.Error(absl::StrCat("has the same id as ", Quoted(slot.text)));
      slot = {text, byte_fallback && ParseByteToken(text) ? TokenKind::kByte : TokenKind::kNormal};
      return absl::OkStatus();
    });
  }

  // transformers also adds the tokens that only tokenizer_config.json lists, so they are read first.
  absl::Status ReadAddedTokens() {
    const JsonField listed = files_.tokenizer_config["added_tokens_decoder"];
    RETURN_IF_ERROR(listed.ForMembers([&](std::string_view id, const JsonField& added) {
      uint32_t token = 0;
      if (!absl::SimpleAtoi(id, &token) || token >= id_limit_) return added.Error("is not under a token id");
      return ReadAddedToken(static_cast<int32_t>(token), added);
    }));
    return files_.tokenizer["added_tokens"].ForItems([&](const JsonField& added) -> absl::Status {
      ASSIGN_OR_RETURN(const int32_t token, added["id"].Id(id_limit_));
      return ReadAddedToken(token, added);
    });
  }

  absl::Status ReadAddedToken(int32_t token, const JsonField& added) {
    ASSIGN_OR_RETURN(const bool single_word, added["single_word"].Flag(false));
    if (single_word) return added["single_word"].Unsupported();
    TokenSpec& slot = Slot(token);
    ASSIGN_OR_RETURN(slot.text, added["content"].Text());
    ASSIGN_OR_RETURN(slot.strips_left, added["lstrip"].Flag(false));
    ASSIGN_OR_RETURN(slot.strips_right, added["rstrip"].Flag(false));
    ASSIGN_OR_RETURN(const bool special, added["special"].Flag(false));
    ASSIGN_OR_RETURN(const bool control, added["control"].Flag(false));
    if (slot.kind != TokenKind::kControl)
      slot.kind = special || control ? TokenKind::kControl : TokenKind::kAdded;
    return absl::OkStatus();
  }

  // "left right" or ["left", "right"].
  absl::Status ReadMerge(const JsonField& merge) {
    if (!merge.is_list()) {
      ASSIGN_OR_RETURN(const std::string_view line, merge.Text());
      spec_.merges.push_back(MergeSpec::Parse(line));
      return absl::OkStatus();
    }
    if (merge.size() != 2) return merge.Error("must be a pair of tokens");
    MergeSpec& pair = spec_.merges.emplace_back();
    std::string_view* side = &pair.left;
    return merge.ForItems([&](const JsonField& text) -> absl::Status {
      ASSIGN_OR_RETURN(*side, text.Text());
      side = &pair.right;
      return absl::OkStatus();
    });
  }

  // `name` is a spelling, {"content": spelling} or missing.
  absl::StatusOr<std::optional<int32_t>> FindToken(const JsonField& name) const {
    if (!name.present() || name.Is("")) return std::nullopt;
    ASSIGN_OR_RETURN(const std::string_view text, (name.is_object() ? name["content"] : name).Text());
    const auto found = std::ranges::find(spec_.tokens, text, &TokenSpec::text);
    if (found == spec_.tokens.end())
      return name.Error(absl::StrCat(Quoted(text), " is not in the vocabulary"));
    return static_cast<int32_t>(found - spec_.tokens.begin());
  }

  // The ids under `key` in the models' settings, where it is one id, a list of them, or missing.
  absl::StatusOr<std::vector<int32_t>> ReadIds(std::string_view key) const {
    std::vector<int32_t> tokens;
    const auto read = [&](const JsonField& id) -> absl::Status {
      ASSIGN_OR_RETURN(tokens.emplace_back(), id.Id(spec_.tokens.size()));
      return absl::OkStatus();
    };
    // As in transformers, generation_config.json replaces what config.json says.
    for (const JsonField& ids :
         {files_.generation_config[key], files_.config[key], files_.config["text_config"][key]}) {
      if (!ids.present()) continue;
      RETURN_IF_ERROR(ids.is_list() ? ids.ForItems(read) : read(ids));
      break;
    }
    return tokens;
  }

  // `role` is "bos" or "eos". `added` holds what the post-processor adds on that side, which the config
  // overrides.
  absl::Status ReadRole(std::string_view role, std::optional<int32_t>& token,
                        std::optional<int32_t>& added) const {
    const std::string key = absl::StrCat(role, "_token");
    ASSIGN_OR_RETURN(token, FindToken(files_.tokenizer_config[key]));
    if (!token) {
      ASSIGN_OR_RETURN(token, FindToken(files_.special_tokens_map[key]));
    }
    if (!token) token = added;
    if (!token) {
      ASSIGN_OR_RETURN(const std::vector<int32_t> ids, ReadIds(absl::StrCat(key, "_id")));
      if (!ids.empty()) token = ids.front();
    }
    const JsonField flag = files_.tokenizer_config[absl::StrCat("add_", key)];
    ASSIGN_OR_RETURN(const bool adds, flag.Flag(added.has_value()));
    if (adds && !token) return flag.Error("is set, but no file names such a token");
    if (!added || !adds) added = adds ? token : std::nullopt;
    return absl::OkStatus();
  }

  const FolderFiles& files_;
  JsonField model_;
  size_t id_limit_;
  TokenizerSpec spec_;
};

}  // namespace

absl::StatusOr<TokenizerSpec> ReadFolderSpec(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const FolderFiles files, ReadFiles(folder));
  return FolderSpecReader(files).Read();
}

}  // namespace iskra
