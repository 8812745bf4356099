#include "server/chat/template_probe.h"

#include <initializer_list>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace iskra {
namespace {

using Strings = std::initializer_list<std::string_view>;

constexpr std::string_view kSystem = R"({"role": "system", "content": "FirstRule"})";
constexpr std::string_view kLateSystem = R"({"role": "system", "content": "LateRule"})";
constexpr std::string_view kSwitch = R"({"role": "system", "content": "First/thinkRule"})";
constexpr std::string_view kUser = R"({"role": "user", "content": "FirstQuestion"})";
constexpr std::string_view kNextUser = R"({"role": "user", "content": "NextQuestion"})";
constexpr std::string_view kAssistant = R"({"role": "assistant", "content": "FirstAnswer"})";
constexpr std::string_view kNarrator = R"({"role": "narrator", "content": "AnAside"})";
constexpr std::string_view kCall =
    R"({"role": "assistant", "reasoning_content": "SomeThought", "tool_calls": [
    {"id": "call_1", "function": {"name": "called_tool", "arguments": {"where": "FirstPlace"}}}]})";
constexpr std::string_view kBrokenCall = R"({"role": "assistant", "tool_calls": [
    {"id": "call_1", "function": {"name": "called_tool", "arguments": "{\"where\": \"FirstPlace"}}]})";
constexpr std::string_view kTwoCalls = R"({"role": "assistant", "tool_calls": [
    {"id": "call_1", "function": {"name": "called_tool", "arguments": {"where": "FirstPlace"}}},
    {"id": "call_2", "function": {"name": "called_tool", "arguments": {"where": "NextPlace"}}}]})";
constexpr std::string_view kResult =
    R"({"role": "tool", "tool_call_id": "call_1", "content": "FirstResult"})";
constexpr std::string_view kNextResult =
    R"({"role": "tool", "tool_call_id": "call_2", "content": "NextResult"})";
constexpr std::string_view kTools = R"([{"type": "function", "function": {"name": "offered_tool",
    "description": "Looks.", "parameters": {"type": "object", "required": ["where"],
    "properties": {"where": {"type": "string", "description": "A place."}}}}}])";
constexpr std::string_view kBareTools = R"([{"type": "function", "function": {"name": "offered_tool"}}])";

bool ShowsInOrder(std::string_view prompt, Strings words) {
  for (const std::string_view word : words) {
    const size_t at = prompt.find(word);
    if (at == std::string_view::npos) return false;
    prompt.remove_prefix(at);
  }
  return true;
}

// Each probe renders with what the earlier ones have found.
class Prober {
 public:
  explicit Prober(const RenderWithCaps& render) : render_(render) {}

  TemplateCaps Run() && {
    ProbeContent();
    ProbeRoles();
    ProbeTools();
    ProbeCalls();
    ProbeResults();
    ProbeTurns();
    return caps_;
  }

 private:
  // Empty if the template refuses.
  std::string Prompt(Strings messages, std::string_view tools = "null") const {
    const auto message_list =
        nlohmann::ordered_json::parse(absl::StrCat("[", absl::StrJoin(messages, ","), "]"));
    const auto tool_list = nlohmann::ordered_json::parse(tools);
    const absl::StatusOr<PromptText> prompt =
        render_({.messages = &message_list, .tools = &tool_list}, caps_);
    return prompt.ok() ? prompt->text : "";
  }

  // Changes `flag` from its default only if that makes `works` true.
  template <typename Works>
  void FlipIfNeeded(bool& flag, Works works) {
    if (works()) return;
    flag = !flag;
    if (!works()) flag = !flag;
  }

  void ProbeContent() {
    // A template that prints a list of parts, keys and all, does not understand it.
    const auto shows_text = [&] {
      const std::string prompt = Prompt({kUser});
      return absl::StrContains(prompt, "FirstQuestion") && !absl::StrContains(prompt, "'text': ");
    };
    FlipIfNeeded(caps_.needs_tool_list, shows_text);
    const bool strings_work = shows_text();
    caps_.supports_string_content = false;
    caps_.supports_typed_content = shows_text();
    caps_.supports_string_content = strings_work || !caps_.supports_typed_content;
  }

