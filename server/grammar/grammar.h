// What a model keeps in order to hold its replies to schemas and grammars.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "loader/tokenizer/tokenizer.h"

namespace iskra {

// What a token adds to the text that parsers and grammars read. Most control tokens add nothing.
std::string_view ParsedBytes(const Tokenizer& tokenizer, int32_t token);

class GrammarCache;
std::shared_ptr<GrammarCache> NewGrammarCache();

}  // namespace iskra
