// How long a server asks its client to wait.
#pragma once

#include <optional>
#include <string_view>

#include "absl/time/time.h"

namespace iskra {

// The longest wait that the values of two headers ask for: Retry-After, in seconds or as a date, and the
// IETF's RateLimit, such as `"api";r=0;t=55`, where no request remains. It is never negative.
std::optional<absl::Duration> AskedWait(std::string_view retry_after, std::string_view rate_limit,
                                        absl::Time now);

// Such as "Sun, 06 Nov 1994 08:49:37 GMT".
std::optional<absl::Time> ParseHttpDate(std::string_view text);

}  // namespace iskra
