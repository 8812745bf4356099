// How each family of models marks thoughts and tool calls. The parsers and the grammars both read this table.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace iskra {

struct ThoughtSyntax {
  std::string_view open;
  std::string_view close;
  std::string_view after_close;  // What must follow before the answer or a call can begin.
};

enum class CallForm : uint8_t {
  kObject,       // {"name": NAME, "arguments": {...}}
  kNameJson,     // The name between markers, and then a JSON object.
  kNameTags,     // The name between markers, and then each parameter between markers.
  kNameLiteral,  // The name, and then an object with bare keys and with a marker around each string.
  kChannels,     // gpt-oss: the reply is a series of messages, and a header says what each is.
};

// What a call is if its opener has been left out.
enum class Unopened : uint8_t {
  kCall,     // Its `start` is marker enough.
  kLeading,  // A call where it begins the answer, or has the last lines of the reply to itself.
  kClosed,   // A call only on those last lines, and if its closer is there.
};

// With kNameTags: KEY_OPEN key KEY_CLOSE VALUE_OPEN value VALUE_CLOSE, any number of times, and then `end`.
// With kNameLiteral: VALUE_OPEN string VALUE_CLOSE.
struct TagSyntax {
  std::string_view key_open;
  std::string_view key_close;
  std::string_view value_open;
  std::string_view value_close;
  std::string_view end;
  bool values_on_own_lines = false;
  bool marks_strings = false;  // The key is followed by string="true" or string="false".
};

// The one spelling that a model is held to when it must call:
// OPEN (BEFORE_NAME name AFTER_NAME arguments AFTER_ARGUMENTS) SEPARATOR (...) CLOSE.
struct CallSpelling {
  std::string_view open;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view after_arguments;
  std::string_view separator;
  std::string_view close;
  bool parallel = true;
};

// Whitespace may stand between any two of the markers.
struct CallSyntax {
  std::vector<std::string_view> signs;  // Only a template that holds all of these can use this syntax.
  CallForm form = CallForm::kObject;
  std::vector<std::string_view> openers;  // Before a call or a list of calls.
  std::string_view list_open;
  std::vector<std::string_view> separators;
  std::vector<std::string_view> closers;  // After a call or a list of calls.
  std::string_view start;                 // The first marker of the call itself, if it has one.
  Unopened unopened = Unopened::kClosed;
  std::string_view name_close;
  TagSyntax tags;
  CallSpelling spelling;
  std::string_view before_answer;  // What the model writes before a reply that is no call.
};

// Each is null if the template shows none that we know.
struct ReplySyntax {
  const ThoughtSyntax* thoughts = nullptr;
  const CallSyntax* calls = nullptr;

  bool has_channels() const { return calls != nullptr && calls->form == CallForm::kChannels; }
};

// The syntaxes whose signs a template holds, the likeliest first. Only what it renders can tell for certain.
std::vector<const CallSyntax*> CallSyntaxesIn(std::string_view template_source);

// With the likeliest of those.
ReplySyntax RecogniseSyntax(std::string_view template_source);

// The syntax that we teach a model whose template knows nothing of tools.
const CallSyntax& HermesCalls();

// Whether a control token with this spelling is part of some syntax, so that the parsers must see it.
bool IsSyntaxToken(std::string_view spelling);

// Where in a reply the prompt leaves the model.
enum class ReplyStart : uint8_t { kBeforeThoughts, kInThoughts, kInAnswer };

}  // namespace iskra
