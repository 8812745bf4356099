#include "loader/model/checkpoint_text.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "loader/files/json_file.h"
#include "loader/model/fields.h"
#include "loader/model/model_reader.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

// 'chat_template' is a string or a list of {name, template}.
absl::StatusOr<ChatTemplates> ReadConfigTemplates(const std::filesystem::path& path) {
  ChatTemplates templates;
  if (!FileExists(path)) return templates;
  ASSIGN_OR_RETURN(nlohmann::json config, ReadJsonFile(path));
  nlohmann::json& value = config["chat_template"];
  if (value.is_string()) return ChatTemplates{.chat = value.get<std::string>()};
  for (nlohmann::json& entry : value) {
    if (!value.is_array() || !entry.is_object() || !entry["template"].is_string()) {
      return FileError(path, "'chat_template' is neither a string nor a list of named templates");
    }
    if (entry["name"] == "default") templates.chat = entry["template"].get<std::string>();
    if (entry["name"] == "tool_use") templates.tool_use = entry["template"].get<std::string>();
  }
  return templates;
}

absl::Status ReadIfPresent(const std::filesystem::path& path, std::string& text) {
  if (!FileExists(path)) return absl::OkStatus();
  ASSIGN_OR_RETURN(text, ReadTextFile(path));
  return absl::OkStatus();
}

SamplingDefaults ReadSampling(Fields& fields, std::string_view temperature, std::string_view repeat_penalty) {
  constexpr int kMost = std::numeric_limits<int>::max();
  const auto number = [&](std::string_view key, double least, double most) -> std::optional<float> {
    if (!fields.Has(key)) return std::nullopt;
    return static_cast<float>(fields.Number(key, least, most));
  };
  SamplingDefaults defaults = {.temperature = number(temperature, 0, 100),
                               .top_p = number("top_p", 0, 1),
                               .min_p = number("min_p", 0, 1),
                               .repeat_penalty = number(repeat_penalty, 0.001, 100)};
  if (fields.Has("top_k")) defaults.top_k = std::max(fields.Integer("top_k", -1, kMost), 0);
  if (fields.Has("penalty_last_n")) defaults.repeat_last_n = fields.Integer("penalty_last_n", -1, kMost);
  return defaults;
}

absl::StatusOr<SamplingDefaults> ReadGgufSampling(const GgufMetadata& metadata) {
  Fields fields = Fields::FromGguf(metadata, "general.sampling.");
  const SamplingDefaults defaults = ReadSampling(fields, "temp", "penalty_repeat");
  fields.RefuseUnless("mirostat", 0.0, "Mirostat sampling");
  fields.RefuseUnless("xtc_probability", 0.0, "XTC sampling");
  fields.RefuseUnless("sequence", {}, "another order of samplers");
  RETURN_IF_ERROR(fields.status());
  return defaults;
}

absl::StatusOr<SamplingDefaults> ReadJsonSampling(const std::filesystem::path& path) {
  if (!FileExists(path)) return SamplingDefaults();
  ASSIGN_OR_RETURN(Fields fields, Fields::FromJsonFile(path));
  SamplingDefaults defaults = ReadSampling(fields, "temperature", "repetition_penalty");
  if (!fields.Flag("do_sample", true)) defaults.temperature = 0;
  RETURN_IF_ERROR(fields.status());
  return defaults;
}

// Older versions of sentence-transformers have a switch for each mode, and join the results of those that are
// on.
absl::StatusOr<std::string> ReadJsonPooling(const std::filesystem::path& folder) {
  if (!FileExists(folder / "1_Pooling/config.json")) return "";
  std::string modules;
  RETURN_IF_ERROR(ReadIfPresent(folder / "modules.json", modules));
  if (absl::StrContains(modules, ".Dense")) return "followed by a Dense module";
  ASSIGN_OR_RETURN(const nlohmann::json config, ReadJsonFile(folder / "1_Pooling/config.json"));
  std::vector<std::string> modes;
  for (const auto& [key, value] : config.items()) {
    std::string_view mode = key;
    if (mode == "pooling_mode") modes.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    if (absl::ConsumePrefix(&mode, "pooling_mode_") && value == true) modes.emplace_back(mode);
  }
  if (modes.empty()) return "mean";
  return modes == std::vector<std::string>{"lasttoken"} ? "last" : absl::StrJoin(modes, " and ");
}

}  // namespace

absl::StatusOr<Tokenizer> LoadTokenizer(const Checkpoint& checkpoint) {
  const GgufMetadata* gguf = checkpoint.gguf();
  ASSIGN_OR_RETURN(Tokenizer tokenizer,
                   gguf != nullptr ? Tokenizer::FromGguf(*gguf) : Tokenizer::FromFolder(checkpoint.path()));
  if (tokenizer.size() <= checkpoint.spec().vocab) return tokenizer;
  return FileError(checkpoint.path(),
                   absl::StrCat("the tokenizer has ", tokenizer.size(),
                                " tokens, but the embedding has only ", checkpoint.spec().vocab, " rows"));
}

absl::StatusOr<ChatTemplates> LoadChatTemplates(const Checkpoint& checkpoint) {
  ChatTemplates templates;
  const std::filesystem::path& folder = checkpoint.path();
  if (const GgufMetadata* gguf = checkpoint.gguf()) {
    ASSIGN_OR_RETURN(templates.chat, gguf->Get<std::string_view>("tokenizer.chat_template", ""));
    ASSIGN_OR_RETURN(templates.tool_use, gguf->Get<std::string_view>("tokenizer.chat_template.tool_use", ""));
    return templates;
  }
  RETURN_IF_ERROR(ReadIfPresent(folder / "chat_template.jinja", templates.chat));
  RETURN_IF_ERROR(ReadIfPresent(folder / "additional_chat_templates/tool_use.jinja", templates.tool_use));
  return templates.chat.empty() ? ReadConfigTemplates(folder / "tokenizer_config.json") : templates;
}

absl::StatusOr<SamplingDefaults> LoadSamplingDefaults(const Checkpoint& checkpoint) {
  if (const GgufMetadata* gguf = checkpoint.gguf()) return ReadGgufSampling(*gguf);
  return ReadJsonSampling(checkpoint.path() / "generation_config.json");
}

absl::StatusOr<ModelPurpose> LoadPurpose(const Checkpoint& checkpoint) {
  std::string pooling;
  if (const GgufMetadata* gguf = checkpoint.gguf()) {
    ASSIGN_OR_RETURN(const auto architecture, gguf->Get<std::string_view>("general.architecture"));
    Fields fields = Fields::FromGguf(*gguf, absl::StrCat(architecture, "."));
    if (fields.Number("pooling_type", 0, kLastPooling, 0) == kLastPooling) pooling = "last";
  } else {
    ASSIGN_OR_RETURN(pooling, ReadJsonPooling(checkpoint.path()));
  }
  if (pooling.empty() && checkpoint.headless()) pooling = "last";
  // An embedding model's file does not say whether its missing head was tied or dropped.
  return ModelPurpose{pooling, pooling.empty() || !checkpoint.spec().tied()};
}

}  // namespace iskra
