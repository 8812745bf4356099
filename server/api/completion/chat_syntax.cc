#include "server/api/completion/chat_syntax.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/api/completion/call_probe.h"

namespace iskra {
namespace {

std::string ExampleCall(const CallSyntax& syntax) {
  const TagSyntax& tags = syntax.tags;
  std::string arguments = R"({"PARAMETER": VALUE})";
  if (syntax.form == CallForm::kNameLiteral) {
    arguments = absl::StrCat("{PARAMETER:", tags.value_open, "VALUE", tags.value_close, "}");
  } else if (syntax.form == CallForm::kNameTags) {
    const std::string_view line = tags.values_on_own_lines ? "\n" : "";
    arguments = absl::StrCat(tags.key_open, "PARAMETER", tags.key_close, tags.value_open, line, "VALUE", line,
                             tags.value_close, line);
  }
  const CallSpelling& spelling = syntax.spelling;
  return absl::StrCat(spelling.open, spelling.before_name, "FUNCTION", spelling.after_name, arguments,
                      spelling.after_arguments, spelling.close);
}

PromptText ToolInstructions(const Json& tools, const CallSyntax& syntax) {
  std::string text = "You can call these functions:\n";
  const size_t begin = text.size();
  for (const Json& tool : tools) absl::StrAppend(&text, Serialize(tool), "\n");
  const ByteRange list = {begin, text.size()};
  absl::StrAppend(&text, "\nWrite each call in this form, and then wait for its result:\n",
                  ExampleCall(syntax));
  return {.text = std::move(text), .user_ranges = {list}};
}

// Where the last `marker` that is not a user's text ends, or 0.
size_t EndOfLast(const PromptText& prompt, std::string_view marker) {
  for (std::string_view text = prompt.text;;) {
    const size_t at = text.rfind(marker);
    if (at == std::string_view::npos) return 0;
    const auto range = std::ranges::upper_bound(prompt.user_ranges, at, {}, &ByteRange::end);
    if (range == prompt.user_ranges.end() || range->begin >= at + marker.size()) return at + marker.size();
    text = text.substr(0, at);
  }
}

}  // namespace

absl::StatusOr<ChatSyntax> ChooseSyntax(const ChatInput& conversation, const ModelProfile& model) {
  if (model.chat_template == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("the model ", model.id, " has no usable chat template: ", model.chat_template_error));
  }
  const bool has_tools = conversation.offers_tools();
  const ChatTemplate& chosen = has_tools ? model.chat_template->for_tools() : *model.chat_template;
  ChatSyntax syntax{.chat_template = &chosen, .reply = RecogniseSyntax(chosen.source())};
  if (!has_tools) return syntax;
  syntax.reply.calls = ProbeCallSyntax(chosen, syntax.reply.thoughts);
  if (syntax.reply.calls == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("tools cannot be used with the model ", model.id,
                     ": its chat template writes calls in a syntax that this server does not read"));
  }
  if (!chosen.caps().supports_tools) {
    syntax.instructions = ToolInstructions(conversation.prompt_tools(), *syntax.reply.calls);
  }
  return syntax;
}

ReplyStart FindReplyStart(const PromptText& prompt, const ReplySyntax& syntax, bool continued) {
  if (syntax.thoughts == nullptr) return ReplyStart::kInAnswer;
  const size_t end = absl::StripTrailingAsciiWhitespace(prompt.text).size();
  const size_t open = EndOfLast(prompt, syntax.thoughts->open);
  const size_t close = EndOfLast(prompt, syntax.thoughts->close);
  if (open > close && (open == end || continued)) return ReplyStart::kInThoughts;
  return continued || (close == end && !syntax.has_channels()) ? ReplyStart::kInAnswer
                                                               : ReplyStart::kBeforeThoughts;
}

}  // namespace iskra
