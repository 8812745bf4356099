#include "loader/hub/retry_after.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace iskra {
namespace {

std::optional<absl::Duration> ParseSeconds(std::string_view text) {
  uint64_t seconds = 0;
  if (!absl::SimpleAtoi(text, &seconds)) return std::nullopt;
  return absl::Seconds(std::min<uint64_t>(seconds, INT64_MAX));
}

std::optional<absl::Duration> WaitOfQuota(std::string_view quota) {
  std::optional<absl::Duration> reset;
  bool spent = false;
  for (const std::string_view parameter : absl::StrSplit(quota, ';')) {
    const std::pair<std::string_view, std::string_view> sides = absl::StrSplit(parameter, '=');
    const std::string_view key = absl::StripAsciiWhitespace(sides.first);
    if (key == "r") spent = absl::StripAsciiWhitespace(sides.second) == "0";
    if (key == "t") reset = ParseSeconds(sides.second);
  }
  return spent ? reset : std::nullopt;
}

}  // namespace

std::optional<absl::Duration> AskedWait(std::string_view retry_after, std::string_view rate_limit,
                                        absl::Time now) {
  std::optional<absl::Duration> wait = ParseSeconds(retry_after);
  if (const auto date = ParseHttpDate(retry_after)) wait = std::max(*date - now, absl::ZeroDuration());
  for (const std::string_view quota : absl::StrSplit(rate_limit, ','))
    wait = std::max(wait, WaitOfQuota(quota));
  return wait;
}

std::optional<absl::Time> ParseHttpDate(std::string_view text) {
  absl::Time time;
  if (!absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT", text, &time, nullptr)) return std::nullopt;
  return time;
}

}  // namespace iskra
