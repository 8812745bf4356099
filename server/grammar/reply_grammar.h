// Builds the grammar of a whole reply from what a request demands of it.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "nlohmann/json_fwd.hpp"
#include "server/grammar/grammar.h"
#include "server/grammar/work_budget.h"

namespace iskra {

struct Grammar;
struct ParserOptions;

inline constexpr size_t kMaxGrammarBytes = 256 << 10;

// The JSON is borrowed for the call.
struct ReplyDemands {
  const nlohmann::ordered_json* schema = nullptr;  // Of the answer.
  bool strict = false;                             // The schema is enforced in full, or refused.
  std::string_view gbnf;                           // Of the answer.
  const nlohmann::ordered_json* tools = nullptr;   // Holds at least the functions of ParserOptions::tools.
  bool must_call = false;
  std::string cache_scope;  // Only work for the same one is reused, as the time saved tells who asked what.
};

struct ReplyGrammar {
  // Null if the reply is free. Thoughts appear in it as an empty block, because ReplyConstraint skips their
  // text.
  std::shared_ptr<const Grammar> grammar;
  bool is_free_text = false;  // It holds only the arguments of strict functions.
  std::set<std::string, std::less<>> masked_functions;

  // With free text the parser also finds calls that the masks have not seen, such as one with its arguments
  // before its name. This fails if their JSON arguments may break a strict function's schema.
  std::function<absl::Status(std::string_view name, std::string_view arguments)> check_call;
};

// A function that is not strict takes any object if its schema cannot be compiled.
absl::StatusOr<ReplyGrammar> CompileReplyGrammar(const ReplyDemands& demands, const ParserOptions& reply,
                                                 const Tokenizer& tokenizer, GrammarCache& cache,
                                                 const WorkBudget& budget);

// Whether an answer's schema or GBNF can be understood, which needs no model. Returns a keyword that is not
// enforced, or nothing.
absl::StatusOr<std::string> CheckAnswerFormat(const ReplyDemands& demands);

}  // namespace iskra
