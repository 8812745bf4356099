#include "server/api/completion/call_checker.h"

#include <algorithm>

#include "base/status_macros.h"

namespace iskra {

absl::Status CallChecker::Read(std::span<const ReplyEvent> events) {
  if (!check_) return absl::OkStatus();
  for (const ReplyEvent& event : events) {
    const size_t choice = std::visit([](const auto& one) { return one.choice; }, event);
    calls_.resize(std::max(calls_.size(), choice + 1));
    std::vector<ToolCall>& calls = calls_[choice];
    if (const auto* start = std::get_if<CallStart>(&event)) calls.push_back({.name = start->name});
    if (const auto* delta = std::get_if<ArgumentsDelta>(&event)) calls.back().arguments += delta->text;
    const auto* end = std::get_if<ChoiceEnd>(&event);
    if (end == nullptr || end->reason == EndReason::kLength) continue;
    for (const ToolCall& call : calls) RETURN_IF_ERROR(check_(call.name, call.arguments));
  }
  return absl::OkStatus();
}

}  // namespace iskra
