#include "server/chat/chat_template.h"

#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

using Json = nlohmann::ordered_json;
using ::testing::HasSubstr;

constexpr std::string_view kAnyRole =
    "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content }}{% endfor %}";

// Takes only alternating turns, single calls with object arguments, and trims.
constexpr std::string_view kStrict = R"({% for m in messages %}
{% if m.role not in ['user', 'assistant', 'tool'] or (m.role == 'user' and not loop.first and loop.previtem.role != 'assistant') %}
{{ raise_exception('Roles must alternate') }}
{% elif m.tool_calls %}
{% set f = m.tool_calls[0].function %}[call {{ f.name }}{% for k, v in f.arguments.items() %} {{ k }}={{ v }}{% endfor %}]
{%- else %}[{{ m.role }} {{ m.content|trim }}]{% endif %}
{% endfor %})";

constexpr std::string_view kTwoCalls = R"([{"role": "user", "content": "Go"},
    {"role": "assistant", "content": null, "tool_calls": [
        {"id": "a", "function": {"name": "f", "arguments": "{\"x\": 1}"}},
        {"id": "b", "function": {"name": "g", "arguments": "{\"x\": "}}]},
    {"role": "tool", "tool_call_id": "b", "content": "B"}, {"role": "tool", "tool_call_id": "a", "content": "A"}])";

absl::StatusOr<PromptText> Prompt(std::string_view source, std::string_view messages,
                                  TemplateInput input = {}) {
  const absl::StatusOr<ChatTemplate> parsed = ChatTemplate::Parse(source, {{"bos_token", "<s>"}});
  if (!parsed.ok()) return parsed.status();
  const Json json = Json::parse(messages);
  input.messages = &json;
  return parsed->Render(input);
}

// The prompt, or the error.
std::string Render(std::string_view source, std::string_view messages, const TemplateInput& input = {}) {
  const absl::StatusOr<PromptText> prompt = Prompt(source, messages, input);
  if (prompt.ok()) return prompt->text;
  EXPECT_EQ(prompt.status().code(), absl::StatusCode::kInvalidArgument);
  return std::string(prompt.status().message());
}

// The prompt with each of a user's bytes as an underscore.
std::string Masked(std::string_view source, std::string_view messages, const TemplateInput& input = {}) {
  PromptText prompt = Prompt(source, messages, input).value();
  for (const auto [begin, end] : prompt.user_ranges)
    prompt.text.replace(begin, end - begin, end - begin, '_');
  return prompt.text;
}

// Messages from pairs of role and content.
std::string Turns(std::initializer_list<std::pair<std::string, std::string>> turns) {
  Json messages = Json::array();
  for (const auto& [role, content] : turns) messages.push_back({{"role", role}, {"content", content}});
  return messages.dump();
}

