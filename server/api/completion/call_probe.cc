#include "server/api/completion/call_probe.h"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "server/parsers/reply_parser.h"

namespace iskra {
namespace {

using ProbeJson = nlohmann::ordered_json;

constexpr std::string_view kProbeQuestion = "ProbeQuestion";
constexpr std::string_view kProbeAnswer = "ProbeAnswer";
constexpr std::string_view kProbeFunction = "probe_function";

// In the order of a template that sorts them. The text shows whether it quotes or escapes values.
constexpr std::string_view kProbeArguments = R"({"count":7,"text":"a \"b\" <c> & d\ne"})";
constexpr std::string_view kProbeTools = R"([{"type": "function", "function": {"name": "probe_function",
    "description": "Probes.", "parameters": {"type": "object", "required": ["count", "text"], "properties": {
    "count": {"type": "integer", "description": "A count."},
    "text": {"type": "string", "description": "A text."}}}}}])";

class CallProbe {
 public:
  explicit CallProbe(const ChatTemplate& chat_template)
      : template_(chat_template), answered_(Prompt({{"role", "assistant"}, {"content", kProbeAnswer}})) {}

  // For a template that asks for calls in words, and shows none of the history.
  bool AsksForHermesCalls() const {
    const std::string_view spelled[] = {"<tool_call>", "</tool_call>", "\"name\"", "\"arguments\""};
    return std::ranges::all_of(spelled, [&](std::string_view part) { return answered_.contains(part); });
  }

  // Whether `syntax` finds the template's calls, and nothing else in their message.
  bool ReadsBack(const ReplySyntax& syntax) const {
    const size_t count =
        syntax.calls->spelling.parallel && template_.caps().supports_parallel_tool_calls ? 2 : 1;
    ReplyParser parser(
        std::make_shared<ParserOptions>(ParserOptions{.syntax = syntax, .tools = ReadToolTypes(tools_)}));
    std::vector<Piece> pieces;
    parser.Feed(WrittenCalls(count), pieces);
    parser.Finish(/*at_end_token=*/true, pieces);
    if (pieces.size() == 2 * count + 1 && EndsTurn(pieces.back())) pieces.pop_back();
    if (pieces.size() != 2 * count) return false;
    for (size_t i = 0; i < pieces.size(); i += 2) {
      if (pieces[i] != Piece{PieceKind::kName, std::string(kProbeFunction)}) return false;
      if (ProbeJson::parse(pieces[i + 1].text, nullptr, /*allow_exceptions=*/false).dump() != kProbeArguments)
        return false;
    }
    return true;
  }

 private:
  // Empty if the template refuses.
  std::string Prompt(const ProbeJson& reply) const {
    const ProbeJson messages = {{{"role", "user"}, {"content", kProbeQuestion}}, reply};
    const absl::StatusOr<PromptText> prompt =
        template_.Render({.messages = &messages, .tools = &tools_, .add_generation_prompt = false});
    return prompt.ok() ? prompt->text : "";
  }

  static std::string_view After(std::string_view text, std::string_view word) {
    const size_t at = text.rfind(word);
    return at == std::string_view::npos ? "" : text.substr(at + word.size());
  }

  // The text from where a message with calls parts from one with an answer.
  std::string WrittenCalls(size_t count) const {
    ProbeJson message = {{"role", "assistant"}};
    for (size_t i = 0; i < count; ++i) {
      message["tool_calls"].push_back(
          {{"id", "probecal" + std::to_string(i)},
           {"type", "function"},
           {"function", {{"name", kProbeFunction}, {"arguments", ProbeJson::parse(kProbeArguments)}}}});
    }
    const std::string prompt = Prompt(message);
    const std::string_view called = After(prompt, kProbeQuestion);
    const std::string_view shared(called.begin(),
                                  std::ranges::mismatch(called, After(answered_, kProbeQuestion)).in1);
    const size_t bracket = shared.find_last_of("<>");
    const bool in_marker = bracket != std::string_view::npos && shared[bracket] == '<';
    return std::string(called.substr(in_marker ? bracket : shared.size()));
  }

  // As an answer's turn ends, or with a control token of its own.
  bool EndsTurn(const Piece& piece) const {
    const std::string_view text = absl::StripAsciiWhitespace(piece.text);
    const std::string_view usual = absl::StripAsciiWhitespace(After(answered_, kProbeAnswer));
    return piece.kind == PieceKind::kContent &&
           (text == usual || text.starts_with("<|") || text.starts_with("<｜"));
  }

  const ChatTemplate& template_;
  const ProbeJson tools_ = ProbeJson::parse(kProbeTools);
  std::string answered_;
};

}  // namespace

const CallSyntax* ProbeCallSyntax(const ChatTemplate& chat_template, const ThoughtSyntax* thoughts) {
  const TemplateCaps& caps = chat_template.caps();
  if (!caps.supports_tool_calls) {
    return !caps.supports_tools || CallProbe(chat_template).AsksForHermesCalls() ? &HermesCalls() : nullptr;
  }
  const CallProbe probe(chat_template);
  for (const CallSyntax* calls : CallSyntaxesIn(chat_template.source())) {
    if (probe.ReadsBack({.thoughts = thoughts, .calls = calls})) return calls;
  }
  return nullptr;
}

}  // namespace iskra
