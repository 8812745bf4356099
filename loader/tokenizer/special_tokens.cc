#include "loader/tokenizer/special_tokens.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"

namespace iskra {
namespace {

// The spellings at which llama.cpp stops.
// clang-format off
constexpr auto kEndSpellings = std::to_array<std::string_view>({
    // The end of a text.
    "</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>",
    // The end of a turn.
    "<|im_end|>", "<|eot_id|>", "<|end|>", "<|return|>", "<|flush|>", "<end_of_turn>", "<turn|>",
    "<end_of_utterance>", "<EOT>", "_<EOT>", "[EOT]", "[e~[",
    // A tool's turn.
    "<|eom_id|>", "<|call|>", "<|calls|>", "<|tool_response>",
    // What follows a completed piece of code.
    "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|file_sep|>",
    "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>",
});

constexpr auto kHtmlElements = std::to_array<std::string_view>({
    "a", "b", "bbox", "blockquote", "body", "caption", "code", "div", "em", "footer", "h1", "h2", "h3", "h4",
    "h5", "h6", "html", "i", "iframe", "img", "li", "s", "span", "strong", "sub", "sup", "table", "tbody",
    "td", "tfoot", "th", "thead", "tr", "u", "ul",
});
// clang-format on

// Gemma 4 writes these inside its replies. GGUF has them as added tokens, and tokenizer.json as special ones.
constexpr std::array kReplyTags = {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>",
                                   "<tool_response|>"};

bool IsWrapped(std::string_view text, std::string_view open, std::string_view close) {
  return text.size() > open.size() + close.size() && text.starts_with(open) && text.ends_with(close);
}

bool HasBars(std::string_view text) { return IsWrapped(text, "<|", "|>") || IsWrapped(text, "<｜", "｜>"); }

// A normal token needs the bars too: Qwen learned "</s>" from HTML, and there it ends nothing.
bool IsSpelledAsEnd(const TokenSpec& token) {
  const bool added = token.kind == TokenKind::kControl || token.kind == TokenKind::kAdded;
  return (added || (token.kind == TokenKind::kNormal && HasBars(token.text))) &&
         std::ranges::find(kEndSpellings, token.text) != kEndSpellings.end();
}

// Gemma 3 has added tokens for HTML's tags. They steer nothing, and its "</s>" only ends a struck-out text.
bool HasHtmlTokens(const TokenizerSpec& spec) {
  return std::ranges::any_of(spec.tokens, [](const TokenSpec& token) {
    return token.kind == TokenKind::kAdded && token.text == "</blockquote>";
  });
}

bool IsHtmlTag(std::string_view text) {
  return (absl::ConsumePrefix(&text, "</") || absl::ConsumePrefix(&text, "<")) &&
         absl::ConsumeSuffix(&text, ">") && std::ranges::contains(kHtmlElements, text);
}

TokenKind KindOfToken(const TokenizerSpec& spec, int32_t token, bool has_html) {
  const TokenSpec& declared = spec.tokens[token];
  const std::string_view text = declared.text;
  if (text.empty()) return TokenKind::kUnused;
  // Some files name an ordinary token, such as a comma, as their BOS. That one must stay text.
  const bool tag = IsWrapped(text, "<", ">") || IsWrapped(text, "[", "]") || IsWrapped(text, "｜", "｜");
  if (tag && (token == spec.bos || token == spec.eos)) return TokenKind::kControl;
  if (has_html && declared.kind == TokenKind::kAdded && IsHtmlTag(text)) return TokenKind::kAdded;
  if (IsSpelledAsEnd(declared)) return TokenKind::kControl;
  if (declared.kind == TokenKind::kControl && std::ranges::contains(kReplyTags, text))
    return TokenKind::kMarker;
  if (declared.kind != TokenKind::kAdded) return declared.kind;
  if (HasBars(text)) return TokenKind::kControl;
  return tag ? TokenKind::kMarker : TokenKind::kAdded;
}

}  // namespace

std::vector<TokenKind> KindsOfTokens(const TokenizerSpec& spec) {
  const bool has_html = HasHtmlTokens(spec);
  std::vector<TokenKind> kinds(spec.tokens.size());
  for (int32_t token = 0; token < std::ssize(kinds); ++token)
    kinds[token] = KindOfToken(spec, token, has_html);
  return kinds;
}

std::vector<int32_t> FindEndTokens(const TokenizerSpec& spec) {
  const bool has_html = HasHtmlTokens(spec);
  absl::flat_hash_map<std::string_view, int32_t> spelled;
  for (int32_t token = 0; token < std::ssize(spec.tokens); ++token) {
    if (IsSpelledAsEnd(spec.tokens[token]) && KindOfToken(spec, token, has_html) == TokenKind::kControl)
      spelled.emplace(spec.tokens[token].text, token);
  }
  std::vector<int32_t> ends = spec.end_tokens;
  if (spec.eos) ends.push_back(*spec.eos);
  for (const auto& [text, token] : spelled) ends.push_back(token);

  // Where a reply has several messages (gpt-oss, Solar Open), <|end|> closes one of them and the reply goes
  // on.
  const bool has_messages = (spelled.contains("<|return|>") && spelled.contains("<|call|>")) ||
                            (spelled.contains("<|flush|>") && spelled.contains("<|calls|>"));
  if (has_messages && spelled.contains("<|end|>")) std::erase(ends, spelled["<|end|>"]);

  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
  return ends;
}

}  // namespace iskra
