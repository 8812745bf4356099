#include "server/api/responses/responses_request.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/api/blocks/block_request.h"
#include "server/api/blocks/content_reader.h"
#include "server/api/blocks/tool_list.h"
#include "server/api/completion/format_fields.h"

namespace iskra {
namespace {

// A namespace is repeated in the name of each of its tools.
constexpr size_t kMaxNamespaceBytes = 256;

constexpr const char* kToolSearch = "tool_search";

// From the earlier turns of a server that has these tools.
constexpr std::string_view kHostedItems[] = {
    "web_search_call",       "file_search_call", "code_interpreter_call",
    "image_generation_call", "mcp_call",         "mcp_list_tools"};

std::string FlatName(const std::string& group, const std::string& name) {
  return absl::StrCat(group, group.empty() || group.ends_with("__") ? "" : "__", name);
}

// Of a call or a tool choice.
std::string ReadFlatName(RequestFields& fields, std::string_view path = "") {
  return FlatName(fields.String(absl::StrCat(path, "namespace")).value_or(""),
                  RequiredString(fields, absl::StrCat(path, "name")));
}

Json CustomParameters(RequestFields& tool) {
  std::string description = "The tool's whole input, as plain text.";
  if (const std::optional<std::string> grammar = tool.String("format.definition")) {
    AppendLine("It follows this grammar:", description);
    AppendLine(*grammar, description);
  }
  return {{"type", "object"},
          {"properties", {{kCustomToolInput, {{"type", "string"}, {"description", description}}}}},
          {"required", Json::array({kCustomToolInput})}};
}

// Nothing for a hosted tool, such as web_search.
std::optional<ResponsesTool> ReadTool(RequestFields& tool, const std::string& group) {
  using enum ResponsesTool::Kind;
  const std::string type = RequiredString(tool, "type");
  if (type == kToolSearch && tool.String("execution") == "client")
    return ResponsesTool{kToolSearch, "", kSearch};
  if (type != "function" && type != "custom") return std::nullopt;
  return ResponsesTool{RequiredString(tool, "name"), group, type == "custom" ? kCustom : kFunction};
}

// Calls `take` with each function in the field "tools", and whether it is deferred. The first tool of a
// namespace takes the namespace's description.
void ForEachFunction(RequestFields& fields, ResponsesTools& tools, absl::FunctionRef<void(Json, bool)> take) {
  std::string description;
  const auto read = [&](RequestFields& tool, const std::string& group) {
    const std::optional<ResponsesTool> known = ReadTool(tool, group);
    if (!known) return;
    const auto& [name, first] = *tools.emplace(FlatName(known->group, known->name), *known).first;
    if (first != known) tool.Fail("name", "is also that of another tool, once namespaces are joined");
    AppendLine(tool.String("description").value_or(""), description);
    const bool custom = known->kind == ResponsesTool::Kind::kCustom;
    take(FunctionTool(name, std::exchange(description, ""),
                      custom ? CustomParameters(tool) : tool.TakeObject("parameters"),
                      tool.Bool("strict").value_or(false)),
         tool.Bool("defer_loading").value_or(false));
  };
  ForEachObject(fields, "tools", [&](RequestFields& tool) {
    description.clear();
    if (tool.String("type") != "namespace") return read(tool, "");
    const std::string group = RequiredString(tool, "name");
    if (group.size() > kMaxNamespaceBytes) {
      tool.Fail("name", absl::StrCat("is longer than ", kMaxNamespaceBytes, " bytes"));
    }
    description = tool.String("description").value_or("");
    ForEachObject(tool, "tools", [&](RequestFields& member) { read(member, group); });
  });
}

ToolChoice ReadChoice(RequestFields& fields) {
  using enum ToolChoice::Mode;
  const Json* choice = fields.Find("tool_choice");
  if (choice == nullptr || *choice == "auto") return {kAuto};
  if (*choice == "none") return {kNone};
  if (*choice == "required") return {kRequired};
  const Json type = choice->is_object() ? choice->value("type", Json()) : Json();
  if (type == "allowed_tools") {  // A hosted tool has no name.
    return ReadAllowedTools(fields, "tool_choice", [](RequestFields& tool) {
      return tool.Find("name") == nullptr ? "" : ReadFlatName(tool);
    });
  }
  if (type != "function" && type != "custom") {
    fields.Fail("tool_choice", R"(must be auto, none, required or {"type": "function", "name": NAME})");
  }
  return {kRequired, ReadFlatName(fields, "tool_choice.")};
}

// The messages and tools that a request's fields and items add up to.
class History {
 public:
  explicit History(ResponsesTools& tools) : tools_(tools) {}

  void Read(RequestFields& fields, ChatInput& input) && {
    ListTools(fields);
    const std::string instructions = fields.String("instructions").value_or("");
    if (!instructions.empty()) messages_.AddText("system", instructions);
    if (const Json* text = fields.Find("input"); text != nullptr && text->is_string()) {
      messages_.AddText("user", text->get_ref<const std::string&>());
    } else {
      ContentReader::ForEachMessage(fields, "input", std::bind_front(&History::AddItem, this));
    }
    input.messages = messages_.Take();
    functions_.MoveTo(input);
  }

