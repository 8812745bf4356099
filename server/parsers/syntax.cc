#include "server/parsers/syntax.h"

#include <algorithm>
#include <array>

namespace iskra {
namespace {

constexpr ThoughtSyntax kAnalysisChannel = {"<|channel|>analysis<|message|>", "<|end|>",
                                            "<|start|>assistant"};
constexpr ThoughtSyntax kThoughtChannel = {"<|channel>thought", "<channel|>"};
constexpr ThoughtSyntax kMistralThink = {"[THINK]", "[/THINK]"};
constexpr ThoughtSyntax kThink = {"<think>", "</think>"};

const CallSyntax kGptOss = {
    .signs = {"<|channel|>", "<|message|>"},
    .form = CallForm::kChannels,
    .openers = {"<|start|>", "<|channel|>", "<|end|>"},
    .closers = {"<|end|>"},
    .unopened = Unopened::kCall,
    .spelling = {.before_name = "<|channel|>commentary to=functions.",
                 .after_name = " <|constrain|>json<|message|>",
                 .parallel = false},
    .before_answer = "<|channel|>final<|message|>",
};

const CallSyntax kDeepSeekV4 = {
    .signs = {"｜DSML｜", "tool_calls>"},
    .form = CallForm::kNameTags,
    .openers = {"<｜DSML｜tool_calls>"},
    .closers = {"</｜DSML｜tool_calls>"},
    .start = "<｜DSML｜invoke name=\"",
    .unopened = Unopened::kCall,
    .name_close = "\">",
    .tags = {"<｜DSML｜parameter name=\"", "\">", "", "</｜DSML｜parameter>", "</｜DSML｜invoke>", false,
             true},
    .spelling = {.open = "<｜DSML｜tool_calls>\n",
                 .before_name = "<｜DSML｜invoke name=\"",
                 .after_name = "\">\n",
                 .after_arguments = "</｜DSML｜invoke>\n",
                 .close = "</｜DSML｜tool_calls>"},
};

const CallSyntax kQwenXml = {
    .signs = {"<tool_call>", "<function=", "<parameter="},
    .form = CallForm::kNameTags,
    .openers = {"<tool_call>"},
    .closers = {"</tool_call>"},
    .start = "<function=",
    .unopened = Unopened::kCall,
    .name_close = ">",
    .tags = {"<parameter=", ">", "", "</parameter>", "</function>", true},
    .spelling = {.before_name = "<tool_call>\n<function=",
                 .after_name = ">\n",
                 .after_arguments = "</function>\n</tool_call>",
                 .separator = "\n"},
};

const CallSyntax kGlm = {
    .signs = {"<tool_call>", "<arg_key>", "<arg_value>"},
    .form = CallForm::kNameTags,
    .openers = {"<tool_call>"},
    .closers = {"</tool_call>"},
    .tags = {"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"},
    .spelling = {.before_name = "<tool_call>", .after_arguments = "</tool_call>"},
};

const CallSyntax kGemma4 = {
    .signs = {"<|tool_call>", "call:"},
    .form = CallForm::kNameLiteral,
    .openers = {"<|tool_call>"},
    .closers = {"<tool_call|>"},
    .start = "call:",
    .tags = {.value_open = "<|\"|>", .value_close = "<|\"|>"},
    .spelling = {.before_name = "<|tool_call>call:", .after_arguments = "<tool_call|>"},
};

const CallSyntax kHermes = {
    .signs = {"<tool_call>", "\"name"},
    .openers = {"<tool_call>"},
    .closers = {"</tool_call>"},
    .start = "{",
    .spelling = {.before_name = "<tool_call>\n{\"name\": \"",
                 .after_name = "\", \"arguments\": ",
                 .after_arguments = "}\n</tool_call>",
                 .separator = "\n"},
};

const CallSyntax kMistralNamed = {
    .signs = {"[TOOL_CALLS]", "[ARGS]"},
    .form = CallForm::kNameJson,
    .openers = {"[TOOL_CALLS]"},
    .unopened = Unopened::kLeading,
    .name_close = "[ARGS]",
    .spelling = {.before_name = "[TOOL_CALLS]", .after_name = "[ARGS]"},
};

const CallSyntax kMistralList = {
    .signs = {"[TOOL_CALLS]"},
    .openers = {"[TOOL_CALLS]"},
    .list_open = "[",
    .separators = {","},
    .closers = {"]"},
    .start = "{",
    .spelling = {.open = "[TOOL_CALLS][",
                 .before_name = "{\"name\": \"",
                 .after_name = "\", \"arguments\": ",
                 .after_arguments = "}",
                 .separator = ", ",
                 .close = "]"},
};

const CallSyntax kLlama3 = {
    .signs = {"<|start_header_id|>", "\"parameters\""},
    .openers = {"<|python_tag|>"},
    .separators = {";", ","},
    .start = "{",
    .unopened = Unopened::kLeading,
    .spelling = {.before_name = "{\"name\": \"",
                 .after_name = "\", \"parameters\": ",
                 .after_arguments = "}",
                 .parallel = false},
};

// Where the signs of two syntaxes overlap, the more particular one is first.
constexpr std::array kCalls = {&kGptOss, &kDeepSeekV4,   &kQwenXml,     &kGlm,   &kGemma4,
                               &kHermes, &kMistralNamed, &kMistralList, &kLlama3};

constexpr auto kSyntaxTokens = std::to_array<std::string_view>(
    {"<think>",      "</think>",     "<tool_call>",   "</tool_call>", "<|python_tag|>",
     "[TOOL_CALLS]", "[CALL_ID]",    "[ARGS]",        "[THINK]",      "[/THINK]",
     "<|start|>",    "<|channel|>",  "<|constrain|>", "<|message|>",  "<|end|>",
     "｜DSML｜",     "<arg_key>",    "</arg_key>",    "<arg_value>",  "</arg_value>",
     "<|tool_call>", "<tool_call|>", "<|\"|>",        "<|channel>",   "<channel|>"});

}  // namespace

std::vector<const CallSyntax*> CallSyntaxesIn(std::string_view template_source) {
  const auto holds = [&](std::string_view sign) { return template_source.contains(sign); };
  std::vector<const CallSyntax*> found;
  for (const CallSyntax* calls : kCalls) {
    if (std::ranges::all_of(calls->signs, holds)) found.push_back(calls);
  }
  return found;
}

ReplySyntax RecogniseSyntax(std::string_view template_source) {
  const std::vector<const CallSyntax*> calls = CallSyntaxesIn(template_source);
  ReplySyntax syntax{.calls = calls.empty() ? nullptr : calls.front()};
  if (syntax.has_channels()) syntax.thoughts = &kAnalysisChannel;
  for (const ThoughtSyntax* thoughts : {&kThoughtChannel, &kMistralThink, &kThink}) {
    if (syntax.thoughts == nullptr &&
        (template_source.contains(thoughts->open) || template_source.contains(thoughts->close))) {
      syntax.thoughts = thoughts;
    }
  }
  return syntax;
}

const CallSyntax& HermesCalls() { return kHermes; }

bool IsSyntaxToken(std::string_view spelling) { return std::ranges::count(kSyntaxTokens, spelling) > 0; }

}  // namespace iskra
