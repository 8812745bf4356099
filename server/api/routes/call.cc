#include "server/api/routes/call.h"

#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/api/json/errors.h"
#include "server/api/json/fields.h"

namespace iskra {

absl::StatusOr<RequestFields> ReadFields(const Call& call) {
  const absl::StatusOr<std::string> body = call.http.client->ReadBody();
  if (!body.ok())
    return absl::IsResourceExhausted(body.status()) ? WithHttpStatus(body.status(), 413) : body.status();
  ASSIGN_OR_RETURN(Json object, ParseJsonObject(*body));
  return RequestFields(std::move(object));
}

absl::StatusOr<std::optional<bool>> QuerySwitch(const HttpRequest& http, std::string_view name) {
  const std::optional<std::string_view> text = Lookup(http.query, name);
  if (!text) return std::nullopt;
  bool value = true;
  if (text->empty() || absl::SimpleAtob(*text, &value)) return value;
  return absl::InvalidArgumentError(
      absl::StrCat("the query parameter ", name, " must be true, false, 1 or 0"));
}

absl::StatusOr<QueuedRequest> Enqueue(const Call& call, std::string_view model, int choices) {
  ASSIGN_OR_RETURN(const std::optional<bool> autoload, QuerySwitch(call.http, "autoload"));
  absl::StatusOr<std::unique_ptr<ModelTicket>> ticket = call.router.Request(model, autoload);
  if (!ticket.ok()) return UnknownAsInvalid(ticket.status());
  ASSIGN_OR_RETURN(QueueLimit::Place place, call.queue.Enter((*ticket)->model_id(), choices));
  return QueuedRequest{std::move(place), *std::move(ticket)};
}

absl::StatusOr<ModelLease> AwaitModel(ModelTicket& ticket, const HttpClient& client,
                                      std::optional<std::chrono::milliseconds> patience) {
  const auto start = std::chrono::steady_clock::now();
  do {
    ASSIGN_OR_RETURN(ModelLease model, ticket.Wait(kClientCheckInterval));
    if (model != nullptr) return model;
    RETURN_IF_ERROR(client.Check());
  } while (!patience || std::chrono::steady_clock::now() - start < *patience);
  return nullptr;
}

absl::StatusOr<ModelLease> AcquireModel(const Call& call, std::string_view name, int choices) {
  ASSIGN_OR_RETURN(QueuedRequest queued, Enqueue(call, name, choices));
  ASSIGN_OR_RETURN(const ModelLease model, AwaitModel(*queued.ticket, *call.http.client));
  return ModelLease(
      std::make_shared<std::pair<QueueLimit::Place, ModelLease>>(std::move(queued.place), model),
      model.get());
}

absl::Status UnknownAsInvalid(const absl::Status& status) {
  return absl::IsNotFound(status) ? absl::InvalidArgumentError(status.message()) : status;
}

}  // namespace iskra
