// GET requests to the hub and to wherever it redirects.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "loader/hub/hub_options.h"
#include "loader/hub/url.h"

namespace iskra {

struct HubRequest {
  Url url;
  int64_t from = 0;                   // The first byte wanted. A server may send the whole file instead.
  int64_t until = 0;                  // One past the last, or 0 for the end of the file.
  std::chrono::seconds patience{30};  // For a connection, and for the next byte.

  // Gets each piece of the body with its position in the file, on another thread. An error ends the request.
  std::function<absl::Status(int64_t position, std::string_view bytes)> receive;
};

struct HubReply {
  std::string next_page;  // From the Link header.
};

// Errors are Unavailable where another try may help, and Cancelled on request.
class HubClient {
 public:
  static absl::StatusOr<HubClient> Create(const HubOptions& options, std::function<bool()> cancelled);

  const HubOptions& options() const { return options_; }

  // `path` is not yet encoded and has no leading '/'.
  Url At(std::string_view path, std::string_view query = "") const;

  absl::StatusOr<HubReply> Get(const HubRequest& request) const;

  absl::Status CheckCancelled() const;
  absl::Status Sleep(std::chrono::milliseconds duration) const;

  // Repeats `attempt` while it gives Unavailable, with growing pauses, `tries` times in all. An attempt that
  // has come further than any before sets its argument, and the count starts again. Unless `tries`
  // is 1, a wait that the server asks for takes the place of the pause, and is counted apart.
  absl::Status Retry(int tries, const std::function<absl::Status(bool& advanced)>& attempt) const;

 private:
  HubClient() = default;

  HubOptions options_;
  Url endpoint_;
  std::function<bool()> cancelled_;
};

}  // namespace iskra
