#include "server/api/completion/prompt.h"

#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/api/completion/chat_syntax.h"
#include "server/api/json/errors.h"
#include "server/chat/chat_template.h"

namespace iskra {
namespace {

// A handful of variables is usual, and merging them takes quadratic time.
constexpr size_t kMaxTemplateKwargs = 256;

void SetEffort(const std::string& effort, Json& kwargs) {
  if (effort == "none") {
    kwargs["enable_thinking"] = false;
  } else if (!effort.empty()) {
    kwargs["reasoning_effort"] = effort;
  }
}

// The request wins over the model's settings, and in each an explicit variable wins over a reasoning option.
absl::StatusOr<Json> TemplateKwargs(const ChatInput& conversation, const PromptSettings& settings) {
  if (conversation.template_kwargs.size() > kMaxTemplateKwargs) {
    return absl::InvalidArgumentError(
        absl::StrCat("chat_template_kwargs has more than ", kMaxTemplateKwargs, " entries"));
  }
  Json kwargs = {{"enable_thinking", settings.reasoning.value_or(true)}};
  if (conversation.reasoning_budget.value_or(settings.reasoning_budget) == 0)
    kwargs["enable_thinking"] = false;
  if (settings.reasoning_preserve) {  // Each family has its own name for this.
    kwargs["preserve_thinking"] = *settings.reasoning_preserve;
    for (const char* name : {"clear_thinking", "drop_thinking", "truncate_history_thinking"}) {
      kwargs[name] = !*settings.reasoning_preserve;
    }
  }
  SetEffort(settings.reasoning_effort, kwargs);
  if (!settings.chat_template_kwargs.empty()) {
    const absl::StatusOr<Json> configured = ParseJsonObject(settings.chat_template_kwargs);
    if (!configured.ok()) return absl::InternalError("--chat-template-kwargs is not a JSON object");
    kwargs.update(*configured);
  }
  if (conversation.thinking) kwargs["enable_thinking"] = *conversation.thinking;
  if (conversation.reasoning_budget == 0) kwargs["enable_thinking"] = false;
  SetEffort(conversation.reasoning_effort, kwargs);
  if (conversation.template_kwargs.is_object()) kwargs.update(conversation.template_kwargs);
  return kwargs;
}

bool EndsWithAssistantText(const Json& messages) {
  if (messages.empty() || !messages.back().is_object()) return false;
  const Json& last = messages.back();
  return last.value("role", Json()) == "assistant" && last.value("tool_calls", Json()).empty();
}

bool IsContinued(const ChatInput& conversation, const PromptSettings& settings) {
  return conversation.continue_final_message.value_or(settings.prefill_assistant &&
                                                      conversation.add_generation_prompt &&
                                                      EndsWithAssistantText(conversation.messages));
}

// Clients and templates know different levels, and some templates refuse the others.
bool MoveToNearestEffort(Json& kwargs) {
  const Json effort = kwargs.value("reasoning_effort", Json());
  for (const auto& [level, nearest] :
       {std::pair("minimal", "low"), {"high", "xhigh"}, {"xhigh", "high"}, {"max", "xhigh"}}) {
    if (effort == level) kwargs["reasoning_effort"] = nearest;
  }
  return kwargs.value("reasoning_effort", Json()) != effort;
}

absl::StatusOr<PromptText> Render(const ChatInput& conversation, const ChatSyntax& syntax,
                                  const ModelProfile& model) {
  ASSIGN_OR_RETURN(Json kwargs, TemplateKwargs(conversation, model.settings.prompt));
  const TemplateInput input = {
      .messages = &conversation.messages,
      .tools = conversation.offers_tools() ? &conversation.prompt_tools() : nullptr,
      .kwargs = &kwargs,
      .add_generation_prompt = conversation.add_generation_prompt,
      .continue_final_message = IsContinued(conversation, model.settings.prompt),
      .trust_markers = [&](std::string text) { return model.tokenizer->TrustMarkers(std::move(text)); },
      .instructions = syntax.instructions};
  absl::StatusOr<PromptText> prompt = syntax.chat_template->Render(input);
  if (prompt.ok() || !MoveToNearestEffort(kwargs)) return prompt;
  return syntax.chat_template->Render(input);
}

absl::Status CheckLength(const std::vector<int32_t>& tokens, const ModelProfile& model,
                         std::string_view field) {
  if (tokens.empty()) return absl::InvalidArgumentError(absl::StrCat(field, " must not be empty"));
  if (std::ssize(tokens) < model.context()) return absl::OkStatus();
  return ContextOverflowError({.prompt_tokens = std::ssize(tokens), .context = model.context()});
}

// Tokenizing a text whole may take forty times its size in memory. So a large one is first counted in slices,
// and only until it cannot fit.
absl::Status CheckLargeText(std::span<const std::string_view> texts, const ModelProfile& model) {
  constexpr size_t kLargeBytes = size_t{2} << 20;
  constexpr size_t kSliceBytes = size_t{256} << 10;
  constexpr int64_t kTokensPerCut = 64;  // A cut inside a word, a character or a token's spelling adds a few.
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes < kLargeBytes) return absl::OkStatus();
  int64_t least = -1;  // The prompt has more tokens than this.
  for (const std::string_view text : texts) {
    for (size_t at = 0; at < text.size(); at += kSliceBytes) {
      least += std::ssize(model.tokenizer->Encode(text.substr(at, kSliceBytes), {.parse_special = true}));
      if (at + kSliceBytes < text.size()) least -= kTokensPerCut;
      if (least > model.context())
        return ContextOverflowError(
            {.prompt_tokens = least, .context = model.context(), .counted_all = false});
    }
  }
  return absl::OkStatus();
}

std::vector<std::string_view> TextsOf(const RawPrompt& prompt) {
  std::vector<std::string_view> texts;
  for (const TextOrToken& piece : prompt) {
    if (const auto* text = std::get_if<std::string>(&piece)) texts.push_back(*text);
  }
  return texts;
}

}  // namespace

