// What a request tells the parser of its replies.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "server/parsers/syntax.h"
#include "server/parsers/tool_types.h"

namespace iskra {

struct ParserOptions {
  ReplySyntax syntax;
  ReplyStart start = ReplyStart::kBeforeThoughts;
  ToolTypes tools;  // Without any, calls are content.
  // Token masks keep a value's closing marker out of these functions' values, so the first one ends it.
  std::set<std::string, std::less<>> masked;
  bool other_functions = true;   // If not, a call of a function that is not in `tools` is content.
  bool calls_after_text = true;  // If not, an answer that has begun as text is all text.
  bool parallel_calls = true;
  bool thoughts_as_reasoning = true;
  bool thoughts_in_content = false;  // With their markers.
};

}  // namespace iskra
