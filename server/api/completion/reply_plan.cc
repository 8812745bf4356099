#include "server/api/completion/reply_plan.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/grammar/reply_grammar.h"

namespace iskra {
namespace {

absl::StatusOr<ToolTypes> CallableTools(const ChatInput& conversation) {
  ToolTypes tools = conversation.offers_tools() ? ReadToolTypes(conversation.tools) : ToolTypes();
  if (tools.contains("")) return absl::InvalidArgumentError("tools has a function without a name");
  const ToolChoice& choice = conversation.tool_choice;
  if (choice.allowed)
    std::erase_if(tools, [&](const auto& tool) { return !choice.allowed->contains(tool.first); });
  if (choice.mode != ToolChoice::Mode::kRequired) return tools;
  if (!choice.name.empty()) std::erase_if(tools, [&](const auto& tool) { return tool.first != choice.name; });
  if (!tools.empty()) return tools;
  return absl::InvalidArgumentError(choice.name.empty()
                                        ? "tool_choice requires a call, but there is no tool to call"
                                        : "tool_choice names a function that is not in tools");
}

absl::Status AddConversation(const ChatInput& conversation, const PromptSettings& settings,
                             ParserOptions& parser) {
  ASSIGN_OR_RETURN(parser.tools, CallableTools(conversation));
  // As in OpenAI's API, a named function is called exactly once.
  parser.parallel_calls = conversation.parallel_tool_calls && conversation.tool_choice.name.empty();
  parser.other_functions = !conversation.tool_choice.allowed;
  const std::string& format =
      conversation.reasoning_format.empty() ? settings.reasoning_format : conversation.reasoning_format;
  parser.thoughts_as_reasoning = format != "none";
  parser.thoughts_in_content = format == "none" || format == "deepseek-legacy";
  return absl::OkStatus();
}

void AddBudget(const ChatInput& conversation, const PromptSettings& settings, ConstraintOptions& constraint) {
  if (constraint.thoughts == nullptr || constraint.start == ReplyStart::kInAnswer) return;
  constraint.budget = conversation.reasoning_budget.value_or(settings.reasoning_budget);
  if (constraint.budget < 0) return;
  const ThoughtSyntax& thoughts = *constraint.thoughts;
  constraint.budget_tokens = constraint.tokenizer.Encode(
      absl::StrCat(settings.reasoning_budget_message, thoughts.close, thoughts.after_close),
      {.parse_special = true});
}

absl::StatusOr<OutputFormat> FormatOrDefault(const OutputFormat& asked, const ModelSettings& settings) {
  if (!asked.schema.is_null() || !asked.grammar.empty()) return asked;
  if (settings.json_schema.empty()) return OutputFormat{.grammar = settings.grammar};
  ASSIGN_OR_RETURN(Json schema, ParseJsonObject(settings.json_schema));
  return OutputFormat{.schema = std::move(schema)};
}

}  // namespace

absl::StatusOr<ReplyPlan> PlanReply(const CompletionRequest& request, const ModelInput& input,
                                    const ModelProfile& model, const WorkBudget& budget) {
  ParserOptions parser{.syntax = input.syntax, .start = input.start};
  ConstraintOptions constraint{
      .tokenizer = *model.tokenizer, .thoughts = input.syntax.thoughts, .start = input.start};
  ASSIGN_OR_RETURN(const OutputFormat format, FormatOrDefault(request.options.format, model.settings));
  ReplyDemands demands{.schema = format.schema.is_null() ? nullptr : &format.schema,
                       .strict = format.strict,
                       .gbnf = format.grammar,
                       .cache_scope = request.options.cache.scope()};
  if (const auto* conversation = std::get_if<ChatInput>(&request.input)) {
    RETURN_IF_ERROR(AddConversation(*conversation, model.settings.prompt, parser));
    AddBudget(*conversation, model.settings.prompt, constraint);
    demands.tools = &conversation->tools;
    demands.must_call = conversation->tool_choice.mode == ToolChoice::Mode::kRequired;
  }
  ASSIGN_OR_RETURN(ReplyGrammar grammar,
                   CompileReplyGrammar(demands, parser, *model.tokenizer, *model.grammars, budget));
  constraint.grammar = grammar.grammar;
  constraint.is_free_text = grammar.is_free_text;
  parser.masked = std::move(grammar.masked_functions);
  // The masks allow no other calls, so what looks like one is a part of the answer.
  if (grammar.grammar && !grammar.is_free_text) parser.other_functions = parser.calls_after_text = false;

  ReplyPlan plan;
  if (grammar.grammar)
    constraint.reader = plan.checker = std::make_shared<CallChecker>(std::move(grammar.check_call));
  if (constraint.grammar || parser.syntax.thoughts != nullptr || !parser.tools.empty()) {
    plan.parser = std::make_shared<const ParserOptions>(std::move(parser));
  }
  if (constraint.grammar || constraint.budget >= 0) {
    plan.constraint = std::make_shared<const ConstraintOptions>(std::move(constraint));
  }
  return plan;
}

}  // namespace iskra
