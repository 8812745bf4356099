// The known ways to cut text into the words that merging works on.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "loader/tokenizer/tokenizer_spec.h"

namespace iskra {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view kDigitPattern = R"(\p{N})";

struct PreTokenizer {
  std::string_view names;                    // Values of tokenizer.ggml.pre, separated by spaces.
  std::array<std::string_view, 3> patterns;  // In the order of use; the spare ones are empty.
  bool nfc = false;
  bool whole_words = false;
  bool adds_bos = false;  // Unless the file says otherwise.
};

std::span<const PreTokenizer> PreTokenizers();

// Null for an unknown name.
const PreTokenizer* FindPreTokenizer(std::string_view name);

// Replaces all that `spec` says about the text before it is merged.
void UsePreTokenizer(const PreTokenizer& row, TokenizerSpec& spec);

// The table's copy of a pattern from tokenizer.json. No other pattern is run: only these are known to take
// linear time, and to mean in PCRE2 what they mean in Oniguruma, which their authors used.
std::optional<std::string_view> FindPattern(std::string_view pattern);

// Whether every character of any text is part of some match.
bool MatchesEverything(std::string_view known_pattern);

}  // namespace iskra
