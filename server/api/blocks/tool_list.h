// The functions of a conversation in which they come and go. One that comes later is described at that place:
// among the others it would change the start of the prompt, and so lose the cache.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/api/completion/completion_request.h"

namespace iskra {

// Each `function` is one of FunctionTool's. It replaces an earlier one of its name.
class ToolList {
 public:
  // For the list at the start of the prompt.
  void List(Json function);
  // Keeps it out of the prompt until Show.
  void Defer(Json function);
  void ListDeferred();

  // These return what to tell the model.
  std::string Show(const std::string& name);
  std::string Add(std::vector<Json> functions);
  std::string Remove(const std::string& name);

  bool lists_any() const { return !listed_.empty(); }

  void MoveTo(ChatInput& input);

 private:
  struct Entry {
    Json function;
    bool described = false;
    bool removed = false;
  };

  Entry& Define(Json function);
  void ListOnce(Entry& entry);

  std::vector<Entry> entries_;
  std::map<std::string, size_t> by_name_;
  Json listed_;
};

}  // namespace iskra
