#include "loader/hub/remote_header.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace iskra {
namespace {

// A later part's header fits the first request, and one with a large vocabulary the third.
constexpr int64_t kFirstBytes = 256 << 10;
constexpr int64_t kGrowth = 8;

// Lengthens `start`, the file's first bytes, to `request.until`.
absl::Status FetchMore(const HubClient& client, HubRequest request, int tries, std::string& start) {
  request.receive = [&](int64_t position, std::string_view bytes) {
    const int64_t known = std::ssize(start) - position;  // A server without ranges starts again, and goes on.
    if (known < 0) return absl::FailedPreconditionError("the server sent another range than was asked for");
    if (known < std::ssize(bytes)) start += bytes.substr(known, request.until - std::ssize(start));
    return position + std::ssize(bytes) > request.until ? absl::OutOfRangeError("enough") : absl::OkStatus();
  };
  return client.Retry(tries, [&](bool& advanced) {
    request.from = std::ssize(start);
    absl::Status status = client.Get(request).status();
    advanced = std::ssize(start) > request.from;
    if (std::ssize(start) == request.until) return absl::OkStatus();
    return status.ok() ? absl::UnavailableError(absl::StrCat("the download ended at byte ", start.size()))
                       : status;
  });
}

}  // namespace

absl::StatusOr<GgufHeader> ReadRemoteHeader(const HubClient& client, const Url& url, const RemoteFile& file,
                                            bool in_a_hurry) {
  std::string start;
  const auto read = [&](int64_t offset, std::span<uint8_t> out) -> absl::Status {
    if (const int64_t end = offset + std::ssize(out); end > std::ssize(start)) {
      HubRequest request = {.url = url};
      request.until = std::min(file.size, std::max({end, kFirstBytes, kGrowth * std::ssize(start)}));
      if (in_a_hurry) request.patience = kHurriedPatience;
      RETURN_IF_ERROR(InFile(file.name, FetchMore(client, request, in_a_hurry ? 1 : 6, start)));
    }
    std::ranges::copy_n(start.begin() + offset, std::ssize(out), out.begin());
    return absl::OkStatus();
  };
  return ReadGgufHeader({file.name, file.size, read});
}

}  // namespace iskra
