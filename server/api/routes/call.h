// What every route is given, and the steps that several of them take.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/api/routes/queue_limit.h"
#include "server/http/message.h"
#include "server/router/router.h"

namespace iskra {

class RequestFields;

struct Call {
  const HttpRequest& http;
  std::string_view path_rest;  // What follows the path of a route that ends in a slash.
  Router& router;
  QueueLimit& queue;
  std::string_view key_digest;  // From ApiKeys::Check.
};

using RouteResult = absl::StatusOr<HttpResponse>;

absl::StatusOr<RequestFields> ReadFields(const Call& call);

// A switch in the query, such as "?reload=1".
absl::StatusOr<std::optional<bool>> QuerySwitch(const HttpRequest& http, std::string_view name);

// A request that has been let in, and may have to wait for its model.
struct QueuedRequest {
  QueueLimit::Place place;
  std::unique_ptr<ModelTicket> ticket;
};

absl::StatusOr<QueuedRequest> Enqueue(const Call& call, std::string_view model, int choices);

// Waits as long as the client does, and gives null if the model is not ready after `patience`.
absl::StatusOr<ModelLease> AwaitModel(ModelTicket& ticket, const HttpClient& client,
                                      std::optional<std::chrono::milliseconds> patience = std::nullopt);

// Both in one. The place in the queue is held as long as the lease.
absl::StatusOr<ModelLease> AcquireModel(const Call& call, std::string_view name, int choices = 0);

// Outside a path, llama-server takes an unknown model for a bad request.
absl::Status UnknownAsInvalid(const absl::Status& status);

}  // namespace iskra