 private:
  void ListTools(RequestFields& fields) {
    ForEachFunction(fields, tools_, [&](Json function, bool deferred) {
      if (deferred) return functions_.Defer(std::move(function));
      functions_.List(std::move(function));
    });
    // Only the client's search could bring the deferred tools to the model.
    if (!tools_.contains(kToolSearch)) functions_.ListDeferred();
  }

  std::string AddTools(RequestFields& item) {
    std::vector<Json> added;
    ForEachFunction(item, tools_, [&](Json function, bool) { added.push_back(std::move(function)); });
    return functions_.Add(std::move(added));
  }

  void AddMessage(RequestFields& item, ContentReader& reader) {
    const std::string role = RequiredString(item, "role");
    if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
      item.Fail("role", "must be user, assistant, system or developer");
    }
    if (item.Find("content") == nullptr) item.Fail("content", "is required");
    messages_.AddText(role, reader.JoinedText(item, "content"));
    begun_ |= role == "user" || role == "assistant";
  }

  // A search that another server ran has no id, and only the tools that it found matter.
  void AddSearch(RequestFields& item, bool is_call) {
    const std::optional<std::string> id = item.String("call_id");
    if (is_call) {
      const Json* arguments = item.Find("arguments");
      if (id)
        messages_.AddCall(*id, kToolSearch,
                          arguments == nullptr     ? "{}"
                          : arguments->is_string() ? arguments->get<std::string>()
                                                   : Serialize(*arguments));
      return;
    }
    const std::string found = AddTools(item);
    if (!id) return messages_.AddToolNotice(found);
    messages_.AddResult(*id, found.empty() ? "No function was found." : found);
  }

  void AddItem(RequestFields& item, ContentReader& reader) {
    const std::string type = item.String("type").value_or("message");
    if (type == "message") {
      AddMessage(item, reader);
    } else if (type == "reasoning") {
      const std::string text = reader.JoinedText(item, "content");
      messages_.AddReasoning(text.empty() ? reader.JoinedText(item, "summary") : text);
    } else if (type == "function_call") {
      messages_.AddCall(RequiredString(item, "call_id"), ReadFlatName(item),
                        RequiredString(item, "arguments"));
    } else if (type == "custom_tool_call") {
      messages_.AddCall(RequiredString(item, "call_id"), ReadFlatName(item),
                        Serialize({{kCustomToolInput, RequiredString(item, "input")}}));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      messages_.AddResult(item.String("call_id").value_or(""), reader.JoinedText(item, "output"));
    } else if (type == "tool_search_call" || type == "tool_search_output") {
      AddSearch(item, type == "tool_search_call");
    } else if (type == "additional_tools") {
      if (!begun_) return ListTools(item);
      messages_.AddToolNotice(AddTools(item));
    } else if (!std::ranges::contains(kHostedItems, type)) {
      item.Fail("type", "must be message, reasoning, additional_tools, a call of a tool or its output");
    }
  }

  ResponsesTools& tools_;
  ToolList functions_;
  MessageList messages_;
  bool begun_ = false;  // The user or the model has spoken.
};

void ReadTextFormat(RequestFields& fields, OutputFormat& format) {
  const std::string type = fields.String("text.format.type").value_or("text");
  if (type == "json_object") {
    format = {.schema = AnyObjectSchema()};
  } else if (type == "json_schema") {
    const bool strict = fields.Bool("text.format.strict").value_or(false);
    format = {.schema = ReadSchema(fields, "text.format.schema"), .strict = strict};
    if (format.schema.is_null()) fields.Fail("text.format.schema", "is required");
  } else if (type != "text") {
    fields.Fail("text.format.type", "must be text, json_object or json_schema");
  }
}

void RefuseState(RequestFields& fields) {
  for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
    if (fields.Find(name) == nullptr) continue;
    fields.Fail(name, "is not supported: this server stores nothing, so send the whole history in input");
  }
  if (fields.Bool("background").value_or(false)) fields.Fail("background", "is not supported");
}

}  // namespace

CompletionRequest ReadResponsesRequest(RequestFields& fields, ResponsesTools& tools) {
  RefuseState(fields);
  CompletionRequest request = ReadBlockRequest(fields);
  if (const auto limit = fields.Integer("max_output_tokens", 0)) request.options.max_tokens = limit;
  ReadTextFormat(fields, request.options.format);
  ChatInput input{.template_kwargs = fields.TakeObject("chat_template_kwargs"),
                  .reasoning_effort = fields.String("reasoning.effort").value_or(""),
                  .continue_final_message = false,
                  .tool_choice = ReadChoice(fields),
                  .parallel_tool_calls = fields.Bool("parallel_tool_calls").value_or(true),
                  .reasoning_format = "auto"};
  History(tools).Read(fields, input);
  request.input = std::move(input);
  return request;
}

}  // namespace iskra
