#include "server/api/openai/chat_dialect.h"

#include <bitset>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/api/request.h"
#include "server/api/blocks/block_request.h"
#include "server/api/blocks/content_reader.h"
#include "server/api/openai/openai_dialect.h"

namespace iskra {
namespace {

// Leaves only strings in a list of parts. The template checks the rest.
Json ReadMessages(RequestFields& fields) {
  Json messages;
  ContentReader::ForEachMessage(fields, "messages", [&](RequestFields& message, ContentReader& reader) {
    if (Json* content = message.Find("content"); content != nullptr && content->is_array()) {
      for (Json& part : *content) {
        if (part.is_string()) part = {{"text", std::move(part)}};
      }
      Json texts = Json::array();
      ForEachObject(message, "content", [&](RequestFields& part) { texts.push_back(reader.PartText(part)); });
      *content = std::move(texts);
    }
    messages.push_back(message.TakeAll());
  });
  return messages;
}

ToolChoice ReadToolChoice(RequestFields& fields) {
  using enum ToolChoice::Mode;
  const Json* choice = fields.Find("tool_choice");
  if (choice == nullptr || *choice == "auto") return {kAuto};
  if (*choice == "none") return {kNone};
  if (*choice == "required") return {kRequired};
  if (choice->is_object() && choice->value("type", Json()) == "allowed_tools") {
    return ReadAllowedTools(fields, "tool_choice.allowed_tools",
                            [](RequestFields& tool) { return RequiredString(tool, "function.name"); });
  }
  std::string name = choice->is_object() ? fields.String("tool_choice.function.name").value_or("") : "";
  if (name.empty()) {
    fields.Fail("tool_choice",
                R"(must be auto, none, required or {"type": "function", "function": {"name": NAME}})");
  }
  return {kRequired, std::move(name)};
}

std::string ReadReasoningFormat(RequestFields& fields) {
  std::string format = fields.String("reasoning_format").value_or("");
  for (const char* known : {"", "auto", "none", "deepseek", "deepseek-legacy"}) {
    if (format == known) return format;
  }
  fields.Fail("reasoning_format", "must be auto, none, deepseek or deepseek-legacy");
  return "";
}

// llama-server has had both names.
std::optional<int> ReadReasoningBudget(RequestFields& fields) {
  const std::optional<int> budget = fields.Integer("reasoning_budget_tokens", -1);
  return budget ? budget : fields.Integer("thinking_budget_tokens", -1);
}

Json CallJson(const ToolCall& call) {
  return {{"id", call.id},
          {"type", "function"},
          {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

Json MessageJson(const WholeChoice& choice) {
  Json message = {{"role", "assistant"}, {"content", choice.content.text}};
  if (choice.content.text.empty() && !choice.calls.empty()) message["content"] = nullptr;
  if (!choice.reasoning.empty()) message["reasoning_content"] = choice.reasoning;
  for (const ToolCall& call : choice.calls) message["tool_calls"].push_back(CallJson(call));
  return message;
}

Json ScoredTokenJson(const ScoredToken& token) {
  return {{"id", token.id},
          {"token", token.bytes},
          {"logprob", FiniteLogprob(token.logprob)},
          {"bytes", ByteList(token.bytes)}};
}

class ChatDialect final : public OpenAiDialect {
 public:
  ChatDialect()
      : OpenAiDialect({.id_prefix = "chatcmpl-",
                       .whole_object = "chat.completion",
                       .chunk_object = "chat.completion.chunk"}) {}

  CompletionRequest Parse(RequestFields& fields) override {
    CompletionRequest request = ParseCommon(fields);
    request.input = ReadConversation(fields);
    const int top = fields.Integer("top_logprobs", 0, kMaxTopLogprobs).value_or(0);
    if (fields.Bool("logprobs").value_or(false)) {
      request.options.top_logprobs = top;
    } else if (top > 0) {
      fields.Fail("top_logprobs", "needs logprobs to be true");
    }
    logprobs_ = request.options.top_logprobs.has_value();
    return request;
  }

  void Write(const TextDelta& delta, std::string& out) override {
    WriteRoleOnce(delta.choice, out);
    std::string content = absl::StrCat(R"("delta":{"content":)", Serialize(delta.text), "}");
    if (logprobs_) absl::StrAppend(&content, R"(,"logprobs":)", Serialize(ChatLogprobsJson(delta.logprobs)));
    WriteChunk(delta.choice, content, out);
  }

  void Write(const ReasoningDelta& delta, std::string& out) override {
    WriteDelta(delta.choice, absl::StrCat(R"("reasoning_content":)", Serialize(delta.text)), out);
  }

  void Write(const CallStart& start, std::string& out) override {
    Json call = CallJson({start.id, start.name});
    call["index"] = start.index;
    WriteDelta(start.choice, absl::StrCat(R"("tool_calls":[)", Serialize(call), "]"), out);
  }

  void Write(const ArgumentsDelta& delta, std::string& out) override {
    WriteDelta(delta.choice,
               absl::StrCat(R"("tool_calls":[{"index":)", delta.index, R"(,"function":{"arguments":)",
                            Serialize(delta.text), "}}]"),
               out);
  }

  void Write(const ChoiceEnd& end, std::string& out) override {
    WriteRoleOnce(end.choice, out);
    WriteLastChunk(end, R"("delta":{})", out);
  }

 private:
  Json WholeContent(const WholeChoice& choice) override {
    return {{"message", MessageJson(choice)},
            {"logprobs", logprobs_ ? ChatLogprobsJson(choice.content.logprobs) : Json()}};
  }

  void WriteDelta(int choice, std::string_view members, std::string& out) {
    WriteRoleOnce(choice, out);
    WriteChunk(choice, absl::StrCat(R"("delta":{)", members, "}"), out);
  }

  // Not sooner, because benchmarks take the first chunk for the first token.
  void WriteRoleOnce(int choice, std::string& out) {
    if (!begun_[choice]) WriteChunk(choice, R"("delta":{"role":"assistant","content":""})", out);
    begun_[choice] = true;
  }

  bool logprobs_ = false;
  std::bitset<kMaxChoices> begun_;
};

}  // namespace

Json ChatLogprobsJson(const std::vector<TokenScores>& tokens) {
  Json content = Json::array();
  for (const TokenScores& scores : tokens) {
    Json& top = content.emplace_back(ScoredTokenJson(scores.chosen))["top_logprobs"] = Json::array();
    for (const ScoredToken& token : scores.top) top.push_back(ScoredTokenJson(token));
  }
  return {{"content", std::move(content)}};
}

std::unique_ptr<Dialect> NewChatDialect() { return std::make_unique<ChatDialect>(); }

ChatInput ReadConversation(RequestFields& fields) {
  return {.messages = ReadMessages(fields),
          .tools = fields.TakeArray("tools"),
          .template_kwargs = fields.TakeObject("chat_template_kwargs"),
          .reasoning_effort = fields.String("reasoning_effort").value_or(""),
          .add_generation_prompt = fields.Bool("add_generation_prompt").value_or(true),
          .continue_final_message = fields.Bool("continue_final_message"),
          .tool_choice = ReadToolChoice(fields),
          .parallel_tool_calls = fields.Bool("parallel_tool_calls").value_or(true),
          .reasoning_budget = ReadReasoningBudget(fields),
          .reasoning_format = ReadReasoningFormat(fields)};
}

}  // namespace iskra
