// Holds one choice to a grammar and to a budget for its thoughts.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/api/request.h"
#include "server/grammar/reply_grammar.h"
#include "server/parsers/syntax.h"

namespace iskra {

struct ConstraintOptions {
  Tokenizer tokenizer;
  std::shared_ptr<const Grammar> grammar;  // From CompileReplyGrammar, or null.
  bool is_free_text = false;               // Likewise.
  std::weak_ptr<const void> reader;        // Work on a mask stops when this is gone.
  const ThoughtSyntax* thoughts = nullptr;
  ReplyStart start = ReplyStart::kBeforeThoughts;
  int budget = -1;                     // Tokens of thought; -1 is no limit.
  std::vector<int32_t> budget_tokens;  // Forced when the budget is spent. They must close the thoughts.
};

// Thoughts are free text, but a reply that owes an answer or a call cannot end inside them.
std::unique_ptr<TokenConstraint> NewReplyConstraint(std::shared_ptr<const ConstraintOptions> options);

}  // namespace iskra
