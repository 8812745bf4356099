// Text that starts like a call. It is read as one on the side, until it is clear whether it is one.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "server/parsers/call_run.h"
#include "server/parsers/markdown.h"

namespace iskra {

// Where a template puts calls, one counts as soon as it begins. Anywhere else, as in a sentence, in code or
// in a thought, calls count only if they are whole and end the reply: there the model has failed to close or
// to leave what came before.
class Candidate {
 public:
  enum class Verdict : uint8_t {
    kOpen,
    kText,
    kBroken,  // Text too, but the part of a call that it quotes may have swallowed a real one.
    kBegun,   // A call that can be streamed.
    kEnding,  // pieces() has the calls that end the reply.
  };

  // `marked` says that it starts with a marker, and not with a name or a bracket.
  Candidate(const ParserOptions& options, TextPlace place, bool marked, bool in_thought);

  Verdict Feed(char byte);
  Verdict Finish(bool at_end_token);

  bool quoted() const { return place_ == TextPlace::kQuoted; }
  bool cut() const { return run_.cut(); }
  const std::vector<Piece>& pieces() const { return pieces_; }

 private:
  bool CountsAtOnce() const;
  bool CountsAtEnd() const;
  bool HasValidArguments() const;
  bool IsOffered() const { return options_.tools.contains(pieces_.front().text); }

  const ParserOptions& options_;
  TextPlace place_;
  bool marked_;
  bool in_thought_;
  Scanner in_;
  size_t size_ = 0;
  CallRun run_;
  std::vector<Piece> pieces_;
};

}  // namespace iskra
