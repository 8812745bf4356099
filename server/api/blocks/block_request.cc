#include "server/api/blocks/block_request.h"

#include "absl/strings/str_cat.h"
#include "server/api/completion/option_fields.h"
#include "server/chat/chat_template.h"

namespace iskra {

CompletionRequest ReadBlockRequest(RequestFields& fields) {
  CompletionRequest request{.model = fields.String("model").value_or(""),
                            .stream = fields.Bool("stream").value_or(false),
                            .options = ReadGenerationOptions(fields)};
  if (request.options.choices != 1) fields.Fail("n", "must be 1 here; /v1/chat/completions takes more");
  if (request.options.top_logprobs || fields.Integer("top_logprobs", 0).value_or(0) > 0) {
    fields.Fail("top_logprobs", "is not supported here; use /v1/chat/completions");
  }
  return request;
}

void ForEachObject(RequestFields& fields, std::string_view name,
                   absl::FunctionRef<void(RequestFields&)> read) {
  Json list = fields.TakeArray(name);
  for (size_t i = 0; i < list.size() && fields.status().ok(); ++i) {
    if (!list[i].is_object()) {
      fields.Fail(absl::StrCat(name, "[", i, "]"), "must be an object");
      return;
    }
    RequestFields entry(std::move(list[i]));
    read(entry);
    if (entry.status().ok()) continue;
    const std::string_view error = entry.status().message();  // "FIELD PROBLEM"
    const size_t space = error.find(' ');
    fields.Fail(absl::StrCat(name, "[", i, "].", error.substr(0, space)), error.substr(space + 1));
  }
}

void ForEachBlock(RequestFields& fields, std::string_view name,
                  absl::FunctionRef<void(RequestFields&)> read) {
  if (Json* text = fields.Find(name); text != nullptr && text->is_string()) {
    *text = Json::array({{{"type", "text"}, {"text", std::move(*text)}}});
  }
  ForEachObject(fields, name, read);
}

std::string RequiredString(RequestFields& fields, std::string_view name) {
  if (fields.Find(name) == nullptr) fields.Fail(name, "is required");
  return fields.String(name).value_or("");
}

ToolChoice ReadAllowedTools(RequestFields& fields, std::string_view path,
                            absl::FunctionRef<std::string(RequestFields&)> read_name) {
  const std::string mode = fields.String(absl::StrCat(path, ".mode")).value_or("auto");
  if (mode != "auto" && mode != "required")
    fields.Fail(absl::StrCat(path, ".mode"), "must be auto or required");
  std::set<std::string> names;
  ForEachObject(fields, absl::StrCat(path, ".tools"),
                [&](RequestFields& tool) { names.insert(read_name(tool)); });
  return {.mode = mode == "auto" ? ToolChoice::Mode::kAuto : ToolChoice::Mode::kRequired,
          .allowed = std::move(names)};
}

void AppendLine(std::string_view line, std::string& text) {
  absl::StrAppend(&text, text.empty() || line.empty() ? "" : "\n", line);
}

Json FunctionTool(const std::string& name, const std::string& description, Json parameters, bool strict) {
  // Templates read all three without asking whether they are there.
  if (parameters.empty()) parameters = {{"type", "object"}, {"properties", Json::object()}};
  Json function = {{"name", name}, {"description", description}, {"parameters", std::move(parameters)}};
  if (strict) function["strict"] = true;
  return {{"type", "function"}, {"function", std::move(function)}};
}

Json& MessageList::AssistantMessage() {
  if (messages_.empty() || messages_.back()["role"] != "assistant") {
    messages_.push_back({{"role", "assistant"}, {"content", ""}});
  }
  return messages_.back();
}

void MessageList::AddText(const std::string& role, const std::string& text) {
  if (role == "assistant") {
    AppendLine(text, AssistantMessage()["content"].get_ref<std::string&>());
  } else {
    messages_.push_back({{"role", role}, {"content", text}});
  }
}

void MessageList::AddToolNotice(const std::string& text) {
  if (!text.empty()) messages_.push_back({{"role", "system"}, {"content", text}, {kPlainTextField, true}});
}

void MessageList::AddReasoning(const std::string& text) {
  if (text.empty()) return;
  AppendLine(text, AssistantMessage().emplace("reasoning_content", "").first->get_ref<std::string&>());
}

void MessageList::AddCall(const std::string& id, const std::string& name, const std::string& arguments) {
  AssistantMessage()["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}});
}

void MessageList::AddResult(const std::string& call_id, const std::string& text) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", call_id}, {"content", text}});
}

}  // namespace iskra
