// A request's messages and tools, checked and brought to one form.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/chat/chat_template.h"
#include "server/jinja/values/value.h"

namespace iskra {

struct ChatMessage {
  std::string role;      // "developer" has become "system", and "function" has become "tool".
  jinja::Value content;  // A string.
  jinja::List calls;     // Dicts whose `function` is a dict with a `name`.
  jinja::Dict fields;    // The message as it came, less its null fields.
};

struct Conversation {
  std::vector<ChatMessage> messages;
  jinja::List tools;  // Dicts.
};

// Only these names count as the template's own text, so that '<|' + message.role + '|>' can be a control
// token.
bool IsKnownRole(std::string_view role);

// The string at `key`, if there is one.
std::string_view StringOrEmpty(const jinja::Dict& object, std::string_view key);

void AppendParagraph(jinja::Value& content, const jinja::Text& paragraph);

std::vector<ChatMessage>::iterator EndOfLeadingSystem(std::vector<ChatMessage>& messages);

void AddInstructions(const PromptText& instructions, const TemplateCaps& caps, Conversation& conversation);

// Errors name the field, as in "messages[2].content".
absl::StatusOr<Conversation> ReadConversation(const TemplateInput& input);
// None if `json` is absent.
absl::StatusOr<jinja::Value> ReadJsonField(const nlohmann::ordered_json* json, std::string_view field);

}  // namespace iskra
