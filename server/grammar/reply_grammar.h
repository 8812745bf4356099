// Builds the grammar of a whole reply from what a request demands of it.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "server/grammar/grammar.h"
#include "server/parsers/reply_parser.h"

namespace iskra {

inline constexpr size_t kMaxGrammarBytes = 256 << 10;

// The JSON is borrowed for the call.
struct ReplyDemands {
  const nlohmann::ordered_json* schema = nullptr;  // Of the answer.
  std::string_view gbnf;                           // Likewise.
  const nlohmann::ordered_json* tools = nullptr;   // Holds at least the functions of ParserOptions::tools.
  bool must_call = false;
  std::string cache_scope;  // For GrammarCompiler::Compile.
};

// Null if the reply is free. Thoughts appear in it as an empty block, because ReplyConstraint skips their
// text. A function whose schema cannot be compiled takes any object, so only the answer's format can fail.
absl::StatusOr<Grammar> CompileReplyGrammar(const ReplyDemands& demands, const ParserOptions& reply,
                                            const Tokenizer& tokenizer, GrammarCompiler& compiler,
                                            const WorkBudget& budget);

// Whether an answer's schema or GBNF can be understood, which needs no model.
absl::Status CheckAnswerFormat(const ReplyDemands& demands);

// The first keyword in `schema` that the masks do not enforce, or nothing.
std::string UnenforcedKeyword(const nlohmann::ordered_json& schema);

}  // namespace iskra
