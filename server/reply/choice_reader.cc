#include "server/reply/choice_reader.h"

#include <string>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"

namespace iskra {
namespace {

void AppendUnlessEmpty(TextDelta delta, std::vector<ReplyEvent>& events) {
  if (!delta.text.empty() || !delta.logprobs.empty()) events.emplace_back(std::move(delta));
}

std::string NewCallId() {
  absl::BitGen random;
  return absl::StrCat("call_", absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

}  // namespace

ChoiceReader::ChoiceReader(int choice, const StopMatcher& stops, std::shared_ptr<const ParserOptions> options)
    : choice_(choice), stops_(stops), decoder_(choice, stops) {
  if (options != nullptr) parser_.emplace(std::move(options));
}

void ChoiceReader::Feed(std::string_view bytes, std::optional<TokenScores> scores,
                        std::vector<ReplyEvent>& events) {
  if (!parser_) return AppendUnlessEmpty(decoder_.Feed(bytes, std::move(scores)), events);
  std::vector<Piece> pieces;
  parser_->Feed(bytes, pieces);
  Send(pieces, std::move(scores), events);
}

void ChoiceReader::Finish(bool at_end_token, std::vector<ReplyEvent>& events) {
  std::vector<Piece> pieces;
  if (parser_) parser_->Finish(at_end_token, pieces);
  Send(pieces, std::nullopt, events);
  if (!decoder_.stop_string()) AppendUnlessEmpty(decoder_.Finish(), events);
}

// A token's scores travel with the first content that it releases, or else alone.
void ChoiceReader::Send(std::vector<Piece>& pieces, std::optional<TokenScores> scores,
                        std::vector<ReplyEvent>& events) {
  for (auto& [kind, text] : pieces) {
    if (kind == PieceKind::kContent) {
      AppendUnlessEmpty(decoder_.Feed(text, std::exchange(scores, std::nullopt)), events);
    } else if (kind == PieceKind::kReasoning) {
      events.emplace_back(ReasoningDelta{choice_, std::move(text)});
    } else if (kind == PieceKind::kArguments) {
      events.emplace_back(ArgumentsDelta{choice_, calls_ - 1, std::move(text)});
    } else {
      // No stop string spans a call, so the content before it is complete.
      AppendUnlessEmpty(decoder_.Finish(), events);
      if (decoder_.stop_string()) return;
      decoder_ = ChoiceDecoder(choice_, stops_);
      events.emplace_back(CallStart{choice_, calls_++, NewCallId(), std::move(text)});
    }
    if (decoder_.stop_string()) return;
  }
  if (scores) AppendUnlessEmpty(decoder_.Feed("", std::move(scores)), events);
}

ChoiceEnd ChoiceReader::End(bool at_end_token) const {
  ChoiceEnd end{.choice = choice_, .stop_string = std::string(decoder_.stop_string().value_or(""))};
  if (!stopped() && (!at_end_token || (parser_ && parser_->cut_call()))) {
    end.reason = EndReason::kLength;
  } else if (calls_ > 0) {
    end.reason = EndReason::kToolCalls;
  } else {
    end.reason = stopped() ? EndReason::kStopString : EndReason::kEndToken;
  }
  return end;
}

}  // namespace iskra
