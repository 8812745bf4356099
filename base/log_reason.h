// What the log may say of an error whose message may quote a request.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace iskra {

inline constexpr std::string_view kLogReason = "iskra/log-reason";

inline absl::Status WithLogReason(absl::Status status, std::string_view reason) {
  status.SetPayload(kLogReason, absl::Cord(reason));
  return status;
}

// The reason given above, or else the message up to its first colon or quotation. So a message must keep a
// request's text behind one of those.
inline std::string LogReason(const absl::Status& status) {
  constexpr size_t kMaxBytes = 200;
  if (const auto reason = status.GetPayload(kLogReason)) return std::string(*reason).substr(0, kMaxBytes);
  std::string_view words = status.message();
  for (const std::string_view sign : {": ", " '", " \"", " `"}) words = words.substr(0, words.find(sign));
  return std::string(words.substr(0, kMaxBytes));
}

}  // namespace iskra
