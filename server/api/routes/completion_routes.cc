#include "server/api/routes/completion_routes.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/api/anthropic/messages_dialect.h"
#include "server/api/completion/completion.h"
#include "server/api/json/errors.h"
#include "server/api/llama/llama_dialect.h"
#include "server/api/openai/chat_dialect.h"
#include "server/api/openai/text_dialect.h"
#include "server/api/responses/responses_dialect.h"

namespace iskra {
namespace {

// Each takes most of a kilobyte until a whole reply has been written.
constexpr size_t kMaxWholeLogprobs = 1'000'000;

struct Job {
  std::unique_ptr<Dialect> dialect;
  const HttpClient* client = nullptr;
  bool stream = false;
  QueueLimit::Place place;
  std::unique_ptr<Completion> completion;
};

// The request, which may be large, lives no longer than this call.
absl::Status Start(const Call& call, Job& job) {
  ASSIGN_OR_RETURN(RequestFields fields, ReadFields(call));
  CompletionRequest request = job.dialect->Parse(fields);
  RETURN_IF_ERROR(fields.status());
  request.options.cache.key_digest = call.key_digest;
  job.stream = request.stream;
  ASSIGN_OR_RETURN(job.place, call.queue.Enter(request.total_choices()));
  ASSIGN_OR_RETURN(ModelLease model, AcquireModel(call, request.model));
  job.dialect->Begin(model->id);
  ASSIGN_OR_RETURN(job.completion, Completion::Start(request, std::move(model), *job.client));
  return absl::OkStatus();
}

bool WriteReadyEvents(Job& job, std::string& out) {
  std::vector<ReplyEvent> events;
  const absl::Status status = job.completion->Read(*job.client, events);
  const ReplyStream& reply = job.completion->reply();
  job.dialect->NoteUsage(reply.usage());
  for (const ReplyEvent& event : events) {
    std::visit([&](const auto& alternative) { job.dialect->Write(alternative, out); }, event);
  }
  if (!status.ok()) {
    job.dialect->WriteError(status, out);
  } else if (reply.done()) {
    job.dialect->WriteEnd(reply.usage(), out);
  }
  return status.ok() && !reply.done();
}

size_t CountLogprobs(const std::vector<WholeChoice>& choices) {
  size_t count = 0;
  for (const WholeChoice& choice : choices) {
    const std::vector<TokenScores>& tokens = choice.content.logprobs;
    if (!tokens.empty()) count += tokens.size() * (1 + tokens.front().top.size());
  }
  return count;
}

RouteResult FoldWhole(Job& job) {
  const ReplyStream& reply = job.completion->reply();
  std::vector<WholeChoice> choices(reply.choices());
  for (std::vector<ReplyEvent> events; !reply.done(); events.clear()) {
    RETURN_IF_ERROR(job.completion->Read(*job.client, events));
    for (ReplyEvent& event : events) Fold(std::move(event), choices);
    if (CountLogprobs(choices) > kMaxWholeLogprobs) {
      return absl::InvalidArgumentError(
          absl::StrCat("the reply has more than ", kMaxWholeLogprobs,
                       " logprobs; set stream, or lower max_tokens, n or top_logprobs"));
    }
  }
  return JsonResponse(job.dialect->Whole(choices, reply.usage()));
}

RouteResult Complete(const Call& call, std::unique_ptr<Dialect> dialect) {
  const auto job = std::make_shared<Job>(std::move(dialect), call.http.client);
  RETURN_IF_ERROR(Start(call, *job));
  if (!job->stream) return FoldWhole(*job);
  return HttpResponse{.events = [job](std::string& out) { return WriteReadyEvents(*job, out); }};
}

}  // namespace

RouteResult PostChatCompletion(const Call& call) { return Complete(call, NewChatDialect()); }

RouteResult PostTextCompletion(const Call& call) { return Complete(call, NewTextDialect()); }

RouteResult PostLlamaCompletion(const Call& call) { return Complete(call, NewLlamaDialect()); }

RouteResult PostResponse(const Call& call) { return Complete(call, NewResponsesDialect()); }

RouteResult PostMessage(const Call& call) { return Complete(call, NewMessagesDialect()); }

}  // namespace iskra
