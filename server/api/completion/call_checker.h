// Checks the calls of a reply when their choice ends.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/reply/reply_events.h"

namespace iskra {

class CallChecker {
 public:
  using Check = std::function<absl::Status(std::string_view name, std::string_view arguments)>;

  // Without `check` every call passes.
  explicit CallChecker(Check check) : check_(std::move(check)) {}

  // Takes the reply's next events. After an error they must not reach the client.
  absl::Status Read(std::span<const ReplyEvent> events);

 private:
  Check check_;
  std::vector<std::vector<ToolCall>> calls_;  // Of each choice.
};

}  // namespace iskra
