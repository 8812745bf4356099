// Turns the text of one choice into reply events: through the parser, if there is one, and then the content
// alone through the stop strings.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "server/parsers/reply_parser.h"
#include "server/reply/choice_decoder.h"
#include "server/reply/reply_events.h"

namespace iskra {

class ChoiceReader {
 public:
  // Without `options` all text is content.
  ChoiceReader(int choice, const StopMatcher& stops, std::shared_ptr<const ParserOptions> options);

  void Feed(std::string_view bytes, std::optional<TokenScores> scores, std::vector<ReplyEvent>& events);
  void Finish(bool at_end_token, std::vector<ReplyEvent>& events);

  bool thinking() const { return parser_ && parser_->thinking(); }

  // A stop string or the one allowed call has ended the choice, and neither Feed nor Finish may be called.
  bool stopped() const { return decoder_.stop_string() || (parser_ && parser_->done()); }

  // All but the usage.
  ChoiceEnd End(bool at_end_token) const;

 private:
  void Send(std::vector<Piece>& pieces, std::optional<TokenScores> scores, std::vector<ReplyEvent>& events);

  int choice_;
  StopMatcher stops_;
  ChoiceDecoder decoder_;
  std::optional<ReplyParser> parser_;
  int calls_ = 0;
};

}  // namespace iskra
