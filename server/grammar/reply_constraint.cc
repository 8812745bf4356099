#include "server/grammar/reply_constraint.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "server/grammar/grammar_matcher.h"
#include "server/parsers/scanner.h"

namespace iskra {
namespace {

// The budget waits for the end of a character, but no longer than one can be.
constexpr int kMaxOverrun = 3;

// A reply's way through its thoughts and its grammar. A copy shares the matcher.
class ReplyWalk {
 public:
  ReplyWalk(const ConstraintOptions& options, GrammarMatcher* matcher)
      : options_(&options),
        matcher_(matcher),
        phase_(options.thoughts ? options.start : ReplyStart::kInAnswer) {
    CheckBudget();
  }

  bool FillMask(std::span<uint32_t> mask) const {
    if (!forced_.empty()) {
      std::ranges::fill(mask, 0);
      SetMaskBit(mask, forced_.front(), true);
    } else if (!matcher_ || (phase_ == ReplyStart::kInThoughts && options_->is_free_text)) {
      return false;
    } else if (phase_ == ReplyStart::kInThoughts) {
      std::ranges::fill(mask, ~0U);
      for (const int32_t token : options_->tokenizer.end_tokens()) SetMaskBit(mask, token, false);
    } else {
      matcher_->FillMask(mask);
    }
    return true;
  }

  // False if the mask cannot have allowed it.
  bool Accept(int32_t token) {
    const bool forced = !forced_.empty();
    if (forced) forced_ = forced_.subspan(1);
    if (phase_ == ReplyStart::kInThoughts) {
      AcceptThought(token);
      return true;
    }
    const bool allowed = !matcher_ || options_->tokenizer.IsEnd(token) ||
                         matcher_->Accept(ParsedBytes(options_->tokenizer, token));
    if (phase_ == ReplyStart::kBeforeThoughts) AcceptOpening(token);
    return allowed || forced;
  }

 private:
  void CheckBudget() {
    const int overrun = thought_tokens_ - options_->budget;
    if (phase_ != ReplyStart::kInThoughts || options_->budget < 0 || overrun < 0 || !forced_.empty()) return;
    if (WholeCharacters(tail_) == tail_.size() || overrun >= kMaxOverrun) forced_ = options_->budget_tokens;
  }

  void AcceptOpening(int32_t token) {
    tail_ += ParsedBytes(options_->tokenizer, token);
    tail_ = std::string(absl::StripLeadingAsciiWhitespace(tail_));
    const std::string_view open = options_->thoughts->open;
    if (tail_.starts_with(open)) {
      // The grammar has taken this token, and with it perhaps the start of the closing marker.
      tail_.erase(0, open.size());
      matched_close_ = tail_.size();
      phase_ = ReplyStart::kInThoughts;
      CheckBudget();
    } else if (!open.starts_with(tail_)) {
      phase_ = ReplyStart::kInAnswer;
    }
  }

  void AcceptThought(int32_t token) {
    ++thought_tokens_;
    tail_ += ParsedBytes(options_->tokenizer, token);
    const std::string_view close = options_->thoughts->close;
    const size_t at = tail_.find(close);
    if (at == std::string::npos) {
      tail_.erase(0, tail_.size() - std::min(tail_.size(), close.size()));
      return CheckBudget();
    }
    phase_ = ReplyStart::kInAnswer;
    if (!matcher_) return;
    if (options_->start == ReplyStart::kInThoughts) matcher_->Accept(options_->thoughts->open);
    matcher_->Accept(close.substr(std::min(matched_close_, close.size())));
    matcher_->Accept(std::string_view(tail_).substr(at + close.size()));
  }

  const ConstraintOptions* options_;
  GrammarMatcher* matcher_;  // Null without a grammar.
  ReplyStart phase_;
  std::string tail_;  // The end of the text, as far as it can be the start of a marker.
  size_t matched_close_ = 0;
  int thought_tokens_ = 0;
  std::span<const int32_t> forced_;
};

class ReplyConstraint final : public TokenConstraint {
 public:
  explicit ReplyConstraint(std::shared_ptr<const ConstraintOptions> options)
      : options_(std::move(options)),
        matcher_(options_->grammar ? std::make_unique<GrammarMatcher>(*options_->grammar, options_->reader)
                                   : nullptr),
        walk_(*options_, matcher_.get()) {}

  bool FillMask(std::span<const int32_t> drafts, std::span<uint32_t> mask) override {
    if (matcher_) matcher_->Save();
    ReplyWalk trial = walk_;
    const bool masked = std::ranges::all_of(drafts, [&](int32_t token) { return trial.Accept(token); }) &&
                        trial.FillMask(mask);
    if (matcher_) matcher_->Restore();
    return masked;
  }

  void Accept(int32_t token) override { walk_.Accept(token); }

 private:
  std::shared_ptr<const ConstraintOptions> options_;
  std::unique_ptr<GrammarMatcher> matcher_;
  ReplyWalk walk_;
};

}  // namespace

std::unique_ptr<TokenConstraint> NewReplyConstraint(std::shared_ptr<const ConstraintOptions> options) {
  return std::make_unique<ReplyConstraint>(std::move(options));
}

}  // namespace iskra
