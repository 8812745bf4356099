// A value that a template writes between markers and without escapes, so that it may hold those markers too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/parsers/call_reader.h"

namespace iskra {

// What follows a place where a value may end.
enum class Tail : uint8_t {
  kText,
  kNothing,  // The end of the reply.
  kNewKey,   // A parameter that the function has and the call still lacks.
  kOddKey,   // Any other parameter.
  kCallEnd,  // The call's last markers, and then the next call or the end of the reply.
  kCallEndThenText,
};

// Within an attempt: takes the markers that end a call, and says what they come to.
Tail TakeCallEnd(Scanner& in, const CallSyntax& syntax);

// The value ends where the template would have ended it. A place where it may have ended, if the model
// miscounted markers or the value holds unpaired ones, counts only if the reply has no such end. From the
// first of those places on, the text is held back.
class RawValue {
 public:
  // The scanner is at the value's first byte.
  RawValue(const CallContext& context, const Scanner& in)
      : context_(context), begin_(in.position()), sent_(begin_) {}
  virtual ~RawValue() = default;

  // Appends the text that has become certain. When it is done, the scanner stands where the call goes on.
  ScanResult Advance(Scanner& in, std::string& text);

 protected:
  // Among places of one rank the first counts.
  enum class Rank : uint8_t { kNone, kInInnerCall, kPossible, kLikely, kBeforeText, kCertain };

  struct End {
    Rank rank = Rank::kNone;
    size_t text_end = 0;
    size_t resume = 0;
    bool unpaired = false;  // The value has an opening marker without a closing one.
  };

  // Takes some text or starves the scanner.
  virtual void Look(Scanner& in) = 0;

  // The rank of an end that nothing in the value speaks against, and of one that something does.
  static Rank PlainRank(Tail tail);
  Rank DoubtfulRank(Tail tail) const;

  void Offer(const Scanner& in, End end);
  bool has_end() const { return best_.rank != Rank::kNone; }

  // Each notes a marker of a call that the value holds, or that comes after it.
  void EnterInnerCall();
  void LeaveInnerCall(Tail tail);

  // The value begins with its own opening marker, up to `end`. That is dropped if it stays unpaired.
  void MayRepeatOpening(size_t end);

  // A line break before `end` may belong to the marker there.
  size_t WithoutLine(const Scanner& in, size_t end) const;

  const CallSyntax& syntax() const { return context_.syntax(); }

  const CallContext& context_;
  size_t begin_;
  bool in_inner_call_ = false;

 private:
  void Send(const Scanner& in, size_t end, std::string& text);

  size_t sent_;
  End best_;
  std::optional<size_t> held_;
  std::optional<size_t> repeat_end_;
};

}  // namespace iskra