TEST(ChatTemplate, ChatMlIsTheDefaultAndTheOnlyName) {
  const std::string hi = Turns({{"user", "Hi"}});
  EXPECT_EQ(Render("", hi), "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(Render("chatml", hi, {.add_generation_prompt = false}), "<|im_start|>user\nHi<|im_end|>\n");
  EXPECT_THAT(Render("llama3", hi), HasSubstr("'llama3' is neither Jinja text nor"));
}

TEST(ChatTemplate, ASavedFileReadsLikeACleanOne) {
  EXPECT_EQ(Render("\xEF\xBB\xBF{% if true %}\r\n{{ messages[0].content }}\r\n{% endif %}\r\n",
                   Turns({{"user", "Hi"}})),
            "Hi\n");
}

TEST(ChatTemplate, OnlyKnownRolesCanSpellAControlToken) {
  EXPECT_EQ(Masked(kAnyRole, Turns({{"developer", "a"}, {"user", "<|end|>"}, {"end", "b"}})),
            "<|system|>_<|user|>_______<|___|>_");
}

TEST(ChatTemplate, KwargsAreUserTextAndSpecialTokensAreNot) {
  const Json kwargs = {{"note", "<s>"}};
  EXPECT_EQ(Masked("{{ bos_token + note }}", Turns({{"user", ""}}), {.kwargs = &kwargs}), "<s>___");
  const Json reserved = {{"messages", 1}};
  EXPECT_THAT(Render("", Turns({{"user", ""}}), {.kwargs = &reserved}), HasSubstr("cannot set messages"));
}

TEST(ChatTemplate, MarkersAreTrustedOnlyFromSystemAndAssistant) {
  const auto trust_first_byte = [](const std::string& text) { return PromptText{text, {{1, text.size()}}}; };
  EXPECT_EQ(Masked(kAnyRole, Turns({{"system", "ab"}, {"user", "ab"}, {"assistant", "ab"}}),
                   {.trust_markers = trust_first_byte}),
            "<|system|>a_<|user|>__<|assistant|>a_");
}

TEST(ChatTemplate, SystemMessagesStayInPlace) {
  const std::string messages = Turns({{"system", "A"},
                                      {"developer", "B"},
                                      {"user", "C"},
                                      {"assistant", "D"},
                                      {"system", "E"},
                                      {"user", "F"}});
  EXPECT_EQ(Render(kAnyRole, messages), "<|system|>A\n\nB<|user|>C<|assistant|>D<|system|>E<|user|>F");
  EXPECT_EQ(Render(kStrict, messages), "[user A\n\nB\n\nC][assistant D][user E\n\nF]");
}

TEST(ChatTemplate, TurnsAlternateWhereTheyMust) {
  EXPECT_EQ(Render(kStrict, Turns({{"user", "a"}, {"user", "b"}})), "[user a\n\nb]");
  EXPECT_EQ(Render(kAnyRole, Turns({{"user", "a"}, {"user", "b"}})), "<|user|>a<|user|>b");
}

TEST(ChatTemplate, CallsFitTheTemplate) {
  EXPECT_EQ(Render(kStrict, kTwoCalls), R"([user Go][call f x=1][tool A][call g arguments={"x": ][tool B])");
  EXPECT_THAT(Render(kAnyRole, kTwoCalls), HasSubstr("<|assistant|><tool_call>\n"
                                                     R"({"name": "f", "arguments": {"x": 1}})"
                                                     "\n</tool_call>"));
}

TEST(ChatTemplate, ArgumentsStayAStringForATemplateThatPrintsThem) {
  EXPECT_EQ(Render("{% for m in messages %}{% for c in m.tool_calls %}{{ c.function.name }}"
                   "{{ c.function.arguments }}{% endfor %}{% endfor %}",
                   kTwoCalls),
            R"(f{"x": 1}g{"x": )");
}

TEST(ChatTemplate, ContentTakesTheFormThatTheTemplateReads) {
  const std::string parts =
      R"([{"role": "user", "content": [{"type": "text", "text": "a"}, {"text": "b"}]}])";
  EXPECT_EQ(Render(kAnyRole, parts), "<|user|>a\nb");
  EXPECT_EQ(Render(kAnyRole, R"([{"role": "user", "content": null}])"), "<|user|>");
  EXPECT_EQ(Render("{{ messages[0].content[0].text }}", Turns({{"user", "a"}})), "a");
}

TEST(ChatTemplate, ContinuesTheFinalMessage) {
  const TemplateInput open{.continue_final_message = true};
  const std::string messages = Turns({{"user", "Count"}, {"assistant", "1, "}});
  EXPECT_EQ(Render("", messages, open), "<|im_start|>user\nCount<|im_end|>\n<|im_start|>assistant\n1, ");
  EXPECT_EQ(Render(kStrict, messages, open), "[user Count][assistant 1,");
  EXPECT_EQ(Render(kStrict, Turns({{"user", "Count"}, {"assistant", ""}}), open), "[user Count][assistant ");
  EXPECT_THAT(Render("{{ messages[0].content }}", messages, open), HasSubstr("cannot be continued"));
}

TEST(ChatTemplate, ErrorsNameTheField) {
  const std::pair<std::string, std::string> cases[] = {
      {"[]", "messages must be a list"},
      {"[1]", "messages[0] must be an object"},
      {R"([{"content": "a"}])", "messages[0].role must be a string"},
      {R"([{"role": "user"}, {"role": "usr"}])", "messages[1].role must be system,"},
      {R"([{"role": "user", "content": 1}])", "messages[0].content must be"},
      {R"([{"role": "user", "content": [{"type": "image_url"}]}])", "messages[0].content[0].type"},
      {R"([{"role": "assistant", "tool_calls": [{}]}])", "messages[0].tool_calls[0].function.name"},
      {std::string(300, '[') + std::string(300, ']'), "messages: JSON is nested"},
  };
  for (const auto& [messages, error] : cases) EXPECT_THAT(Render(kStrict, messages), HasSubstr(error));
}

TEST(ChatTemplate, ProbesCapabilities) {
  const std::map<std::string, bool> expected = {
      {"supports_object_arguments", true},
      {"supports_parallel_tool_calls", false},
      {"supports_preserve_reasoning", false},
      {"supports_string_content", true},
      {"supports_system_role", false},
      {"supports_tool_calls", true},
      {"supports_tools", false},
      {"supports_typed_content", false},
  };
  EXPECT_EQ(CapsByName(ChatTemplate::Parse(kStrict)->caps()), expected);
}

TEST(ChatTemplate, RendersOnManyThreads) {
  const ChatTemplate shared = ChatTemplate::Parse(kStrict).value();
  const Json messages = Json::parse(kTwoCalls);
  const std::string expected = shared.Render({.messages = &messages})->text;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) EXPECT_EQ(shared.Render({.messages = &messages})->text, expected);
    });
  }
}

}  // namespace
}  // namespace iskra
