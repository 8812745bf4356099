#include "server/parsers/candidate.h"

#include <algorithm>

namespace iskra {

Candidate::Candidate(const ParserOptions& options, TextPlace place, bool marked, bool in_thought)
    : options_(options),
      place_(place),
      marked_(marked),
      in_thought_(in_thought),
      run_(options, in_, /*tentative=*/true) {}

Candidate::Verdict Candidate::Feed(char byte) {
  in_.Append({&byte, 1});
  ++size_;
  const bool over = run_.Advance(in_, pieces_);
  if (CountsAtOnce()) return Verdict::kBegun;
  if (!over) return Verdict::kOpen;
  return pieces_.empty() || !HasValidArguments() ? Verdict::kBroken : Verdict::kText;
}

Candidate::Verdict Candidate::Finish(bool at_end_token) {
  in_.End(at_end_token);
  run_.Advance(in_, pieces_);
  if (CountsAtOnce()) return Verdict::kBegun;
  if (run_.calls() > 0 && run_.end() == size_ && CountsAtEnd()) return Verdict::kEnding;
  return at_end_token && (pieces_.empty() || !HasValidArguments()) ? Verdict::kBroken : Verdict::kText;
}

bool Candidate::CountsAtOnce() const {
  if (pieces_.empty() || in_thought_) return false;
  if (marked_) return place_ <= TextPlace::kAfterSentence;
  return place_ == TextPlace::kFirst && options_.syntax.calls->unopened == Unopened::kLeading && IsOffered();
}

bool Candidate::CountsAtEnd() const {
  if (quoted()) return false;
  // A limit may have cut off the rest of the sentence, but a call that it cuts is not run anyway.
  if (!in_.at_end_token()) return run_.cut() && marked_ && !in_thought_ && place_ == TextPlace::kInLine;
  if (!HasValidArguments()) return false;
  if (marked_) return true;
  if (options_.syntax.calls->unopened == Unopened::kClosed) return run_.closed();
  return place_ == TextPlace::kFirst || IsOffered();
}

bool Candidate::HasValidArguments() const {
  return !run_.cut() && std::ranges::all_of(pieces_, [](const Piece& piece) {
    return piece.kind == PieceKind::kName || IsJson(piece.text);
  });
}

}  // namespace iskra