  void ProbeRoles() {
    caps_.supports_system_role = ShowsInOrder(Prompt({kSystem, kUser}), {"FirstRule"});
    caps_.reads_switch_in_system = ShowsInOrder(Prompt({kSwitch, kUser}), {"FirstRule"});
    const std::string late = Prompt({kSystem, kUser, kAssistant, kLateSystem, kNextUser});
    caps_.supports_late_system = caps_.supports_system_role &&
                                 ShowsInOrder(late, {"FirstRule", "FirstAnswer", "LateRule", "NextQuestion"});
    FlipIfNeeded(caps_.system_needs_final_user,
                 [&] { return ShowsInOrder(Prompt({kSystem, kUser, kAssistant}), {"FirstRule"}); });
    caps_.supports_any_role = ShowsInOrder(Prompt({kUser, kNarrator}), {"narrator", "AnAside"});
  }

  void ProbeTools() {
    caps_.supports_tools = ShowsInOrder(Prompt({kUser}, kTools), {"offered_tool"});
    FlipIfNeeded(caps_.needs_complete_tools, [&] { return !Prompt({kUser}, kBareTools).empty(); });
  }

  void ProbeCalls() {
    // Ending on the call keeps a template that refuses tool results in the running.
    const auto prompt = [&] { return Prompt({kUser, kCall}, kTools); };
    const auto shows_call = [&] { return absl::StrContains(prompt(), "called_tool"); };
    const auto shows_arguments = [&] {
      return ShowsInOrder(prompt(), {"where", "FirstPlace"}) && !absl::StrContains(prompt(), "{'where'");
    };
    FlipIfNeeded(caps_.needs_short_call_ids, shows_call);
    FlipIfNeeded(caps_.supports_object_arguments, shows_arguments);

    // Some templates show calls only beside null content, and some add an empty turn beside "".
    const size_t size_beside_empty = shows_call() ? prompt().size() : std::string::npos;
    caps_.needs_null_content = true;
    FlipIfNeeded(caps_.supports_object_arguments, shows_arguments);
    caps_.needs_null_content = shows_call() && prompt().size() < size_beside_empty;

    caps_.supports_tool_calls = shows_call();
    caps_.supports_string_arguments = ShowsInOrder(Prompt({kUser, kBrokenCall}, kTools), {"FirstPlace"});
  }

  void ProbeResults() {
    const std::string prompt = Prompt({kUser, kCall, kResult}, kTools);
    caps_.supports_tool_results = ShowsInOrder(prompt, {"FirstResult"});
    caps_.supports_preserve_reasoning = ShowsInOrder(prompt, {"SomeThought"});
    caps_.supports_user_after_tool_result =
        ShowsInOrder(Prompt({kUser, kCall, kResult, kNextUser}, kTools), {"FirstResult", "NextQuestion"});
    caps_.supports_parallel_tool_calls =
        caps_.supports_tool_calls &&
        ShowsInOrder(Prompt({kUser, kTwoCalls, kResult, kNextResult}, kTools), {"FirstPlace", "NextPlace"});
  }

  void ProbeTurns() {
    FlipIfNeeded(caps_.needs_alternation, [&] {
      return ShowsInOrder(Prompt({kUser, kNextUser}), {"FirstQuestion", "NextQuestion"}) &&
             !Prompt({kAssistant, kUser}).empty() &&
             !Prompt({kUser, kAssistant, kAssistant, kNextUser}).empty() &&
             !Prompt({kUser, kCall, kResult, kNextUser}, kTools).empty();
    });
    FlipIfNeeded(caps_.needs_user, [&] { return ShowsInOrder(Prompt({kSystem}), {"FirstRule"}); });
    FlipIfNeeded(caps_.tools_need_user_first,
                 [&] { return ShowsInOrder(Prompt({kSystem}, kTools), {"offered_tool"}); });
    FlipIfNeeded(caps_.supports_lone_results,
                 [&] { return ShowsInOrder(Prompt({kUser, kResult}, kTools), {"FirstResult"}); });
  }

  const RenderWithCaps& render_;
  TemplateCaps caps_;
};

}  // namespace

TemplateCaps ProbeTemplate(const RenderWithCaps& render) { return Prober(render).Run(); }

}  // namespace iskra
