// A request from the moment that it has its model until its last event.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/api/completion/call_checker.h"
#include "server/api/completion/completion_request.h"
#include "server/http/message.h"
#include "server/reply/reply_stream.h"
#include "server/router/served_model.h"

namespace iskra {

// Fails once the client has gone or the model has been taken away.
absl::Status CheckWanted(const HttpClient& client, const ServedModel& model);

// A request with nothing set but its use of the cache. The engine takes its copies for one request.
GenerationRequest NewEngineRequest(const CacheOptions& cache, const ModelSettings& settings);

// Destroying it cancels what still runs and gives the model back.
class Completion {
 public:
  // Everything that is wrong with a request is found here, before any response has begun.
  static absl::StatusOr<std::unique_ptr<Completion>> Start(const CompletionRequest& request, ModelLease model,
                                                           const HttpClient& client);

  Completion(ModelLease model, const std::vector<std::string>& stop_strings,
             std::shared_ptr<const ParserOptions> parser)
      : model_(std::move(model)), reply_(*model_->tokenizer, stop_strings, std::move(parser)) {}
  Completion(const Completion&) = delete;
  Completion& operator=(const Completion&) = delete;
  ~Completion();

  // Appends the events that are ready, waiting up to kClientCheckInterval. An error ends the completion.
  absl::Status Read(const HttpClient& client, std::vector<ReplyEvent>& events);

  const ReplyStream& reply() const { return reply_; }

 private:
  void Log(const absl::Status& outcome);

  ModelLease model_;
  ReplyStream reply_;
  bool logged_ = false;
  std::shared_ptr<CallChecker> checker_;  // Null without a grammar.
};

}  // namespace iskra
