// How a status reaches the client.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/api/json/json.h"
#include "server/http/message.h"

namespace iskra {

inline constexpr const char* kJsonContentType = "application/json; charset=utf-8";

struct ContextOverflow {
  int64_t prompt_tokens = 0;
  int context = 0;
  bool counted_all = true;  // Otherwise the prompt has more tokens.

  // "N tokens" or "more than N tokens".
  std::string size() const;
};

// The error by which clients know that they must shorten the conversation.
absl::Status ContextOverflowError(const ContextOverflow& overflow);

// Of that error, and of no other.
std::optional<ContextOverflow> AsContextOverflow(const absl::Status& status);

// For an HTTP status that no status code stands for.
absl::Status WithHttpStatus(absl::Status status, int http_status);

// {"error": {code, message, type}}
Json ErrorBody(const absl::Status& status);

HttpResponse JsonResponse(const Json& body);
HttpResponse ErrorResponse(const absl::Status& status);

}  // namespace iskra
