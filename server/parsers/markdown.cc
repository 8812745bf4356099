#include "server/parsers/markdown.h"

#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"

namespace iskra {
namespace {

constexpr size_t kFenceMarks = 3;
constexpr size_t kCodeIndent = 4;

}  // namespace

void Markdown::Read(char byte) {
  if (byte != last_) EndRun();
  last_ = byte;
  if (byte == '\n') return EndLine();
  if (absl::ascii_isspace(byte)) {
    indent_ += byte == '\t' ? kCodeIndent : 1;
    space_after_marks_ |= byte != '\r';
    return;
  }
  has_text_ = true;
  if (byte == '>' && !line_has_text_) {
    line_is_quote_ = true;
    return;
  }
  if (byte != '`' && byte != '~') {
    text_after_marks_ = true;
  } else if (run_++ == 0) {
    run_leads_ = !line_has_text_;
  }
  line_has_text_ = true;
}

void Markdown::EndRun() {
  const size_t run = std::exchange(run_, 0);
  if (run == 0) return;
  if (fences_ > 0) {
    const bool fence = run_leads_ && last_ == mark_ && run >= marks_;
    fence_line_ |= fence;
    text_after_marks_ = !fence;
  } else if (marks_ > 0) {
    text_after_marks_ = true;
    if (last_ != mark_ || run != marks_) return;
    marks_ = 0;
    ++closed_code_;
  } else if (last_ == '`' || (run_leads_ && run >= kFenceMarks)) {
    mark_ = last_;
    marks_ = run;
    marks_lead_ = run_leads_;
    text_after_marks_ = space_after_marks_ = false;
  }
}

void Markdown::EndLine() {
  if (fences_ > 0) {
    if (std::exchange(fence_line_, false)) fences_ += text_after_marks_ ? 1 : -1;
    if (fences_ == 0) ++closed_code_;
    text_after_marks_ = true;
  } else if (marks_ >= kFenceMarks && (marks_lead_ || !space_after_marks_)) {
    fences_ = 1;
    text_after_marks_ = false;
  }
  if (fences_ == 0) marks_ = 0;
  line_has_text_ = line_is_quote_ = false;
  indent_ = 0;
}

TextPlace Markdown::place() const {
  Markdown now = *this;
  now.EndRun();
  if (now.marks_ > 0)
    return now.text_after_marks_ || now.fence_line_ ? TextPlace::kInCode : TextPlace::kQuoted;
  if (!has_text_) return TextPlace::kFirst;
  if (line_has_text_)
    return std::string_view(".:!?").contains(last_) ? TextPlace::kAfterSentence : TextPlace::kInLine;
  return line_is_quote_ || indent_ >= kCodeIndent ? TextPlace::kQuoted : TextPlace::kLineStart;
}

}  // namespace iskra
