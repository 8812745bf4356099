#include "server/api/anthropic/messages_dialect.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/api/anthropic/messages_request.h"
#include "server/api/blocks/block_dialect.h"
#include "server/api/json/errors.h"

namespace iskra {
namespace {

using Kind = ReplyBlock::Kind;

Json MessageUsage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", usage.completion_tokens}};
}

Json StopFields(const ChoiceEnd& end) {
  constexpr std::string_view kReasons[] = {"end_turn", "stop_sequence", "max_tokens", "tool_use"};
  return {{"stop_reason", kReasons[static_cast<int>(end.reason)]},
          {"stop_sequence", end.reason == EndReason::kStopString ? Json(end.stop_string) : Json()}};
}

Json ContentBlock(const ReplyBlock& block) {
  if (block.kind == Kind::kText) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Kind::kReasoning)
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  return {{"type", "tool_use"},
          {"id", block.call_id},
          {"name", block.name},
          {"input", ArgumentsObject(block.text)}};
}

std::string DeltaEvent(const ReplyBlock& block, const char* type, const char* field,
                       const std::string& text) {
  return NamedEvent("content_block_delta",
                    {{"index", block.index}, {"delta", {{"type", type}, {field, text}}}});
}

// From Anthropic's words for an overflow, Claude Code reads how much it has to drop.
Json MessagesErrorBody(const absl::Status& status) {
  Json body = {{"type", "error"}};
  body.update(ErrorBody(status));
  if (const std::optional<ContextOverflow> overflow = AsContextOverflow(status)) {
    // A prompt that just fills the context leaves no room for a reply.
    const int64_t most = std::min<int64_t>(overflow->context, overflow->prompt_tokens - 1);
    body["error"]["message"] =
        absl::StrCat("prompt is too long: ", overflow->size(), " > ", most, " maximum");
  }
  return body;
}

class MessagesDialect final : public BlockDialect {
 public:
  CompletionRequest Parse(RequestFields& fields) override { return ReadMessagesRequest(fields); }

 private:
  Json EmptyMessage() const {
    return {{"id", "msg_" + reply().id}, {"type", "message"},
            {"role", "assistant"},       {"model", reply().model},
            {"content", Json::array()},  {"stop_reason", nullptr},
            {"stop_sequence", nullptr},  {"usage", MessageUsage(reply().end.usage)}};
  }

  Json WholeReply() override {
    Json message = EmptyMessage();
    for (const ReplyBlock& block : reply().blocks) message["content"].push_back(ContentBlock(block));
    message.update(StopFields(reply().end));
    return message;
  }

  void WriteStart(std::string& out) override {
    Json message = EmptyMessage();
    message["usage"]["output_tokens"] = 0;
    out += NamedEvent("message_start", {{"message", std::move(message)}});
  }

  void WriteOpen(const ReplyBlock& block, std::string& out) override {
    out +=
        NamedEvent("content_block_start", {{"index", block.index}, {"content_block", ContentBlock(block)}});
  }

  void WriteDelta(const ReplyBlock& block, const std::string& text, std::string& out) override {
    if (block.kind == Kind::kText) out += DeltaEvent(block, "text_delta", "text", text);
    if (block.kind == Kind::kReasoning) out += DeltaEvent(block, "thinking_delta", "thinking", text);
    if (block.kind == Kind::kCall) out += DeltaEvent(block, "input_json_delta", "partial_json", text);
  }

  void WriteClose(const ReplyBlock& block, std::string& out) override {
    if (block.kind == Kind::kReasoning) out += DeltaEvent(block, "signature_delta", "signature", "");
    out += NamedEvent("content_block_stop", {{"index", block.index}});
  }

  void WriteFinish(std::string& out) override {
    const ChoiceEnd& end = reply().end;
    out += NamedEvent("message_delta", {{"delta", StopFields(end)}, {"usage", MessageUsage(end.usage)}});
    out += NamedEvent("message_stop", Json::object());
  }

  void WriteFailure(const absl::Status& error, std::string& out) override {
    out += NamedEvent("error", MessagesErrorBody(error));
  }
};

}  // namespace

std::unique_ptr<Dialect> NewMessagesDialect() { return std::make_unique<MessagesDialect>(); }

HttpResponse MessagesErrorResponse(const absl::Status& status) {
  HttpResponse response = ErrorResponse(status);
  response.body = Serialize(MessagesErrorBody(status));
  return response;
}

}  // namespace iskra
