#include "server/chat/fit_conversation.h"

#include <algorithm>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/chat/fit_turns.h"
#include "server/jinja/values/from_json.h"
#include "server/jinja/values/print.h"

namespace iskra {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Origin;
using jinja::Text;
using jinja::Value;

Dict& FunctionOf(const Value& call_or_tool) { return call_or_tool.dict().Get("function").dict(); }

Value ObjectOf(std::string_view key, Value value) {
  Dict object;
  object.Set(key, std::move(value));
  return Value(std::move(object));
}

// Arguments that are not a JSON object are still part of the history: the model wrote them.
Value FitArguments(Value arguments, const TemplateCaps& caps) {
  if (arguments.is_absent() ||
      (arguments.is_string() && absl::StripAsciiWhitespace(arguments.view()).empty())) {
    arguments = Value(Dict());
  }
  if (arguments.is(Kind::kDict) && caps.supports_object_arguments) return arguments;
  if (!arguments.is_string()) arguments = Value(jinja::ToJson(arguments));
  if (!caps.supports_object_arguments) return arguments;
  const absl::StatusOr<Value> parsed = jinja::ParseJson(arguments.view());
  if (parsed.ok() && parsed->is(Kind::kDict)) return *parsed;
  return caps.supports_string_arguments ? arguments : ObjectOf("arguments", arguments);
}

// A checksum, so that a call and its result agree, and so do the prompts of successive requests.
void ShortenId(Dict& object, std::string_view key) {
  const std::string_view id = StringOrEmpty(object, key);
  if (id.size() == 9 && std::ranges::all_of(id, absl::ascii_isalnum)) return;
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(id));
  object.Set(key, Value::String(absl::StrCat("c", absl::Hex(checksum, absl::kZeroPad8)), Origin::kUser));
}

// In the syntax that such a model is asked to use.
void WriteCallsAsText(ChatMessage& message) {
  for (const Value& call : std::exchange(message.calls, {})) {
    Text line("<tool_call>\n", Origin::kUser);
    line.Append(jinja::ToJson(call.dict().Get("function")));
    line.Append("\n</tool_call>", Origin::kUser);
    AppendParagraph(message.content, line);
  }
  message.fields.Erase(Value::String("tool_calls"));
}

void FitCalls(ChatMessage& message, const TemplateCaps& caps) {
  for (const Value& call : message.calls) {
    Dict& function = FunctionOf(call);
    function.Set("arguments", FitArguments(function.Get("arguments"), caps));
    if (caps.needs_short_call_ids) ShortenId(call.dict(), "id");
  }
  if (message.role == "tool" && caps.needs_short_call_ids) ShortenId(message.fields, "tool_call_id");
  if (!message.calls.empty() && !caps.supports_tool_calls) WriteCallsAsText(message);
}

Value ContentValue(const ChatMessage& message, const TemplateCaps& caps) {
  if (caps.needs_null_content && !message.calls.empty() && !message.content.truthy()) return Value::None();
  if (caps.supports_string_content) return message.content;
  const Value part = ObjectOf("type", Value::String("text"));
  part.dict().Set("text", message.content);
  return Value(List{part});
}

Value MessageValue(ChatMessage message, const TemplateCaps& caps) {
  Dict& fields = message.fields;
  fields.Set("role",
             Value::String(message.role, IsKnownRole(message.role) ? Origin::kTemplate : Origin::kUser));
  fields.Set("content", ContentValue(message, caps));
  if (!message.calls.empty()) fields.Set("tool_calls", Value(std::move(message.calls)));
  return Value(std::move(fields));
}

void CompleteTool(Dict& function) {
  if (function.Get("description").is_absent()) function.Set("description", Value(Text()));
  if (!function.Get("parameters").is_absent()) return;
  const Value parameters = ObjectOf("type", Value::String("object"));
  parameters.dict().Set("properties", Value(Dict()));
  function.Set("parameters", parameters);
}

Value ToolsValue(List tools, const TemplateCaps& caps) {
  if (tools.empty() && !caps.needs_tool_list) return Value::None();
  if (caps.needs_complete_tools) {
    for (const Value& tool : tools) CompleteTool(FunctionOf(tool));
  }
  return Value(std::move(tools));
}

}  // namespace

Dict FitConversation(Conversation conversation, const TemplateCaps& caps) {
  std::vector<ChatMessage>& messages = conversation.messages;
  SortResults(messages);
  for (ChatMessage& message : messages) FitCalls(message, caps);
  FitTurns(conversation, caps);

  List values;
  for (ChatMessage& message : messages) values.push_back(MessageValue(std::move(message), caps));
  Dict variables;
  variables.Set("messages", Value(std::move(values)));
  variables.Set("tools", ToolsValue(std::move(conversation.tools), caps));
  return variables;
}

}  // namespace iskra
