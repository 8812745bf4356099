#include "server/api/api_server.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/log_reason.h"
#include "base/status_macros.h"
#include "server/api/json/errors.h"
#include "server/api/routes/route_table.h"
#include "server/http/api_keys.h"
#include "server/http/http_server.h"
#include "server/http/origin_policy.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

std::string MachineName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

HttpOptions TransportOptions(const ServerSettings& settings) {
  HttpOptions options{.host = settings.host,
                      .port = settings.port,
                      .tls_certificate = settings.ssl_cert_file,
                      .tls_key = settings.ssl_key_file,
                      .ping_interval = std::chrono::seconds(settings.sse_ping_seconds)};
  if (settings.timeout_seconds > 0) options.timeout = std::chrono::seconds(settings.timeout_seconds);
  return options;
}

absl::Status CheckAdmission(Admission admission) {
  switch (admission) {
    case Admission::kMalformed:
      return absl::InvalidArgumentError("this is not a valid HTTP/1.1 request, or its headers are too long");
    case Admission::kTooManyConnections:
      return absl::UnavailableError("the server has too many connections; try again shortly");
    case Admission::kDraining:
      return absl::UnavailableError("the server is shutting down");
    default:
      return absl::OkStatus();
  }
}

// Neither the query nor the whole message of a client's error is logged: they may hold a key or part of a
// prompt.
void Log(const HttpRequest& request, int http_status, const absl::Status& status) {
  constexpr size_t kMaxPathBytes = 100;
  const bool our_fault = http_status == 500;
  // Clients poll a server that is loading or busy.
  const bool routine = status.ok() || http_status == 503;
  const auto level = our_fault ? spdlog::level::err : routine ? spdlog::level::debug : spdlog::level::info;
  if (!spdlog::should_log(level)) return;
  const std::string reason = our_fault ? std::string(status.message()) : LogReason(status);
  spdlog::log(level, "{} {}: {}{}", absl::CEscape(request.method.substr(0, kMaxPathBytes)),
              absl::CEscape(request.path.substr(0, kMaxPathBytes)), http_status,
              reason.empty() ? "" : " " + absl::Utf8SafeCEscape(reason));
}

}  // namespace

struct ApiServer::Parts {
  HttpResponse Answer(const HttpRequest& request) {
    std::string_view path = request.path;
    absl::StatusOr<const Route*> route = absl::NotFoundError(absl::StrCat("all routes begin with ", prefix));
    if (absl::ConsumePrefix(&path, prefix)) route = FindRoute(request.method, path);
    RouteResult result = Dispatch(request, route, path);
    const absl::Status status = result.status();
    const auto refuse = route.ok() ? (*route)->refuse : ErrorResponse;
    HttpResponse response = status.ok() ? *std::move(result) : refuse(status);
    response.headers["X-Content-Type-Options"] = "nosniff";
    origins.AddCorsHeaders(request, response);
    Log(request, response.status, status);
    return response;
  }

  RouteResult Dispatch(const HttpRequest& request, const absl::StatusOr<const Route*>& route,
                       std::string_view path) {
    const bool open = route.ok() && (*route)->open;
    if (!open || request.admission != Admission::kTooManyConnections)
      RETURN_IF_ERROR(CheckAdmission(request.admission));
    RETURN_IF_ERROR(origins.Check(request, request.method == "POST" || request.query.contains("reload")));
    if (request.method == "OPTIONS") return HttpResponse{};  // A browser asks first, and without the key.
    RETURN_IF_ERROR(route.status());
    ASSIGN_OR_RETURN(const std::string key, open ? std::string() : keys.Check(request));
    return (*route)->answer(
        {.http = request, .path_rest = path, .router = router, .queue = queue, .key_digest = key});
  }

  Router& router;
  std::string prefix;
  ApiKeys keys;
  OriginPolicy origins;
  QueueLimit queue;
  std::unique_ptr<HttpServer> http;  // Last, so that its threads end before the rest goes.
};

absl::StatusOr<std::unique_ptr<ApiServer>> ApiServer::Start(const ServerSettings& settings, Router& router) {
  const std::string_view prefix = absl::StripSuffix(absl::StripPrefix(settings.api_prefix, "/"), "/");
  auto parts = std::make_unique<Parts>(router, prefix.empty() ? "" : absl::StrCat("/", prefix),
                                       ApiKeys(settings.api_keys),
                                       OriginPolicy({.origins = settings.cors_origins,
                                                     .names = {settings.host, MachineName()},
                                                     .has_api_keys = !settings.api_keys.empty()}));
  const auto answer = [parts = parts.get()](const HttpRequest& request) { return parts->Answer(request); };
  ASSIGN_OR_RETURN(parts->http, HttpServer::Start(TransportOptions(settings), answer));
  return std::unique_ptr<ApiServer>(new ApiServer(std::move(parts)));
}

ApiServer::ApiServer(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

ApiServer::~ApiServer() = default;

int ApiServer::port() const { return parts_->http->port(); }

void ApiServer::Drain() { parts_->http->Drain(); }

void ApiServer::Interrupt() { parts_->http->Interrupt(); }

}  // namespace iskra
