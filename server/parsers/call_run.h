// Reads calls that follow each other, with the markers around and between them.
#pragma once

#include <memory>
#include <vector>

#include "server/parsers/call_reader.h"

namespace iskra {

class CallRun {
 public:
  // `options` must outlive the run, which starts at the scanner's position.
  CallRun(const ParserOptions& options, const Scanner& in, bool tentative)
      : context_{.options = options, .tentative = tentative}, end_(in.position()) {}

  // Reads until the scanner starves, or returns true at the first text that is no call.
  bool Advance(Scanner& in, std::vector<Piece>& out);

  size_t end() const { return end_; }  // Of the calls and their markers. The scanner may be past it.
  int calls() const { return calls_; }
  bool closed() const { return closed_; }  // A closer follows the last call.
  bool cut() const { return cut_; }        // The last call lacks some of its arguments.

 private:
  bool BetweenCalls(Scanner& in);
  bool InCall(Scanner& in, std::vector<Piece>& out);

  CallContext context_;
  std::unique_ptr<CallReader> reader_;
  size_t end_;
  int calls_ = 0;
  bool last_opened_ = false;
  bool closed_ = false;
  bool cut_ = false;
};

}  // namespace iskra
