#include "server/chat/chat_template.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "nlohmann/json.hpp"
#include "server/chat/conversation.h"
#include "server/chat/fit_conversation.h"
#include "server/chat/simplify_tools.h"
#include "server/chat/template_probe.h"
#include "server/jinja/template.h"
#include "server/jinja/values/unicode.h"

namespace iskra {
namespace {

using jinja::Text;
using jinja::Value;

constexpr std::string_view kChatMl = R"({%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
{%- endif %})";

// Appended to a message that is to be continued; the prompt ends where it reappears. The space after it shows
// whether the template trims.
constexpr std::string_view kContinueMark = "ISKRA_CONTINUES_HERE";

absl::StatusOr<Text> CutAtMark(const Text& prompt, bool content_is_blank) {
  const size_t mark = jinja::FindLast(prompt.view(), kContinueMark);
  if (mark == jinja::kEnd || prompt.OriginOf(mark, mark + kContinueMark.size()) == jinja::Origin::kUser) {
    return absl::InvalidArgumentError(
        "the final message cannot be continued: the chat template leaves it out");
  }
  const bool trims = !prompt.view().substr(mark + kContinueMark.size()).starts_with(' ');
  const std::string_view before = prompt.view().substr(0, mark);
  return prompt.Substr(0,
                       trims && !content_is_blank ? jinja::Stripped(before, jinja::Side::kRight).end : mark);
}

// Many templates skip a message whose role they do not know.
absl::Status CheckRoles(const Conversation& conversation, std::string_view source, const TemplateCaps& caps) {
  for (size_t i = 0; i < conversation.messages.size(); ++i) {
    const std::string& role = conversation.messages[i].role;
    if (IsKnownRole(role) || caps.supports_any_role) continue;
    const auto is_named = [&](std::string_view quote) {
      return !role.empty() && jinja::Find(source, absl::StrCat(quote, role, quote)) != jinja::kEnd;
    };
    if (is_named("'") || is_named("\"")) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("messages[", i, "].role must be system, developer, user, assistant or tool"));
  }
  return absl::OkStatus();
}

absl::Status AddKwargs(const nlohmann::ordered_json* json, jinja::Dict& variables) {
  ASSIGN_OR_RETURN(const Value kwargs, ReadJsonField(json, "chat_template_kwargs"));
  if (kwargs.is_absent()) return absl::OkStatus();
  if (!kwargs.has_dict()) return absl::InvalidArgumentError("chat_template_kwargs must be an object");
  for (const auto& [name, value] : kwargs.dict()) {
    if (name.view() == "messages" || name.view() == "tools") {
      return absl::InvalidArgumentError(absl::StrCat("chat_template_kwargs cannot set ", name.view()));
    }
    variables.Set(name, value);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source, SpecialTokenTexts special_tokens) {
  absl::ConsumePrefix(&source, "\xEF\xBB\xBF");
  if (source.empty() || source == "chatml") source = kChatMl;
  if (!absl::StrContains(source, "{{")) {
    return absl::InvalidArgumentError(absl::StrCat("the chat template '", source.substr(0, 60),
                                                   "' is neither Jinja text nor the built-in name chatml"));
  }
  ASSIGN_OR_RETURN(jinja::Template program, jinja::Template::Parse(source));
  ChatTemplate parsed;
  parsed.source_ = source;
  parsed.special_tokens_ = std::move(special_tokens);
  parsed.program_ = std::make_shared<const jinja::Template>(std::move(program));
  parsed.caps_ = ProbeTemplate(std::bind_front(&ChatTemplate::RenderWith, &parsed));
  return parsed;
}

absl::StatusOr<PromptText> ChatTemplate::Render(const TemplateInput& input) const {
  absl::StatusOr<PromptText> prompt = RenderWith(input, caps_);
  if (prompt.ok() || input.tools == nullptr) return prompt;
  nlohmann::ordered_json tools = *input.tools;
  if (!SimplifyTools(tools, std::bind_front(&ChatTemplate::RendersTool, this))) return prompt;
  TemplateInput simpler = input;
  simpler.tools = &tools;
  return RenderWith(simpler, caps_);
}

bool ChatTemplate::RendersTool(const nlohmann::ordered_json& tool) const {
  const auto messages = nlohmann::ordered_json::array({{{"role", "user"}, {"content", "Hello"}}});
  const auto tools = nlohmann::ordered_json::array({tool});
  return RenderWith({.messages = &messages, .tools = &tools}, caps_).ok();
}

absl::StatusOr<PromptText> ChatTemplate::RenderWith(const TemplateInput& input,
                                                    const TemplateCaps& caps) const {
  ASSIGN_OR_RETURN(Conversation conversation, ReadConversation(input));
  RETURN_IF_ERROR(CheckRoles(conversation, source_, caps));
  AddInstructions(input.instructions, caps, conversation);
  Value& last = conversation.messages.back().content;
  const bool last_is_blank = jinja::Stripped(last.view(), jinja::Side::kRight).end == 0;
  if (input.continue_final_message) last.AppendText(Text(absl::StrCat(kContinueMark, " ")));

  jinja::Dict variables = FitConversation(std::move(conversation), caps);
  variables.Set("documents", Value::None());
  variables.Set("add_generation_prompt",
                Value::Bool(input.add_generation_prompt && !input.continue_final_message));
  for (const auto& [name, text] : special_tokens_) variables.Set(name, Value::String(text));
  RETURN_IF_ERROR(AddKwargs(input.kwargs, variables));

  ASSIGN_OR_RETURN(Text prompt, program_->Render(variables));
  if (input.continue_final_message) {
    ASSIGN_OR_RETURN(prompt, CutAtMark(prompt, last_is_blank));
  }
  return prompt.ToPrompt();
}

}  // namespace iskra
