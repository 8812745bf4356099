// The rules of tool calls, in a model's own syntax.
#pragma once

#include <string>
#include <vector>

#include "server/parsers/syntax.h"
#include "server/parsers/tool_types.h"
#include "server/schema/schema_compiler.h"

namespace iskra {

// How the syntax writes a function's arguments. `types` are what the parser knows of them, and must outlive
// the result.
schema::Notation ArgumentNotation(const CallSyntax& syntax, const ParameterTypes& types);

struct FunctionRules {
  std::string name;
  const schema::Rule* arguments = nullptr;
};

// One call, or with `parallel` several, in the syntax's one spelling.
const schema::Rule* CallsRule(const CallSyntax& syntax, const std::vector<FunctionRules>& functions,
                              bool parallel, schema::Rules& rules);

// Any text. Where it has the header of a call of one of these functions, and the arguments begin, they follow
// their rules. Throws Inexpressible for too many functions.
const schema::Rule* WatchedTextRule(const CallSyntax& syntax, const std::vector<FunctionRules>& functions,
                                    schema::Rules& rules);

}  // namespace iskra
