#include "server/api/responses/responses_dialect.h"

#include <ctime>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/api/blocks/block_dialect.h"
#include "server/api/json/errors.h"
#include "server/api/responses/responses_request.h"

namespace iskra {
namespace {

using Kind = ReplyBlock::Kind;
using ToolKind = ResponsesTool::Kind;

Json ResponseUsage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

Json ContentPart(const ReplyBlock& block) {
  if (block.kind == Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
}

// If the model wrote something else, the tool gets that and can say what is wrong with it.
std::string CustomInput(const ReplyBlock& call) {
  const Json input = ArgumentsObject(call.text).value(kCustomToolInput, Json());
  return input.is_string() ? input.get<std::string>() : call.text;
}

Json FieldOr(RequestFields& fields, std::string_view name, const Json& fallback) {
  const Json* value = fields.Find(name);
  return value == nullptr ? fallback : *value;
}

class ResponsesDialect final : public BlockDialect {
 public:
  CompletionRequest Parse(RequestFields& fields) override {
    echo_ = {{"tools", FieldOr(fields, "tools", Json::array())},
             {"tool_choice", FieldOr(fields, "tool_choice", "auto")},
             {"parallel_tool_calls", FieldOr(fields, "parallel_tool_calls", true)}};
    return ReadResponsesRequest(fields, tools_);
  }

 private:
  Json WholeReply() override {
    const bool cut = reply().end.reason == EndReason::kLength;
    Json response = Response(cut ? "incomplete" : "completed");
    if (cut) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    response["usage"] = ResponseUsage(reply().end.usage);
    return response;
  }

  void WriteStart(std::string& out) override {
    for (const char* type : {"created", "in_progress"})
      Emit(type, {{"response", Response("in_progress")}}, out);
  }

  void WriteOpen(const ReplyBlock& block, std::string& out) override {
    Emit("output_item.added", {{"output_index", block.index}, {"item", Item(block, /*done=*/false)}}, out);
    if (block.kind != Kind::kCall) EmitIn(block, "content_part.added", {{"part", ContentPart(block)}}, out);
  }

  void WriteDelta(const ReplyBlock& block, const std::string& text, std::string& out) override {
    // A custom tool's input is known only once its JSON wrapping is complete, and a search has no deltas.
    if (block.kind != Kind::kCall || Calls(block, ToolKind::kFunction))
      EmitText(block, "delta", "delta", text, out);
  }

  void WriteClose(const ReplyBlock& block, std::string& out) override {
    if (Calls(block, ToolKind::kCustom)) {
      const std::string input = CustomInput(block);
      EmitIn(block, "custom_tool_call_input.delta", {{"delta", input}}, out);
      EmitIn(block, "custom_tool_call_input.done", {{"input", input}}, out);
    } else if (Calls(block, ToolKind::kFunction)) {
      EmitText(block, "done", "arguments", block.text, out);
    } else if (block.kind != Kind::kCall) {
      EmitText(block, "done", "text", block.text, out);
      EmitIn(block, "content_part.done", {{"part", ContentPart(block)}}, out);
    }
    Emit("output_item.done", {{"output_index", block.index}, {"item", Item(block, /*done=*/true)}}, out);
  }

  void WriteFinish(std::string& out) override {
    const Json response = WholeReply();
    Emit(response["status"].get<std::string>(), {{"response", response}}, out);
  }

  void WriteFailure(const absl::Status& error, std::string& out) override {
    Json response = Response("failed");
    Json event = ErrorBody(error);
    const Json& code = event["error"]["code"];
    const Json cause = {{"code", code.is_string() ? code : Json("server_error")},
                        {"message", error.message()}};
    response["error"] = cause;
    Emit("failed", {{"response", std::move(response)}}, out);
    // OpenAI's SDKs raise only for an event that has the field "error".
    event.update(cause);
    event.update({{"param", nullptr}, {"sequence_number", sequence_number_++}});
    out += NamedEvent("error", event);
  }

  Json Response(std::string_view status) const {
    Json response = {
        {"id", "resp_" + reply().id}, {"object", "response"},          {"created_at", created_},
        {"status", status},           {"model", reply().model},        {"store", false},
        {"error", nullptr},           {"incomplete_details", nullptr}, {"output", Json::array()}};
    for (const ReplyBlock& block : reply().blocks) response["output"].push_back(Item(block, /*done=*/true));
    response.update(echo_);
    return response;
  }

  ResponsesTool ToolOf(const ReplyBlock& call) const {
    const auto tool = tools_.find(call.name);
    return tool == tools_.end() ? ResponsesTool{.name = call.name} : tool->second;
  }

  bool Calls(const ReplyBlock& block, ToolKind kind) const {
    return block.kind == Kind::kCall && ToolOf(block).kind == kind;
  }

  std::string ItemId(const ReplyBlock& block) const {
    constexpr std::string_view kPrefixes[] = {"rs_", "msg_"};
    constexpr std::string_view kCallPrefixes[] = {"fc_", "ctc_", "tsc_"};
    return absl::StrCat(block.kind == Kind::kCall ? kCallPrefixes[std::to_underlying(ToolOf(block).kind)]
                                                  : kPrefixes[std::to_underlying(block.kind)],
                        reply().id, "_", block.index);
  }

  Json CallFields(const ReplyBlock& call) const {
    const ResponsesTool tool = ToolOf(call);
    if (tool.kind == ToolKind::kSearch) {
      return {{"type", "tool_search_call"},
              {"call_id", call.call_id},
              {"execution", "client"},
              {"arguments", ArgumentsObject(call.text)}};
    }
    Json fields = tool.kind == ToolKind::kCustom
                      ? Json{{"type", "custom_tool_call"}, {"input", CustomInput(call)}}
                      : Json{{"type", "function_call"}, {"arguments", call.text}};
    fields.update({{"call_id", call.call_id}, {"name", tool.name}});
    if (!tool.group.empty()) fields["namespace"] = tool.group;
    return fields;
  }

  Json Item(const ReplyBlock& block, bool done) const {
    const char* final_status = block.cut ? "incomplete" : "completed";
    Json item = {{"id", ItemId(block)}, {"status", done ? final_status : "in_progress"}};
    if (block.kind == Kind::kCall) {
      item.update(CallFields(block));
      return item;
    }
    item.update(block.kind == Kind::kText ? Json{{"type", "message"}, {"role", "assistant"}}
                                          : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] = done ? Json::array({ContentPart(block)}) : Json::array();
    return item;
  }

  void Emit(std::string_view type, Json fields, std::string& out) {
    fields["sequence_number"] = sequence_number_++;
    out += NamedEvent(absl::StrCat("response.", type), fields);
  }

  void EmitIn(const ReplyBlock& block, std::string_view type, Json fields, std::string& out) {
    fields["item_id"] = ItemId(block);
    fields["output_index"] = block.index;
    if (block.kind != Kind::kCall) fields["content_index"] = 0;
    Emit(type, std::move(fields), out);
  }

  void EmitText(const ReplyBlock& block, std::string_view stage, const char* field, const std::string& text,
                std::string& out) {
    constexpr std::string_view kSubjects[] = {"reasoning_text.", "output_text.", "function_call_arguments."};
    Json fields = {{field, text}};
    if (block.kind == Kind::kText) fields["logprobs"] = Json::array();
    EmitIn(block, absl::StrCat(kSubjects[static_cast<int>(block.kind)], stage), std::move(fields), out);
  }

  ResponsesTools tools_;
  Json echo_;  // The fields of the request that a response must repeat.
  int64_t created_ = std::time(nullptr);
  int64_t sequence_number_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> NewResponsesDialect() { return std::make_unique<ResponsesDialect>(); }

}  // namespace iskra
