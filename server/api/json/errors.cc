#include "server/api/json/errors.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace iskra {
namespace {

constexpr std::string_view kOverflow = "iskra/context-overflow";  // Its fields as a JSON list.
constexpr std::string_view kHttpStatus = "iskra/http-status";

int HttpStatus(const absl::Status& status) {
  if (const auto explicit_status = status.GetPayload(kHttpStatus))
    return std::stoi(std::string(*explicit_status));
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kCancelled:
      return 499;  // As nginx logs a client that has gone.
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

std::string_view ErrorType(int http_status) {
  switch (http_status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
      return "rate_limit_error";
    case 500:
      return "server_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return "invalid_request_error";
  }
}

}  // namespace

std::string ContextOverflow::size() const {
  return absl::StrCat(counted_all ? "" : "more than ", prompt_tokens, " tokens");
}

absl::Status ContextOverflowError(const ContextOverflow& overflow) {
  // Clients match on these words: some on the first half, others on the second.
  absl::Status status = absl::OutOfRangeError(absl::StrCat(
      "request (", overflow.size(), ") exceeds the available context size; maximum context length is ",
      overflow.context, " tokens"));
  status.SetPayload(
      kOverflow,
      absl::Cord(Serialize(Json::array({overflow.prompt_tokens, overflow.context, overflow.counted_all}))));
  return status;
}

std::optional<ContextOverflow> AsContextOverflow(const absl::Status& status) {
  const auto payload = status.GetPayload(kOverflow);
  if (!payload) return std::nullopt;
  const Json fields = Json::parse(std::string(*payload));
  return ContextOverflow{.prompt_tokens = fields[0], .context = fields[1], .counted_all = fields[2]};
}

absl::Status WithHttpStatus(absl::Status status, int http_status) {
  status.SetPayload(kHttpStatus, absl::Cord(absl::StrCat(http_status)));
  return status;
}

Json ErrorBody(const absl::Status& status) {
  const int code = HttpStatus(status);
  Json error = {{"code", code}, {"message", status.message()}, {"type", ErrorType(code)}};
  if (const std::optional<ContextOverflow> overflow = AsContextOverflow(status)) {
    error.update({{"code", "context_length_exceeded"},
                  {"type", "exceed_context_size_error"},
                  {"n_prompt_tokens", overflow->prompt_tokens},
                  {"n_ctx", overflow->context}});
  }
  return {{"error", std::move(error)}};
}

HttpResponse JsonResponse(const Json& body) {
  return {.content_type = kJsonContentType, .body = Serialize(body)};
}

HttpResponse ErrorResponse(const absl::Status& status) {
  HttpResponse response = JsonResponse(ErrorBody(status));
  response.status = HttpStatus(status);
  if (response.status == 429 || response.status == 503) response.headers["Retry-After"] = "1";
  if (response.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

}  // namespace iskra
