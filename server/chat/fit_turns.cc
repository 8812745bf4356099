#include "server/chat/fit_turns.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <unordered_map>
#include <utility>

namespace iskra {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Origin;
using jinja::Text;
using jinja::Value;
using Messages = std::vector<ChatMessage>;
using CallsById = std::unordered_map<std::string_view, size_t>;

// Empty if two calls have one id.
CallsById IndexCalls(const List& calls) {
  CallsById index;
  for (size_t i = 0; i < calls.size(); ++i) index[StringOrEmpty(calls[i].dict(), "id")] = i;
  if (index.size() < calls.size()) index.clear();
  return index;
}

// System messages keep their places, and results of unknown ids their order.
void SortAnswers(const List& calls, std::span<ChatMessage> answers) {
  const CallsById index = IndexCalls(calls);
  const auto rank = [&](const ChatMessage& message) {
    if (message.role != "tool") return calls.size() + 1;
    const auto call = index.find(StringOrEmpty(message.fields, "tool_call_id"));
    return call == index.end() ? calls.size() : call->second;
  };
  std::vector<ChatMessage*> places;
  Messages sorted;
  for (ChatMessage& message : answers) {
    if (message.role == "system") continue;
    places.push_back(&message);
    sorted.push_back(std::move(message));
  }
  std::ranges::stable_sort(sorted, {}, rank);
  for (auto [place, message] : std::views::zip(places, sorted)) *place = std::move(message);
}

ChatMessage EmptyTurn(const char* role) { return {.role = role, .content = Value(Text())}; }

void MergeLeadingSystemMessages(Messages& messages) {
  const auto end = EndOfLeadingSystem(messages);
  if (end == messages.begin()) return;
  for (auto next = messages.begin() + 1; next != end; ++next)
    AppendParagraph(messages[0].content, next->content.text());
  messages.erase(messages.begin() + 1, end);
}

// Turns the messages whose role the template cannot take at their place into user messages, and says which.
std::vector<bool> MoveToUserSide(Messages& messages, const TemplateCaps& caps) {
  std::vector<bool> moved(messages.size());
  bool after_calls = false;
  for (auto [i, message] : std::views::enumerate(messages)) {
    if (message.role == "assistant") after_calls = !message.calls.empty();
    moved[i] = message.role == "tool" &&
               !(caps.supports_tool_results && (after_calls || caps.supports_lone_results));
  }
  const bool keeps_leading =
      caps.supports_system_role && (!caps.system_needs_final_user || messages.back().role == "user");
  bool before_result = false;  // Nothing may come between a call and its result.
  for (size_t i = messages.size(); i-- > 0;) {
    ChatMessage& message = messages[i];
    if (message.role == "system") {
      moved[i] = i == 0 ? !keeps_leading : !caps.supports_late_system || before_result;
    } else if (moved[i]) {
      Text labelled("Tool result: ", Origin::kUser);
      labelled.Append(message.content.text());
      message.content = Value(std::move(labelled));
    }
    if (message.role != "system") before_result = message.role == "tool" && !moved[i];
    if (moved[i]) message = {.role = "user", .content = message.content};
  }
  return moved;
}

// A moved message joins a user-side neighbour, since many templates want the two sides to alternate.
Messages JoinMovedMessages(Messages messages, const std::vector<bool>& moved, const TemplateCaps& caps) {
  Messages joined;
  for (size_t i = 0; i < messages.size(); ++i) {
    ChatMessage& message = messages[i];
    const std::string_view before = i > 0 ? joined.back().role : std::string_view();
    const bool joins_before =
        moved[i] && (before == "user" || (before == "tool" && !caps.supports_user_after_tool_result));
    const bool takes_before =
        i > 0 && moved[i - 1] && before == "user" && (message.role == "user" || message.role == "tool");
    if (!joins_before && !takes_before) {
      joined.push_back(std::move(message));
      continue;
    }
    AppendParagraph(joined.back().content, message.content.text());
    if (moved[i]) continue;
    joined.back().role = message.role;
    joined.back().fields = std::move(message.fields);
  }
  return joined;
}

// Gives each call a message of its own, followed by its results. Those of unknown ids pair up by position.
void AppendSingleCalls(const ChatMessage& message, std::span<ChatMessage> results, Messages& out) {
  const List& calls = message.calls;
  const CallsById call_by_id = IndexCalls(calls);
  std::vector<Messages> results_of(calls.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const auto call = call_by_id.find(StringOrEmpty(results[i].fields, "tool_call_id"));
    results_of[call != call_by_id.end() ? call->second : std::min(i, calls.size() - 1)].push_back(
        std::move(results[i]));
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    out.push_back({message.role,
                   i == 0 ? message.content : Value(Text()),
                   {calls[i]},
                   i == 0 ? message.fields : Dict()});
    std::ranges::move(results_of[i], std::back_inserter(out));
  }
}

Messages SplitParallelCalls(Messages messages) {
  Messages split;
  for (auto next = messages.begin(); next != messages.end();) {
    ChatMessage& message = *next++;
    if (message.calls.size() < 2) {
      split.push_back(std::move(message));
      continue;
    }
    const auto end =
        std::find_if(next, messages.end(), [](const ChatMessage& other) { return other.role != "tool"; });
    AppendSingleCalls(message, {next, end}, split);
    next = end;
  }
  return split;
}

// Joins neighbours of one role, and otherwise gives an empty turn to the side that is missing. Calls and
// their results belong to the answer that they precede.
Messages Alternate(Messages messages) {
  Messages out;
  bool asked = false;  // The user has spoken last, but for calls and results.
  for (ChatMessage& message : messages) {
    const bool is_user = message.role == "user";
    if (is_user || message.role == "assistant") {
      if (!out.empty() && out.back().role == message.role && out.back().calls.empty() &&
          message.calls.empty()) {
        AppendParagraph(out.back().content, message.content.text());
        continue;
      }
      if (is_user == asked) out.push_back(EmptyTurn(is_user ? "assistant" : "user"));
      asked = is_user || !message.calls.empty();
    }
    out.push_back(std::move(message));
  }
  return out;
}

void AddMissingUser(Conversation& conversation, const TemplateCaps& caps) {
  Messages& messages = conversation.messages;
  const auto first = EndOfLeadingSystem(messages);
  const auto user = std::ranges::find(messages, "user", &ChatMessage::role);
  const bool lacks_any = user == messages.end();
  if ((caps.needs_user && lacks_any) ||
      (caps.tools_need_user_first && !conversation.tools.empty() && (lacks_any || user != first))) {
    messages.insert(first, EmptyTurn("user"));
  }
}

}  // namespace

void SortResults(Messages& messages) {
  for (auto caller = messages.begin(); caller != messages.end(); ++caller) {
    if (caller->calls.empty()) continue;
    SortAnswers(caller->calls,
                {caller + 1, std::ranges::find(caller + 1, messages.end(), "assistant", &ChatMessage::role)});
  }
}

void FitTurns(Conversation& conversation, const TemplateCaps& caps) {
  Messages& messages = conversation.messages;
  MergeLeadingSystemMessages(messages);
  const std::vector<bool> moved = MoveToUserSide(messages, caps);
  messages = JoinMovedMessages(std::move(messages), moved, caps);
  if (!caps.supports_parallel_tool_calls) messages = SplitParallelCalls(std::move(messages));
  AddMissingUser(conversation, caps);
  if (caps.needs_alternation) messages = Alternate(std::move(messages));
}

}  // namespace iskra
