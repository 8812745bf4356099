#include "server/api/blocks/tool_list.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/api/blocks/block_request.h"

namespace iskra {
namespace {

std::string FunctionName(const Json& function) { return function["function"]["name"]; }

}  // namespace

ToolList::Entry& ToolList::Define(Json function) {
  const auto [place, is_new] = by_name_.emplace(FunctionName(function), entries_.size());
  Entry& entry = is_new ? entries_.emplace_back() : entries_[place->second];
  if (entry.function != function) entry = {.function = std::move(function)};
  return entry;
}

void ToolList::ListOnce(Entry& entry) {
  if (!std::exchange(entry.described, true)) listed_.push_back(entry.function);
}

void ToolList::List(Json function) { ListOnce(Define(std::move(function))); }

void ToolList::Defer(Json function) { Define(std::move(function)); }

void ToolList::ListDeferred() {
  for (Entry& entry : entries_) ListOnce(entry);
}

std::string ToolList::Show(const std::string& name) {
  std::string shown = name;
  if (const auto place = by_name_.find(name); place != by_name_.end()) {
    Entry& entry = entries_[place->second];
    entry.removed = false;
    if (!std::exchange(entry.described, true)) shown = Serialize(entry.function);
  }
  return absl::StrCat("You can now call this function: ", shown);
}

std::string ToolList::Add(std::vector<Json> functions) {
  // Only with a list does a template say how to write a call.
  const bool begins_list = !lists_any();
  std::string text;
  for (Json& function : functions) {
    Entry& entry = Define(std::move(function));
    if (begins_list) ListOnce(entry);
    AppendLine(Show(FunctionName(entry.function)), text);
  }
  return text;
}

std::string ToolList::Remove(const std::string& name) {
  if (const auto place = by_name_.find(name); place != by_name_.end()) entries_[place->second].removed = true;
  return absl::StrCat("You can no longer call this function: ", name);
}

void ToolList::MoveTo(ChatInput& input) {
  for (Entry& entry : entries_) {
    if (!entry.removed) input.tools.push_back(std::move(entry.function));
  }
  input.listed_tools = std::move(listed_);
}

}  // namespace iskra