absl::StatusOr<PromptText> RenderConversation(const ChatInput& conversation, const ModelProfile& model) {
  ASSIGN_OR_RETURN(const ChatSyntax syntax, ChooseSyntax(conversation, model));
  return Render(conversation, syntax, model);
}

absl::StatusOr<ModelInput> TokenizeInput(const CompletionRequest& request, const ModelProfile& model) {
  ModelInput input;
  const auto* conversation = std::get_if<ChatInput>(&request.input);
  if (conversation == nullptr) {
    ASSIGN_OR_RETURN(input.prompts,
                     TokenizePrompts(std::get<std::vector<RawPrompt>>(request.input), model, "prompt"));
    return input;
  }
  ASSIGN_OR_RETURN(const ChatSyntax syntax, ChooseSyntax(*conversation, model));
  ASSIGN_OR_RETURN(const PromptText text, Render(*conversation, syntax, model));
  RETURN_IF_ERROR(CheckLargeText(std::array{std::string_view(text.text)}, model));
  RETURN_IF_ERROR(CheckLength(input.prompts.emplace_back(model.tokenizer->Encode(text)), model, "prompt"));
  input.syntax = syntax.reply;
  input.start = FindReplyStart(text, syntax.reply, IsContinued(*conversation, model.settings.prompt));
  return input;
}

absl::StatusOr<std::vector<std::vector<int32_t>>> TokenizePrompts(const std::vector<RawPrompt>& prompts,
                                                                  const ModelProfile& model,
                                                                  std::string_view field) {
  std::vector<std::vector<int32_t>> lists;
  for (const RawPrompt& prompt : prompts) {
    RETURN_IF_ERROR(CheckLargeText(TextsOf(prompt), model));
    ASSIGN_OR_RETURN(lists.emplace_back(),
                     Tokenize(prompt, *model.tokenizer, {.add_special = true, .parse_special = true}, field));
    RETURN_IF_ERROR(CheckLength(lists.back(), model, field));
  }
  return lists;
}

absl::StatusOr<std::vector<int32_t>> Tokenize(const RawPrompt& prompt, const Tokenizer& tokenizer,
                                              EncodeOptions options, std::string_view field) {
  std::vector<int32_t> tokens;
  for (const TextOrToken& piece : prompt) {
    if (const auto* text = std::get_if<std::string>(&piece)) {
      const std::vector<int32_t> encoded = tokenizer.Encode(*text, options);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
    } else {
      tokens.push_back(std::get<int32_t>(piece));
    }
    options.add_special = false;
  }
  RETURN_IF_ERROR(CheckTokens(tokens, tokenizer, field));
  return tokens;
}

absl::Status CheckTokens(std::span<const int32_t> tokens, const Tokenizer& tokenizer,
                         std::string_view field) {
  for (const int32_t token : tokens) {
    if (token >= 0 && token < tokenizer.size()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(field, " has the token ", token, ", but the vocabulary ends at ", tokenizer.size() - 1));
  }
  return absl::OkStatus();
}

}  // namespace iskra
