// Splits the text of one reply into content, reasoning and tool calls while it is generated.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "server/parsers/candidate.h"
#include "server/parsers/parser_options.h"

namespace iskra {

// The pieces, joined, do not depend on how the text is cut, and the time is linear in the text. Whitespace
// around thoughts and calls is dropped.
class ReplyParser {
 public:
  explicit ReplyParser(std::shared_ptr<const ParserOptions> options);

  // Each appends what has become certain. `at_end_token` says that the model ended the reply, and not a
  // limit.
  void Feed(std::string_view bytes, std::vector<Piece>& out);
  void Finish(bool at_end_token, std::vector<Piece>& out);

  bool thinking() const { return thinking_; }

  // The one allowed call is complete, and the rest of the text is ignored.
  bool done() const { return done_; }

  // A call lacks some of its arguments.
  bool cut_call() const { return cut_call_; }

 private:
  using State = void (ReplyParser::*)(std::vector<Piece>&);

  // How far the text has been read as content or reasoning.
  struct Progress {
    size_t position = 0;
    size_t certain = 0;
    Markdown markdown;
  };

  // The states. Each takes some text, changes state or starves the scanner.
  void BeforeThoughts(std::vector<Piece>& out);
  void StartingThoughts(std::vector<Piece>& out);
  void InThoughts(std::vector<Piece>& out);
  void AfterThoughts(std::vector<Piece>& out);
  void InContent(std::vector<Piece>& out);
  void InHeader(std::vector<Piece>& out);
  void InCalls(std::vector<Piece>& out);

  void Run(std::vector<Piece>& out);
  void Release(std::vector<Piece>& out);
  void Drop() { released_ = certain_ = in_.position(); }
  void Enter(State state);
  void EnterThoughts();
  void EnterCalls();
  bool SeesNextMessage();

  void ReadText(std::vector<Piece>& out);
  void WatchForCall();
  void Settle(Candidate::Verdict verdict, std::vector<Piece>& out);
  void EndText(std::vector<Piece>& out);

  const ThoughtSyntax& thoughts() const { return *options_->syntax.thoughts; }
  const CallSyntax& calls() const { return *options_->syntax.calls; }
  bool has_channels() const { return options_->syntax.has_channels(); }

  std::shared_ptr<const ParserOptions> options_;
  Scanner in_;
  State state_ = &ReplyParser::InContent;  // Null once nothing more is read.
  bool thinking_ = false;
  bool has_called_ = false;
  bool cut_call_ = false;
  bool done_ = false;

  Markdown markdown_;
  std::unique_ptr<CallRun> run_;
  std::unique_ptr<Candidate> candidate_;
  Progress before_candidate_;
  std::optional<Progress> before_swallowed_;  // The first opener within the candidate.

  // The text from released_ to certain_ is content or reasoning that has yet to go out, as far as it precedes
  // the candidate. What has been taken after certain_ is whitespace.
  size_t released_ = 0;
  size_t certain_ = 0;
  size_t copied_ = 0;  // With thoughts_in_content: the end of the thoughts that have gone out as content.
};

}  // namespace iskra
