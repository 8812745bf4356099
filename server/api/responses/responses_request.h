// The request of /v1/responses.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "server/api/completion/completion_request.h"
#include "server/api/json/fields.h"

namespace iskra {

// A tool as the client knows it. The model sees every tool as a function with a flat name.
struct ResponsesTool {
  enum class Kind : uint8_t {
    kFunction,
    kCustom,  // It takes free text, which the model writes as the argument kCustomToolInput.
    kSearch,  // The client's search for more tools.
  };

  std::string name;
  std::string group;  // Its namespace, or empty.
  Kind kind = Kind::kFunction;

  bool operator==(const ResponsesTool&) const = default;
};

inline constexpr const char* kCustomToolInput = "input";

using ResponsesTools = std::map<std::string, ResponsesTool>;  // By the flat name.

CompletionRequest ReadResponsesRequest(RequestFields& fields, ResponsesTools& tools);

}  // namespace iskra
