#include "loader/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace iskra {
namespace {

// Each pattern is spelled as in its models' tokenizer.json.
constexpr std::string_view kLlama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen35 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kGpt4o =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kHanAndKana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view kDeepSeek =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {.names = "gpt-2 phi-2 mpt olmo jais gigachat a.x-4.0 mellum exaone4 trillion granite-docling",
     .patterns = {kGpt2Pattern}},
    {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2",
     .patterns = {kLlama3},
     .whole_words = true,
     .adds_bos = true},
    {.names = "glm4 glm5", .patterns = {kLlama3}, .whole_words = true},
    {.names = "dbrx smaug-bpe chatglm-bpe", .patterns = {kLlama3}},
    {.names = "qwen2 deepseek-r1-qwen", .patterns = {kQwen2}, .nfc = true},
    {.names = "stablelm2 hunyuan megrez kormo solar-open", .patterns = {kQwen2}},
    {.names = "qwen35", .patterns = {kQwen35}, .nfc = true},
    {.names = "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2",
     .patterns = {kDigitPattern, kGpt2Pattern}},
    {.names = "tekken pixtral", .patterns = {kTekken}, .whole_words = true, .adds_bos = true},
    {.names = "gpt-4o llama4 kanana2 minimax-m2", .patterns = {kGpt4o}},
    {.names = "deepseek-v3 joyai-llm hunyuan-dense", .patterns = {kThreeDigits, kHanAndKana, kDeepSeek}},
});

}  // namespace

std::span<const PreTokenizer> PreTokenizers() { return kPreTokenizers; }

const PreTokenizer* FindPreTokenizer(std::string_view name) {
  for (const PreTokenizer& row : kPreTokenizers) {
    for (const std::string_view alias : absl::StrSplit(row.names, ' ')) {
      if (alias == name) return &row;
    }
  }
  return nullptr;
}

void UsePreTokenizer(const PreTokenizer& row, TokenizerSpec& spec) {
  spec.patterns.assign(row.patterns.begin(), std::ranges::find(row.patterns, ""));
  spec.nfc = row.nfc;
  spec.whole_words = row.whole_words;
  spec.space_prefix = SpacePrefix::kNever;
}

std::optional<std::string_view> FindPattern(std::string_view pattern) {
  const std::string escaped = absl::StrReplaceAll(pattern, {{"\r", "\\r"}, {"\n", "\\n"}});
  for (const PreTokenizer& row : kPreTokenizers) {
    const auto* found = std::ranges::find(row.patterns, escaped);
    if (found != row.patterns.end() && !found->empty()) return *found;
  }
  return std::nullopt;
}

bool MatchesEverything(std::string_view known_pattern) {
  return std::ranges::any_of(kPreTokenizers, [&](const PreTokenizer& row) {
    return row.patterns[0] == known_pattern && row.patterns[1].empty();
  });
}

}  // namespace iskra
