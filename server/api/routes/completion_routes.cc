#include "server/api/routes/completion_routes.h"

#include <chrono>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/log_reason.h"
#include "base/status_macros.h"
#include "server/api/anthropic/messages_dialect.h"
#include "server/api/completion/completion.h"
#include "server/api/json/errors.h"
#include "server/api/llama/llama_dialect.h"
#include "server/api/openai/chat_dialect.h"
#include "server/api/openai/text_dialect.h"
#include "server/api/responses/responses_dialect.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

// Each takes most of a kilobyte until a whole reply has been written.
constexpr size_t kMaxWholeLogprobs = 1'000'000;

// A stream whose model is not ready by then begins without it, and gets a comment as often. That is below the
// 5 seconds that the least patient HTTP libraries wait, and leaves a load that fails at once its status.
constexpr std::chrono::seconds kQuietWait{2};

struct Job {
  std::unique_ptr<Dialect> dialect;
  const HttpClient* client = nullptr;
  bool pings = true;
  bool stream = false;
  std::optional<CompletionRequest> request;  // It may be large, so it goes once the completion has started.
  QueuedRequest queued;
  std::unique_ptr<Completion> completion;
  std::chrono::steady_clock::time_point next_ping;
};

absl::Status Accept(const Call& call, Job& job) {
  ASSIGN_OR_RETURN(RequestFields fields, ReadFields(call));
  CompletionRequest& request = job.request.emplace(job.dialect->Parse(fields));
  RETURN_IF_ERROR(fields.status());
  request.options.cache.key_digest = call.key_digest;
  job.stream = request.stream;
  ASSIGN_OR_RETURN(job.queued, Enqueue(call, request.model, request.total_choices()));
  job.dialect->Begin(job.queued.ticket->model_id());
  return absl::OkStatus();
}

// Leaves the completion null if the model is not ready after `patience`.
absl::Status Start(Job& job, std::optional<std::chrono::milliseconds> patience) {
  ASSIGN_OR_RETURN(ModelLease model, AwaitModel(*job.queued.ticket, *job.client, patience));
  if (model == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(job.completion, Completion::Start(*job.request, std::move(model), *job.client));
  job.request.reset();
  return absl::OkStatus();
}

bool WriteWhileWaiting(Job& job, std::string& out) {
  if (const absl::Status status = Start(job, std::chrono::milliseconds(0)); !status.ok()) {
    spdlog::info("a stream that waited for its model is refused: {}",
                 absl::Utf8SafeCEscape(LogReason(status)));
    job.dialect->WriteError(status, out);
    return false;
  }
  if (const auto now = std::chrono::steady_clock::now(); job.pings && now >= job.next_ping) {
    out += kPingComment;
    job.next_ping = now + kQuietWait;
  }
  return true;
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
  const auto job = std::make_shared<Job>(std::move(dialect), call.http.client,
                                         call.router.settings().server.sse_ping_seconds > 0);
  RETURN_IF_ERROR(Accept(call, *job));
  RETURN_IF_ERROR(Start(*job, job->stream ? std::optional(kQuietWait) : std::nullopt));
  if (!job->stream) return FoldWhole(*job);
  return HttpResponse{.events = [job](std::string& out) {
    return job->completion == nullptr ? WriteWhileWaiting(*job, out) : WriteReadyEvents(*job, out);
  }};
}

}  // namespace

RouteResult PostChatCompletion(const Call& call) { return Complete(call, NewChatDialect()); }

RouteResult PostTextCompletion(const Call& call) { return Complete(call, NewTextDialect()); }

RouteResult PostLlamaCompletion(const Call& call) { return Complete(call, NewLlamaDialect()); }

RouteResult PostResponse(const Call& call) { return Complete(call, NewResponsesDialect()); }

RouteResult PostMessage(const Call& call) { return Complete(call, NewMessagesDialect()); }

}  // namespace iskra
