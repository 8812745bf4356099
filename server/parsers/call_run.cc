#include "server/parsers/call_run.h"

#include <utility>

namespace iskra {
namespace {

std::unique_ptr<CallReader> NewCallReader(const CallContext& context) {
  switch (context.syntax().form) {
    case CallForm::kObject:
      return NewObjectReader(context);
    case CallForm::kNameJson:
      return NewNameJsonReader(context);
    case CallForm::kNameTags:
      return NewNameTagsReader(context);
    case CallForm::kNameLiteral:
      return NewNameLiteralReader(context);
    case CallForm::kChannels:
      return NewChannelReader(context);
  }
  std::unreachable();
}

}  // namespace

bool CallRun::Advance(Scanner& in, std::vector<Piece>& out) {
  while (!in.starved()) {
    if (reader_ != nullptr ? InCall(in, out) : BetweenCalls(in)) return true;
  }
  return false;
}

bool CallRun::BetweenCalls(Scanner& in) {
  const CallSyntax& syntax = context_.syntax();
  const bool called = calls_ > 0;
  in.SkipSpace();
  if (called && in.TakeAny(syntax.closers)) {
    closed_ = true;
    context_.opened = false;
    end_ = in.position();
  } else if (called &&
             (in.Take(syntax.tags.end) || in.Take(syntax.tags.value_close) || (!closed_ && in.Take("}")))) {
    end_ = in.position();
  } else if (called && in.TakeAny(syntax.separators)) {
    context_.opened = last_opened_;
  } else if (syntax.form != CallForm::kChannels && in.TakeAny(syntax.openers)) {
    context_.opened = true;
  } else if (in.AtEnd()) {
    if (called) end_ = in.position();
    return true;
  } else if (!in.Take(syntax.list_open) && !in.starved()) {
    reader_ = NewCallReader(context_);
  }
  return false;
}

bool CallRun::InCall(Scanner& in, std::vector<Piece>& out) {
  const ScanResult result = reader_->Step(in, out);
  if (result == ScanResult::kGoing) return false;
  reader_.reset();
  if (result == ScanResult::kFailed) return true;
  end_ = in.position();
  cut_ = result == ScanResult::kCut;
  closed_ = false;
  last_opened_ = std::exchange(context_.opened, false);
  ++calls_;
  return cut_ || (!context_.options.parallel_calls && !context_.tentative);
}

}  // namespace iskra
