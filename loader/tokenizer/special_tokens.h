// What a token's spelling says about its role. Model files are too often wrong or silent about it.
#pragma once

#include <cstdint>
#include <vector>

#include "loader/tokenizer/tokenizer_spec.h"

namespace iskra {

// By id. The declared kind, but kControl for BOS, EOS and turn delimiters such as <|user|>, and kMarker for
// tags.
std::vector<TokenKind> KindsOfTokens(const TokenizerSpec& spec);

// The declared end tokens and those that are known by their spelling, sorted.
std::vector<int32_t> FindEndTokens(const TokenizerSpec& spec);

}  // namespace iskra
