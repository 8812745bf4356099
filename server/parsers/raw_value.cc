#include "server/parsers/raw_value.h"

#include <algorithm>
#include <utility>

namespace iskra {

Tail TakeCallEnd(Scanner& in, const CallSyntax& syntax) {
  bool closed = false;
  for (in.SkipSpace(); in.Take(syntax.tags.end) || in.TakeAny(syntax.closers); in.SkipSpace()) closed = true;
  if (in.AtEnd()) return closed ? Tail::kCallEnd : Tail::kNothing;
  const bool opened = in.TakeAny(syntax.openers);
  in.SkipSpace();
  // Where a call starts with its name, only a closer makes the opener before it credible.
  if (in.Sees(syntax.start) || (opened && closed)) return Tail::kCallEnd;
  return closed ? Tail::kCallEndThenText : Tail::kText;
}

RawValue::Rank RawValue::PlainRank(Tail tail) {
  if (tail == Tail::kText) return Rank::kNone;
  return tail == Tail::kCallEndThenText ? Rank::kBeforeText : Rank::kCertain;
}

RawValue::Rank RawValue::DoubtfulRank(Tail tail) const {
  if (tail != Tail::kNewKey && tail != Tail::kCallEnd && tail != Tail::kCallEndThenText) return Rank::kNone;
  if (in_inner_call_) return context_.tentative ? Rank::kNone : Rank::kInInnerCall;
  return tail == Tail::kCallEndThenText ? Rank::kPossible : Rank::kLikely;
}

void RawValue::Offer(const Scanner& in, End end) {
  // Text after a tentative call ends the question, and waiting would hold all of that text back.
  const bool settles = (end.rank == Rank::kBeforeText && context_.tentative) ||
                       (end.rank >= Rank::kLikely && !in.may_reread());
  if (settles) end.rank = Rank::kCertain;
  if (end.rank <= best_.rank || (end.rank != Rank::kCertain && !in.may_reread())) return;
  best_ = end;
  if (!held_) held_ = end.text_end;
}

void RawValue::EnterInnerCall() {
  in_inner_call_ = true;
  if (best_.rank == Rank::kBeforeText) best_.rank = Rank::kCertain;
}

void RawValue::LeaveInnerCall(Tail tail) {
  if (tail == Tail::kCallEndThenText && best_.rank == Rank::kInInnerCall) best_ = {};
  in_inner_call_ = false;
}

void RawValue::MayRepeatOpening(size_t end) {
  held_ = begin_;
  repeat_end_ = end;
}

size_t RawValue::WithoutLine(const Scanner& in, size_t end) const {
  return end > begin_ && in.Slice(end - 1, end) == "\n" ? end - 1 : end;
}

void RawValue::Send(const Scanner& in, size_t end, std::string& text) {
  if (end > sent_) text += in.Slice(std::exchange(sent_, end), end);
}

ScanResult RawValue::Advance(Scanner& in, std::string& text) {
  while (best_.rank != Rank::kCertain && in.Peek()) Look(in);
  if (best_.rank != Rank::kCertain && in.starved()) {
    Send(in, held_.value_or(WithoutLine(in, in.position())), text);
    return ScanResult::kGoing;
  }
  // If a limit has cut the reply, the true end may have been yet to come.
  if (best_.rank < (in.at_end_token() ? Rank::kInInnerCall : Rank::kBeforeText)) {
    Send(in, in.position(), text);
    return ScanResult::kCut;
  }
  if (best_.unpaired && repeat_end_) sent_ = *repeat_end_;
  Send(in, best_.text_end, text);
  in.Reread(best_.resume);
  return ScanResult::kDone;
}

}  // namespace iskra
