#include "server/chat/conversation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/jinja/values/from_json.h"

namespace iskra {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Text;
using jinja::Value;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Undefined unless `object` is a dict with this key.
Value Field(const Value& object, std::string_view key) {
  return object.is(Kind::kDict) ? object.dict().Get(key) : Value();
}

// Errors below start inside the message: ".content must be ...".
absl::StatusOr<Value> ReadContent(const Value& content) {
  if (content.is_string()) return content;
  if (content.is_absent()) return Value(Text());
  if (!content.is(Kind::kList)) return Invalid(".content must be a string, null or a list of parts");
  Text joined;
  for (size_t i = 0; i < content.list().size(); ++i) {
    const Value& part = content.list()[i];
    if (const Value type = Field(part, "type"); type.is_string() && type.view() != "text") {
      return Invalid(".content[", i, "].type must be \"text\": this model takes only text");
    }
    const Value text = part.is_string() ? part : Field(part, "text");
    if (!text.is_string()) return Invalid(".content[", i, "].text must be a string");
    if (i > 0) joined.Append("\n", jinja::Origin::kUser);
    joined.Append(text.text());
  }
  return Value(std::move(joined));
}

absl::StatusOr<List> ReadCalls(const Value& calls) {
  if (calls.is_absent()) return List();
  if (!calls.is(Kind::kList)) return Invalid(".tool_calls must be a list");
  for (size_t i = 0; i < calls.list().size(); ++i) {
    const Value& call = calls.list()[i];
    if (!Field(Field(call, "function"), "name").is_string()) {
      return Invalid(".tool_calls[", i, "].function.name must be a string");
    }
    if (const Value id = Field(call, "id"); !id.is_string() && !id.is_absent()) {
      return Invalid(".tool_calls[", i, "].id must be a string");
    }
    if (Field(call, "type").is_absent()) call.dict().Set("type", Value::String("function"));
  }
  return calls.list();
}

absl::StatusOr<std::string> ReadRole(const Value& role) {
  if (!role.is_string()) return Invalid(".role must be a string");
  if (role.view() == "developer") return "system";
  return std::string(role.view() == "function" ? "tool" : role.view());
}

Value WithTrustedMarkers(const Value& text, const ChatMessage& message, const TemplateInput& input) {
  if (!input.trust_markers || (message.role != "assistant" && message.role != "system")) return text;
  if (message.fields.Get(kPlainTextField).truthy()) return text;
  return Value(Text(input.trust_markers(std::string(text.view()))));
}

// Clients and templates use three names for reasoning. Templates that read `thinking` keep it in the same
// place as the content of a message with calls, and refuse to have both.
void AliasReasoning(ChatMessage& message, const TemplateInput& input) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value given = message.fields.Get(name);
    if (!given.is_string()) continue;
    const Value reasoning = WithTrustedMarkers(given, message, input);
    message.fields.Set("reasoning_content", reasoning);
    if (message.calls.empty() || !message.content.truthy()) message.fields.Set("thinking", reasoning);
    return;
  }
}

absl::StatusOr<ChatMessage> ReadMessage(const Value& object, const TemplateInput& input) {
  if (!object.is(Kind::kDict)) return Invalid(" must be an object");
  ChatMessage message;
  for (const auto& [key, value] : object.dict()) {
    const bool no_calls = key.view() == "tool_calls" && !value.truthy();
    if (!value.is_absent() && !no_calls) message.fields.Set(key, value);
  }
  for (const std::string_view name : {"name", "reasoning_content", "tool_call_id"}) {
    const Value value = message.fields.Get(name);
    if (!value.is_string() && !value.is_absent()) return Invalid(".", name, " must be a string");
  }
  ASSIGN_OR_RETURN(message.role, ReadRole(message.fields.Get("role")));
  ASSIGN_OR_RETURN(const Value content, ReadContent(message.fields.Get("content")));
  message.content = WithTrustedMarkers(content, message, input);
  ASSIGN_OR_RETURN(message.calls, ReadCalls(message.fields.Get("tool_calls")));
  if (!message.calls.empty() && message.role != "assistant")
    return Invalid(".tool_calls needs the role \"assistant\"");
  AliasReasoning(message, input);
  return message;
}

absl::StatusOr<List> ReadTools(const nlohmann::ordered_json* json) {
  ASSIGN_OR_RETURN(const Value tools, ReadJsonField(json, "tools"));
  if (tools.is_absent()) return List();
  if (!tools.is(Kind::kList)) return Invalid("tools must be a list");
  for (size_t i = 0; i < tools.list().size(); ++i) {
    if (!Field(Field(tools.list()[i], "function"), "name").is_string()) {
      return Invalid("tools[", i, "].function.name must be a string");
    }
  }
  return tools.list();
}

}  // namespace

bool IsKnownRole(std::string_view role) {
  return role == "system" || role == "user" || role == "assistant" || role == "tool";
}

absl::StatusOr<Conversation> ReadConversation(const TemplateInput& input) {
  ASSIGN_OR_RETURN(const Value messages, ReadJsonField(input.messages, "messages"));
  if (!messages.is(Kind::kList) || !messages.truthy())
    return Invalid("messages must be a list of at least one message");
  Conversation conversation;
  conversation.messages.reserve(messages.list().size());
  for (const Value& object : messages.list()) {
    absl::StatusOr<ChatMessage> message = ReadMessage(object, input);
    if (!message.ok())
      return Invalid("messages[", conversation.messages.size(), "]", message.status().message());
    conversation.messages.push_back(*std::move(message));
  }
  ASSIGN_OR_RETURN(conversation.tools, ReadTools(input.tools));
  return conversation;
}

std::string_view StringOrEmpty(const Dict& object, std::string_view key) {
  const Value* value = object.Find(key);
  return value != nullptr && value->is_string() ? value->view() : "";
}

void AppendParagraph(Value& content, const Text& paragraph) {
  if (content.truthy() && !paragraph.empty()) content.AppendText(Text("\n\n", jinja::Origin::kUser));
  content.AppendText(paragraph);
}

std::vector<ChatMessage>::iterator EndOfLeadingSystem(std::vector<ChatMessage>& messages) {
  return std::ranges::find_if(messages, [](const ChatMessage& message) { return message.role != "system"; });
}

void AddInstructions(const PromptText& instructions, const TemplateCaps& caps, Conversation& conversation) {
  if (instructions.text.empty()) return;
  const bool as_user = caps.reads_switch_in_system &&
                       (instructions.text.contains("/think") || instructions.text.contains("/no_think"));
  std::vector<ChatMessage>& messages = conversation.messages;
  messages.insert(EndOfLeadingSystem(messages),
                  {.role = as_user ? "user" : "system", .content = Value(Text(instructions))});
}

absl::StatusOr<Value> ReadJsonField(const nlohmann::ordered_json* json, std::string_view field) {
  if (json == nullptr) return Value::None();
  absl::StatusOr<Value> value = jinja::FromJson(*json);
  if (!value.ok()) return Invalid(field, ": ", value.status().message());
  return value;
}

}  // namespace iskra
