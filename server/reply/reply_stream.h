// Runs the prompts of one request on an engine and turns their token events into reply events.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/api/engine.h"
#include "loader/tokenizer/tokenizer.h"
#include "server/reply/choice_reader.h"
#include "server/reply/reply_events.h"

namespace iskra {

// OK unless the choice failed or was cancelled; else the error for the client.
absl::Status FinishStatus(const FinishEvent& event);

// Used by one thread. Destroying it cancels what still runs.
class ReplyStream {
 public:
  // Without a `parser` all text is content.
  ReplyStream(Tokenizer tokenizer, const std::vector<std::string>& stop_strings,
              std::shared_ptr<const ParserOptions> parser = nullptr);
  ReplyStream(const ReplyStream&) = delete;
  ReplyStream& operator=(const ReplyStream&) = delete;
  ~ReplyStream();

  // The request's choices are numbered after those of earlier calls.
  absl::Status Submit(Engine& engine, GenerationRequest request);

  // Appends the events that are ready, waiting up to `timeout` for the engine. An error ends the whole reply.
  absl::Status Read(std::chrono::milliseconds timeout, std::vector<ReplyEvent>& events);

  bool done() const;
  int choices() const { return static_cast<int>(choices_.size()); }
  const Usage& usage() const { return usage_; }

 private:
  struct Prompt {
    std::shared_ptr<Generation> generation;
    std::vector<int32_t> stop_tokens;
    bool logprobs = false;
    int first_choice = 0;
    int open_choices = 0;
  };
  struct Choice {
    ChoiceReader reader;
    int tokens = 0;
    int cached_tokens = 0;
    int reasoning_tokens = 0;
    int engine_tokens = 0;  // With those that were under way when the reader stopped.
  };

  TokenScores Score(const TokenEvent& event, std::string_view bytes) const;
  void CountCached(int index, int cached_tokens, Choice& choice);
  void OnToken(Prompt& prompt, const TokenEvent& event, std::vector<ReplyEvent>& events);
  absl::Status OnFinish(Prompt& prompt, const FinishEvent& event, std::vector<ReplyEvent>& events);

  Tokenizer tokenizer_;
  StopMatcher stops_;
  std::shared_ptr<const ParserOptions> parser_;
  std::vector<Prompt> prompts_;
  std::vector<Choice> choices_;
  Usage usage_;
};

}  // namespace iskra
