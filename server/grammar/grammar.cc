#include "server/grammar/grammar.h"

#include "server/grammar/grammar_cache.h"
#include "server/parsers/syntax.h"

namespace iskra {

std::string_view ParsedBytes(const Tokenizer& tokenizer, int32_t token) {
  const std::string_view bytes = tokenizer.TokenBytes(token);
  return !tokenizer.IsControl(token) || (IsSyntaxToken(bytes) && !tokenizer.IsEnd(token)) ? bytes : "";
}

std::shared_ptr<GrammarCache> NewGrammarCache() { return std::make_shared<GrammarCache>(); }

}  // namespace iskra
