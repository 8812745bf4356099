#include "server/api/anthropic/messages_request.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/api/blocks/block_request.h"
#include "server/api/blocks/content_reader.h"
#include "server/api/blocks/tool_list.h"
#include "server/api/completion/format_fields.h"
#include "server/api/completion/option_fields.h"

namespace iskra {
namespace {

// Nothing for a hosted tool, which has a type of its own. Its fields are under `path`.
std::optional<Json> ReadFunction(RequestFields& tool, const std::string& path = "") {
  if (tool.String(path + "type").value_or("custom") != "custom") return std::nullopt;
  return FunctionTool(RequiredString(tool, path + "name"), tool.String(path + "description").value_or(""),
                      tool.TakeObject(path + "input_schema"), tool.Bool(path + "strict").value_or(false));
}

ToolList ReadFunctions(RequestFields& fields) {
  ToolList tools;
  bool hosted_search = false;
  ForEachObject(fields, "tools", [&](RequestFields& tool) {
    hosted_search |= tool.String("type").value_or("").starts_with("tool_search");
    std::optional<Json> function = ReadFunction(tool);
    if (!function) return;
    if (tool.Bool("defer_loading").value_or(false)) {
      tools.Defer(*std::move(function));
    } else {
      tools.List(*std::move(function));
    }
  });
  // Otherwise nothing could ever bring the deferred tools to the model.
  if (hosted_search || !tools.lists_any()) tools.ListDeferred();
  return tools;
}

ToolChoice ReadChoice(RequestFields& fields) {
  using enum ToolChoice::Mode;
  const std::string type = fields.String("tool_choice.type").value_or("auto");
  if (type == "none") return {kNone};
  if (type == "any") return {kRequired};
  if (type == "tool") return {kRequired, RequiredString(fields, "tool_choice.name")};
  if (type != "auto") fields.Fail("tool_choice.type", "must be auto, any, tool or none");
  return {kAuto};
}

// "adaptive" leaves it to the model's settings.
std::optional<bool> ReadThinking(RequestFields& fields) {
  const std::string type = fields.String("thinking.type").value_or("adaptive");
  if (type == "enabled" || type == "disabled") return type == "enabled";
  if (type != "adaptive") fields.Fail("thinking.type", "must be enabled, disabled or adaptive");
  return std::nullopt;
}

// Claude Code's billing line may differ in each request, which would leave no prefix to cache.
std::string ReadSystem(RequestFields& fields) {
  std::string system;
  ForEachBlock(fields, "system", [&](RequestFields& block) {
    if (block.String("type") != "text") block.Fail("type", "must be text");
    std::string text = RequiredString(block, "text");
    if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, (text + '\n').find('\n') + 1);
    AppendLine(text, system);
  });
  return system;
}

std::string ResultText(RequestFields& result, ContentReader& reader, ToolList& tools) {
  std::string text = result.Bool("is_error").value_or(false) ? "The call failed." : "";
  ForEachBlock(result, "content", [&](RequestFields& block) {
    const bool refers = block.String("type") == "tool_reference";
    AppendLine(refers ? tools.Show(RequiredString(block, "tool_name")) : reader.PartText(block), text);
  });
  return text;
}

// Of a tool_addition or tool_removal block. The tools of MCP servers are hosted.
std::string ToolChangeText(RequestFields& block, bool adds, ToolList& tools) {
  const std::string type = RequiredString(block, "tool.type");
  if (type.starts_with("mcp_")) return "";
  if (adds && type == "tool_definition") {
    std::optional<Json> function = ReadFunction(block, "tool.definition.");
    return function ? tools.Add(std::vector<Json>(1, *function)) : "";
  }
  const std::string name = RequiredString(block, "tool.name");
  return adds ? tools.Show(name) : tools.Remove(name);
}

// Such as a hosted tool's call or result, from the earlier turns of another server.
bool IsSkippedBlock(const std::string& type) {
  return type == "redacted_thinking" || type.ends_with("_tool_use") || type.ends_with("_tool_result");
}

// A message's results come before its text, because templates want them right after their calls.
void AddMessage(RequestFields& message, ContentReader& reader, ToolList& tools, MessageList& messages) {
  const std::string role = RequiredString(message, "role");
  if (role != "user" && role != "assistant" && role != "system") {
    message.Fail("role", "must be user, assistant or system");
  }
  if (message.Find("content") == nullptr) message.Fail("content", "is required");
  std::string text;
  std::string tool_changes;
  bool needs_turn = true;  // Even if it has no text.
  ForEachBlock(message, "content", [&](RequestFields& block) {
    const std::string type = RequiredString(block, "type");
    if (type == "thinking") {
      messages.AddReasoning(RequiredString(block, "thinking"));
    } else if (type == "tool_use") {
      const Json* input = block.Find("input");
      messages.AddCall(RequiredString(block, "id"), RequiredString(block, "name"),
                       input == nullptr ? "{}" : Serialize(*input));
    } else if (type == "tool_result") {
      messages.AddResult(RequiredString(block, "tool_use_id"), ResultText(block, reader, tools));
      needs_turn = false;
    } else if (type == "tool_addition" || type == "tool_removal") {
      AppendLine(ToolChangeText(block, type == "tool_addition", tools), tool_changes);
      needs_turn = false;
    } else if (!IsSkippedBlock(type)) {
      AppendLine(reader.PartText(block), text);
    }
  });
  if (!text.empty() || needs_turn) messages.AddText(role, text);
  messages.AddToolNotice(tool_changes);
}

void ReadHistory(RequestFields& fields, ChatInput& input) {
  ToolList tools = ReadFunctions(fields);
  MessageList messages;
  if (const std::string system = ReadSystem(fields); !system.empty()) messages.AddText("system", system);
  ContentReader::ForEachMessage(fields, "messages", [&](RequestFields& message, ContentReader& reader) {
    AddMessage(message, reader, tools, messages);
  });
  input.messages = messages.Take();
  tools.MoveTo(input);
}

}  // namespace

CompletionRequest ReadMessagesRequest(RequestFields& fields) {
  CompletionRequest request = ReadBlockRequest(fields);
  request.options.stop_strings = ReadStopStrings(fields, "stop_sequences");
  if (fields.Find("output_config.format") != nullptr) {
    request.options.format = {.schema = ReadSchema(fields, "output_config.format.schema"), .strict = true};
    if (request.options.format.schema.is_null()) fields.Fail("output_config.format.schema", "is required");
  }
  ChatInput input{
      .template_kwargs = fields.TakeObject("chat_template_kwargs"),
      .reasoning_effort = fields.String("output_config.effort").value_or(""),
      .tool_choice = ReadChoice(fields),
      .parallel_tool_calls = !fields.Bool("tool_choice.disable_parallel_tool_use").value_or(false),
      .thinking = ReadThinking(fields),
      .reasoning_budget = fields.Integer("thinking.budget_tokens", 0),
      .reasoning_format = "auto"};
  ReadHistory(fields, input);
  request.input = std::move(input);
  return request;
}

}  // namespace iskra
