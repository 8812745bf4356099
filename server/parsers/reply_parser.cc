#include "server/parsers/reply_parser.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "server/parsers/channels.h"

namespace iskra {

ReplyParser::ReplyParser(std::shared_ptr<const ParserOptions> options) : options_(std::move(options)) {
  if (options_->syntax.thoughts == nullptr) return;
  if (options_->start == ReplyStart::kInThoughts) {
    EnterThoughts();
  } else if (!has_channels()) {
    state_ = &ReplyParser::BeforeThoughts;
  } else if (options_->start == ReplyStart::kBeforeThoughts) {
    state_ = &ReplyParser::InHeader;
  }
}

void ReplyParser::Feed(std::string_view bytes, std::vector<Piece>& out) {
  in_.Append(bytes);
  Run(out);
}

void ReplyParser::Finish(bool at_end_token, std::vector<Piece>& out) {
  in_.End(at_end_token);
  Run(out);
}

void ReplyParser::Run(std::vector<Piece>& out) {
  while (state_ != nullptr && !in_.starved()) (this->*state_)(out);
  if (state_ != nullptr) Release(out);
}

void ReplyParser::Release(std::vector<Piece>& out) {
  const size_t certain = candidate_ ? before_candidate_.certain : certain_;
  const std::string_view text = in_.Slice(std::exchange(released_, certain), certain);
  if (!thinking_) return AddPiece(PieceKind::kContent, text, out);
  if (options_->thoughts_as_reasoning) AddPiece(PieceKind::kReasoning, text, out);
  const size_t read = candidate_ ? before_candidate_.position : in_.position();
  if (options_->thoughts_in_content)
    AddPiece(PieceKind::kContent, in_.Slice(std::exchange(copied_, read), read), out);
}

// What has been taken since the last release was markers.
void ReplyParser::Enter(State state) {
  state_ = state;
  thinking_ = false;
  markdown_ = {};
  Drop();
}

void ReplyParser::EnterThoughts() {
  copied_ = released_;
  Enter(&ReplyParser::StartingThoughts);
  thinking_ = true;
}

void ReplyParser::EnterCalls() {
  Enter(&ReplyParser::InCalls);
  run_ = std::make_unique<CallRun>(*options_, in_, /*tentative=*/false);
}

// A closing marker here repeats the prompt's, or is all that is left of empty thoughts.
void ReplyParser::BeforeThoughts(std::vector<Piece>& /*out*/) {
  in_.SkipSpace();
  if (options_->start == ReplyStart::kBeforeThoughts && in_.Take(thoughts().open)) return EnterThoughts();
  if (!options_->thoughts_in_content && in_.Take(thoughts().close)) return Enter(&ReplyParser::AfterThoughts);
  if (in_.starved()) return;
  in_.Seek(0);
  state_ = &ReplyParser::InContent;
}

void ReplyParser::StartingThoughts(std::vector<Piece>& /*out*/) {
  in_.SkipSpace();
  in_.TakeRepeated(thoughts().open);
  Drop();
  if (!in_.starved()) state_ = &ReplyParser::InThoughts;
}

void ReplyParser::InThoughts(std::vector<Piece>& out) {
  if (!in_.Take(thoughts().close) && !SeesNextMessage()) return ReadText(out);
  candidate_.reset();
  Release(out);
  if (has_channels()) return Enter(&ReplyParser::InHeader);
  Enter(options_->thoughts_in_content ? &ReplyParser::InContent : &ReplyParser::AfterThoughts);
}

void ReplyParser::AfterThoughts(std::vector<Piece>& /*out*/) {
  in_.SkipSpace();
  in_.TakeRepeated(thoughts().close);
  Drop();
  if (!in_.starved()) state_ = &ReplyParser::InContent;
}

void ReplyParser::InContent(std::vector<Piece>& out) {
  if (!SeesNextMessage()) return ReadText(out);
  certain_ = in_.position();
  Release(out);
  Enter(&ReplyParser::InHeader);
}

// The marker that ends a message may be left out. A call that follows without it is a candidate like any
// other.
bool ReplyParser::SeesNextMessage() {
  if (!has_channels() || candidate_ || !in_.SeesAny(calls().openers)) return false;
  const bool quoted = markdown_.place() >= TextPlace::kInCode;
  return in_.Foresee([&] {
    if (in_.TakeAny(calls().closers)) return !quoted || in_.AtEnd();
    const MessageHeader header = AttemptMessageHeader(in_, *options_);
    return !quoted && header.channel != MessageHeader::Channel::kUnnamed && header.recipient.empty();
  });
}

void ReplyParser::InHeader(std::vector<Piece>& /*out*/) {
  const MessageHeader header = AttemptMessageHeader(in_, *options_);
  if (in_.starved()) return;
  if (header.calls) {
    in_.Seek(released_);
    EnterCalls();
  } else if (header.channel == MessageHeader::Channel::kAnalysis) {
    EnterThoughts();
  } else {
    Enter(&ReplyParser::InContent);
  }
}

void ReplyParser::InCalls(std::vector<Piece>& out) {
  if (!run_->Advance(in_, out)) return;
  has_called_ = true;
  cut_call_ |= run_->cut();
  in_.Seek(run_->end());
  done_ = !options_->parallel_calls && !run_->cut();
  Enter(done_ ? nullptr : has_channels() ? &ReplyParser::InHeader : &ReplyParser::InContent);
  run_.reset();
}

void ReplyParser::ReadText(std::vector<Piece>& out) {
  if (in_.AtEnd()) return candidate_ ? Settle(candidate_->Finish(in_.at_end_token()), out) : EndText(out);
  const bool finds_calls = !options_->tools.empty();
  if (finds_calls) WatchForCall();
  const std::optional<char> byte = in_.TakeByte();
  if (!byte) return;
  markdown_.Read(*byte);
  if (!absl::ascii_isspace(*byte) || (!finds_calls && !thinking_)) certain_ = in_.position();
  if (!candidate_) return;
  const bool quote_ends =
      candidate_->quoted() && markdown_.closed_code() > before_candidate_.markdown.closed_code();
  Settle(quote_ends ? Candidate::Verdict::kText : candidate_->Feed(*byte), out);
}

void ReplyParser::WatchForCall() {
  const bool opened = in_.SeesAny(calls().openers);
  const bool marked = opened || (calls().unopened == Unopened::kCall && in_.Sees(calls().start));
  const bool bare = calls().unopened != Unopened::kCall && markdown_.line_is_blank() &&
                    !absl::ascii_isspace(in_.Peek().value_or(' '));
  if (in_.starved() || (!marked && !bare)) return;
  const Progress progress{.position = in_.position(), .certain = certain_, .markdown = markdown_};
  if (candidate_) {
    if (opened && !before_swallowed_) before_swallowed_ = progress;
    return;
  }
  const TextPlace place = markdown_.place();
  if (!marked && place > TextPlace::kLineStart) return;
  if (!options_->calls_after_text && (thinking_ || place != TextPlace::kFirst)) return;
  candidate_ = std::make_unique<Candidate>(*options_, place, marked, thinking_);
  before_candidate_ = progress;
  before_swallowed_.reset();
}

void ReplyParser::Settle(Candidate::Verdict verdict, std::vector<Piece>& out) {
  using enum Candidate::Verdict;
  if (verdict == kOpen) return;
  if (verdict == kBegun || verdict == kEnding) Release(out);
  const std::unique_ptr<Candidate> candidate = std::move(candidate_);
  if (verdict == kBegun) {
    in_.Seek(before_candidate_.position);
    EnterCalls();
  } else if (verdict == kEnding) {
    const std::vector<Piece>& pieces = candidate->pieces();
    const size_t count = options_->parallel_calls ? pieces.size() : std::min<size_t>(pieces.size(), 2);
    out.insert(out.end(), pieces.begin(), pieces.begin() + static_cast<ptrdiff_t>(count));
    cut_call_ |= candidate->cut();
    state_ = nullptr;
  } else if (verdict == kBroken && before_swallowed_ && in_.may_reread()) {
    in_.Reread(before_swallowed_->position);
    certain_ = before_swallowed_->certain;
    markdown_ = before_swallowed_->markdown;
  }
}

void ReplyParser::EndText(std::vector<Piece>& out) {
  if (!thinking_ && !has_called_) certain_ = in_.position();
  Release(out);
  state_ = nullptr;
}

}  // namespace iskra
