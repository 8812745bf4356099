// Reads the typed blocks of the Responses and Messages APIs into the messages and tools of the chat API.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "server/api/completion/completion_request.h"
#include "server/api/json/fields.h"

namespace iskra {

// The model, stream and options of a request that gets one choice and no logprobs.
CompletionRequest ReadBlockRequest(RequestFields& fields);

// Calls `read` for each object in the list `name`, and reports its errors with their whole path.
void ForEachObject(RequestFields& fields, std::string_view name,
                   absl::FunctionRef<void(RequestFields&)> read);

// Likewise, but a string stands for one block of the type "text".
void ForEachBlock(RequestFields& fields, std::string_view name, absl::FunctionRef<void(RequestFields&)> read);

std::string RequiredString(RequestFields& fields, std::string_view name);

// OpenAI's choice of the type "allowed_tools", whose `mode` and `tools` are under `path`.
ToolChoice ReadAllowedTools(RequestFields& fields, std::string_view path,
                            absl::FunctionRef<std::string(RequestFields&)> read_name);

// Joins texts as the parts of a chat message are joined.
void AppendLine(std::string_view line, std::string& text);

Json FunctionTool(const std::string& name, const std::string& description, Json parameters, bool strict);

// The reasoning, text and calls that follow each other become one assistant message, as they were generated.
class MessageList {
 public:
  void AddText(const std::string& role, const std::string& text);
  // A system message that describes tools. It spells no marker, as the list of tools spells none.
  void AddToolNotice(const std::string& text);
  void AddReasoning(const std::string& text);
  void AddCall(const std::string& id, const std::string& name, const std::string& arguments);
  void AddResult(const std::string& call_id, const std::string& text);

  Json Take() { return std::move(messages_); }

 private:
  Json& AssistantMessage();

  Json messages_ = Json::array();
};

}  // namespace iskra
