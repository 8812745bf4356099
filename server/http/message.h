// Requests and responses, free of the HTTP library.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace iskra {

// The longest that a handler waits before it looks at its client again.
inline constexpr std::chrono::milliseconds kClientCheckInterval{50};

// The other end of a request. Used on the request's own thread, until its response has been sent.
class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // Fails with ResourceExhausted if the body is too large, and with Unavailable if the server holds too many.
  virtual absl::StatusOr<std::string> ReadBody() = 0;

  // Cancelled once the client has gone, Unavailable once the server has been interrupted.
  virtual absl::Status Check() const = 0;

  // Whether the server waits for its last requests. A stream without an end of its own should then close.
  virtual bool draining() const = 0;
};

// What the transport makes of a request. The handler words the refusal.
enum class Admission : uint8_t { kAccepted, kMalformed, kTooManyConnections, kDraining };

using StringMap = std::map<std::string, std::string, std::less<>>;

inline std::optional<std::string_view> Lookup(const StringMap& map, std::string_view name) {
  const auto found = map.find(name);
  if (found == map.end()) return std::nullopt;
  return found->second;
}

struct HttpRequest {
  std::string method;
  std::string path;
  StringMap query;
  StringMap headers;      // The names are in lower case.
  bool loopback = false;  // Whether it arrived on a loopback address.
  Admission admission = Admission::kAccepted;
  HttpClient* client = nullptr;
};

// Keeps a quiet stream alive. Clients skip it.
inline constexpr std::string_view kPingComment = ":\n\n";

// Appends the server-sent events that are ready, waiting up to kClientCheckInterval, and returns false after
// the last. It is called on however slowly the client reads, and destroyed as soon as it ends or the client
// goes.
using EventSource = std::function<bool(std::string& events)>;

struct HttpResponse {
  int status = 200;
  std::string content_type;
  std::string body;
  StringMap headers;
  EventSource events;  // If set, the response is an event stream.
};

using HttpHandler = std::function<HttpResponse(const HttpRequest&)>;

}  // namespace iskra
