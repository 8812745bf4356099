#include "server/reply/reply_stream.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "server/grammar/grammar.h"

namespace iskra {

absl::Status FinishStatus(const FinishEvent& event) {
  if (absl::IsInvalidArgument(event.error)) return event.error;  // The request left no token to choose.
  if (event.reason == FinishReason::kError) return absl::InternalError(event.error.message());
  if (event.reason == FinishReason::kCancelled) return absl::UnavailableError("the model has been stopped");
  return absl::OkStatus();
}

ReplyStream::ReplyStream(Tokenizer tokenizer, const std::vector<std::string>& stop_strings,
                         std::shared_ptr<const ParserOptions> parser)
    : tokenizer_(std::move(tokenizer)), stops_(stop_strings), parser_(std::move(parser)) {}

ReplyStream::~ReplyStream() {
  for (const Prompt& prompt : prompts_) prompt.generation->CancelAll();
}

absl::Status ReplyStream::Submit(Engine& engine, GenerationRequest request) {
  Prompt prompt{.stop_tokens = request.stop_tokens,
                .logprobs = request.sampling.logprobs,
                .first_choice = choices(),
                .open_choices = request.choices};
  usage_.prompt_tokens += std::ssize(request.prompt);
  ASSIGN_OR_RETURN(prompt.generation, engine.Submit(std::move(request)));
  for (int i = 0; i < prompt.open_choices; ++i)
    choices_.push_back({.reader = ChoiceReader(choices(), stops_, parser_)});
  prompts_.push_back(std::move(prompt));
  return absl::OkStatus();
}

absl::Status ReplyStream::Read(std::chrono::milliseconds timeout, std::vector<ReplyEvent>& events) {
  for (Prompt& prompt : prompts_) {
    if (prompt.open_choices == 0) continue;
    // Only the first open prompt is waited for: the others advance in the same steps.
    for (const GenerationEvent& event : prompt.generation->Read(std::exchange(timeout, {}))) {
      if (const auto* token = std::get_if<TokenEvent>(&event)) {
        OnToken(prompt, *token, events);
      } else {
        RETURN_IF_ERROR(OnFinish(prompt, std::get<FinishEvent>(event), events));
      }
    }
  }
  return absl::OkStatus();
}

bool ReplyStream::done() const {
  return std::ranges::all_of(prompts_, [](const Prompt& prompt) { return prompt.open_choices == 0; });
}

TokenScores ReplyStream::Score(const TokenEvent& event, std::string_view bytes) const {
  TokenScores scores{.chosen = {.id = event.token, .bytes = std::string(bytes), .logprob = event.logprob}};
  for (const auto& [token, logprob] : event.top) {
    scores.top.push_back(
        {.id = token, .bytes = std::string(tokenizer_.TokenBytes(token)), .logprob = logprob});
  }
  return scores;
}

// Later choices may find the prompt that the first one computed in the cache, which is no saving to report.
void ReplyStream::CountCached(int index, int cached_tokens, Choice& choice) {
  if (index == 0) usage_.cached_tokens += cached_tokens - std::exchange(choice.cached_tokens, cached_tokens);
}

void ReplyStream::OnToken(Prompt& prompt, const TokenEvent& event, std::vector<ReplyEvent>& events) {
  Choice& choice = choices_[prompt.first_choice + event.choice];
  CountCached(event.choice, event.cached_tokens, choice);
  ++choice.engine_tokens;
  if (choice.reader.stopped()) return;
  ++choice.tokens;
  if (std::ranges::find(prompt.stop_tokens, event.token) != prompt.stop_tokens.end()) return;

  const bool hidden = parser_ == nullptr && tokenizer_.IsControl(event.token);
  const std::string_view bytes = hidden ? "" : ParsedBytes(tokenizer_, event.token);
  std::optional<TokenScores> scores;
  if (prompt.logprobs) scores = Score(event, bytes);
  const bool was_thinking = choice.reader.thinking();
  choice.reader.Feed(bytes, std::move(scores), events);
  choice.reasoning_tokens += was_thinking || choice.reader.thinking();
  if (choice.reader.stopped()) prompt.generation->Cancel(event.choice);
}

absl::Status ReplyStream::OnFinish(Prompt& prompt, const FinishEvent& event,
                                   std::vector<ReplyEvent>& events) {
  Choice& choice = choices_[prompt.first_choice + event.choice];
  const bool at_end_token = event.reason == FinishReason::kStopToken;
  if (!choice.reader.stopped()) {
    RETURN_IF_ERROR(FinishStatus(event));
    choice.reader.Finish(at_end_token, events);
  }
  --prompt.open_choices;

  CountCached(event.choice, event.cached_tokens, choice);
  usage_.completion_tokens += choice.tokens;
  usage_.reasoning_tokens += choice.reasoning_tokens;
  usage_.drafted_tokens += event.drafted_tokens;
  usage_.accepted_tokens += event.accepted_tokens;
  usage_.timed_tokens += std::max(choice.engine_tokens - 1, 0);
  usage_.prompt_seconds = std::max(usage_.prompt_seconds, event.prompt_seconds);
  usage_.generation_seconds = std::max(usage_.generation_seconds, event.generation_seconds);

  ChoiceEnd end = choice.reader.End(at_end_token);
  end.usage = usage_;
  events.emplace_back(std::move(end));
  return absl::OkStatus();
}

}  // namespace iskra
