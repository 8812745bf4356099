// Follows a text's Markdown far enough to tell whether the next byte would be quoted.
#pragma once

#include <cstddef>
#include <cstdint>

namespace iskra {

enum class TextPlace : uint8_t {
  kFirst,          // Only whitespace precedes it.
  kLineStart,      // With at most three spaces before it.
  kAfterSentence,  // Right after a full stop or the like.
  kInLine,
  kInCode,  // In a code span or fence, after other code. The model may have failed to close that.
  kQuoted,  // First in a code span, a fence, an indented block or a block quote.
};

class Markdown {
 public:
  void Read(char byte);

  TextPlace place() const;
  bool line_is_blank() const { return !line_has_text_ && !line_is_quote_; }

  // How many code spans and fences have been closed.
  int closed_code() const { return closed_code_; }

 private:
  void EndRun();
  void EndLine();

  char last_ = 0;
  size_t run_ = 0;  // Of backticks or tildes, ending with last_.
  bool run_leads_ = false;

  bool has_text_ = false;
  bool line_has_text_ = false;  // Other than indentation and the marks of block quotes.
  bool line_is_quote_ = false;
  size_t indent_ = 0;

  // The run that opened a code span, which ends with its line unless it turns out to open a fence.
  char mark_ = 0;
  size_t marks_ = 0;
  bool marks_lead_ = false;
  int fences_ = 0;  // Models nest them with marks of one length, and name the language of the inner ones.
  bool fence_line_ = false;
  bool text_after_marks_ = false;
  bool space_after_marks_ = false;
  int closed_code_ = 0;
};

}  // namespace iskra
