// Calls whose parameters stand between markers. These are turned into a JSON object as they come.
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/parsers/call_reader.h"
#include "server/parsers/raw_value.h"

namespace iskra {
namespace {

// The markers before a value.
struct KeyTag {
  std::string key;
  std::optional<bool> is_string;  // DeepSeek says so itself.
  bool exact = false;             // No marker is left out.

  bool operator==(const KeyTag&) const = default;
};

// Within an attempt.
std::optional<KeyTag> TakeKeyTag(Scanner& in, const TagSyntax& tags, const ParameterTypes& parameters) {
  const bool opened = in.TakeRepeated(tags.key_open);
  if (!opened && tags.value_open.empty()) return std::nullopt;
  const std::string_view key = TakeName(in, parameters.named, [&](char byte) {
    return byte != '<' && byte != '>' && byte != '\n' && byte != tags.key_close.front();
  });
  const bool known = parameters.named.contains(key);
  KeyTag tag{.key = std::string(known ? key : absl::StripAsciiWhitespace(key))};
  if (in.Take("\" string=\"true")) tag.is_string = true;
  if (in.Take("\" string=\"false")) tag.is_string = false;
  const bool closed = in.Take(tags.key_close);
  if (tags.value_open.empty()) {
    tag.exact = closed;
    const bool ends = closed || (known && (in.Take(">") || in.Take("\"") || in.Sees("\n")));
    return ends ? std::optional(tag) : std::nullopt;
  }
  const bool value_opened = in.Attempt([&] {
    in.SkipSpace();
    in.TakeRepeated(tags.key_close);
    return in.Take(tags.value_open);
  });
  tag.exact = opened && closed && value_opened;
  return int{opened} + int{closed} + int{value_opened} >= 2 ? std::optional(tag) : std::nullopt;
}

class TagValue final : public RawValue {
 public:
  struct Place {
    const ParameterTypes& parameters;
    const ByName<std::string>& given;  // With this value's key.
    std::string_view key;
    bool on_own_lines = false;  // A marker inside a line is then not the template's.
    bool masked = false;
  };

  TagValue(const CallContext& context, const Scanner& in, Place place)
      : RawValue(context, in),
        place_(place),
        tags_(context.syntax().tags),
        any_open_(absl::StrCat("<", tags_.value_close.substr(2, tags_.value_close.size() - 3))) {}

 private:
  void Look(Scanner& in) override {
    if (in.Peek() != '<') {
      in.TakeByte();
    } else if (in.Sees(tags_.value_close) && (!place_.masked || InLayout(in))) {
      AtClose(in);
    } else if (place_.masked) {
      in.TakeByte();
    } else if (in.Sees(tags_.end) || in.SeesAny(syntax().closers)) {
      AtCallEnd(in);
    } else if (in.TakeAny(syntax().openers) || in.Take(syntax().start)) {
      EnterInnerCall();
    } else {
      AtOtherTag(in);
    }
  }

  bool InLayout(const Scanner& in) const {
    return !place_.on_own_lines || in.Since(in.position() - 1) == "\n";
  }
  bool paired() const { return open_parameters_ > 0 || open_tags_ > 0; }

  Tail KeyTail(const KeyTag& tag) const {
    const auto& named = place_.parameters.named;
    const bool fresh = (named.empty() || named.contains(tag.key)) && !place_.given.contains(tag.key);
    return fresh ? Tail::kNewKey : Tail::kOddKey;
  }

  std::optional<KeyTag> AttemptKeyTag(Scanner& in) const {
    return in.Attempt([&] { return TakeKeyTag(in, tags_, place_.parameters); });
  }

  // One of these markers alone is likelier a part of the value.
  bool SeesBothEnds(Scanner& in) const {
    return in.Foresee([&] { return in.TakeRepeated(tags_.end) && in.SeesAny(syntax().closers); });
  }

  void AtClose(Scanner& in) {
    const size_t at = in.position();
    const size_t after = at + tags_.value_close.size();
    const bool in_layout = InLayout(in);
    bool credible = true;
    const Tail tail = place_.masked ? Tail::kNothing : in.Foresee([&] {
      in.Take(tags_.value_close);
      in.SkipSpace();
      if (in_layout && !paired()) in.TakeRepeated(tags_.value_close);
      if (const std::optional<KeyTag> tag = AttemptKeyTag(in)) return KeyTail(*tag);
      const bool both = SeesBothEnds(in);
      const Tail end = TakeCallEnd(in, syntax());
      credible = !paired() || tags_.end.empty() || both || in.AtEnd();
      return credible || end != Tail::kCallEndThenText ? end : Tail::kText;
    });
    if (in.starved()) return;
    in.Seek(after);

    Rank rank = DoubtfulRank(tail);
    if (place_.masked || (in_layout && !paired())) {
      rank = PlainRank(tail);
    } else if (in_layout && open_parameters_ == 0 && credible && tail != Tail::kCallEndThenText) {
      rank = tail == Tail::kNothing ? Rank::kNone : PlainRank(tail);
    } else if (!in_layout && paired()) {
      rank = std::min(rank, Rank::kPossible);
    } else if (!in_layout && tail != Tail::kOddKey) {
      rank = std::min(PlainRank(tail), Rank::kLikely);
    }
    const size_t text_end = tags_.values_on_own_lines ? WithoutLine(in, at) : at;
    Offer(in, {.rank = rank, .text_end = text_end, .resume = after, .unpaired = paired()});
    const bool closes_parameter = open_parameters_ > 0 && (in_layout || open_tags_ == 0);
    int& open = closes_parameter ? open_parameters_ : open_tags_;
    open = std::max(open - 1, 0);
  }

  // The last value's closing marker may have been left out.
  void AtCallEnd(Scanner& in) {
    const size_t at = in.position();
    const Tail tail = in.Foresee([&] { return TakeCallEnd(in, syntax()); });
    const bool closer = in.SeesAny(syntax().closers);
    const bool both = InLayout(in) && SeesBothEnds(in);
    if (!in.TakeByte()) return;
    if (both || tail != Tail::kCallEndThenText) OfferUnclosed(in, at, tail);
    if (closer) LeaveInnerCall(tail);
  }

  // So may that of a value before the next parameter.
  void AtOtherTag(Scanner& in) {
    const size_t at = in.position();
    const std::optional<KeyTag> tag = InLayout(in) ? AttemptKeyTag(in) : std::nullopt;
    if (tag && tag->exact && (!place_.on_own_lines || in.Take("\n"))) {
      if (at == begin_ && tag->key == place_.key) MayRepeatOpening(in.position());
      if (!in_inner_call_) OfferUnclosed(in, at, KeyTail(*tag));
      ++open_parameters_;
      return;
    }
    in.Seek(at);
    const bool opens =
        in.Foresee([&] { return in.Take(any_open_) && !absl::ascii_isalnum(in.Peek().value_or(0)); });
    const bool repeats =
        at == begin_ && in.Foresee([&] { return in.Take(tags_.value_open) && !in.Sees(" "); });
    if (!in.TakeByte()) return;
    if (repeats) MayRepeatOpening(at + tags_.value_open.size());
    if (opens) ++open_tags_;
  }

  void OfferUnclosed(const Scanner& in, size_t at, Tail tail) {
    const bool tags_start_lines = syntax().spelling.after_name.ends_with('\n');
    const size_t text_end = tags_start_lines ? WithoutLine(in, at) : at;
    Offer(in, {.rank = DoubtfulRank(tail), .text_end = text_end, .resume = at, .unpaired = paired()});
  }

  Place place_;
  const TagSyntax& tags_;
  std::string any_open_;     // How every tag begins that the closing marker can close.
  int open_parameters_ = 0;  // Spelled as the template would.
  int open_tags_ = 0;        // Spelled in any other way.
};

class NameTagsReader final : public CallReader {
 public:
  using CallReader::CallReader;

  ScanResult Step(Scanner& in, std::vector<Piece>& out) override { return (this->*state_)(in, out); }

 private:
  using State = ScanResult (NameTagsReader::*)(Scanner&, std::vector<Piece>&);

  // Longer text tells no branches of a schema apart.
  static constexpr size_t kMaxGivenBytes = 256;

  ScanResult Enter(State state) {
    state_ = state;
    return ScanResult::kGoing;
  }

  static ScanResult Close(std::vector<Piece>& out) {
    AddPiece(PieceKind::kArguments, "}", out);
    return ScanResult::kDone;
  }

  // Returns the name, if what follows it can only be the rest of a call.
  std::string_view TakeHeader(Scanner& in) const {
    if (!in.TakeRepeated(syntax().start) && !syntax().start.empty()) return {};
    std::string_view name;
    for (bool first = true; first || in.Take(syntax().start); first = false) {
      const std::string_view next = TakeName(in, context_.options.tools, IsNameByte);
      if (first ? !MayCall(next) : next != name) return {};
      name = next;
      in.TakeRepeated(" ");
      for (const char byte : syntax().name_close) in.TakeRepeated({&byte, 1});
      in.SkipSpace();
    }
    const bool marked = context_.opened || !syntax().start.empty();
    const bool goes_on = in.Sees(syntax().tags.key_open) || in.Sees(syntax().tags.end) ||
                         in.SeesAny(syntax().closers) || (marked && in.Sees("{")) ||
                         (context_.opened && offered(name) && in.AtEnd());
    return goes_on ? name : std::string_view();
  }

  ScanResult InHeader(Scanner& in, std::vector<Piece>& out) {
    const std::string_view name = in.Attempt([&] { return TakeHeader(in); });
    if (name.empty()) return in.starved() ? ScanResult::kGoing : ScanResult::kFailed;
    Begin(name, out);
    if (in.AtEnd()) return EndAtName(in, out);
    if (in.Sees("{")) return Enter(&NameTagsReader::InJson);
    AddPiece(PieceKind::kArguments, "{", out);
    return Enter(&NameTagsReader::BeforeKey);
  }

  // Some models put an object in the place of the parameters.
  ScanResult InJson(Scanner& in, std::vector<Piece>& out) {
    return CopyArguments(skipper_, in, syntax(), out);
  }

  ScanResult BeforeKey(Scanner& in, std::vector<Piece>& out) {
    const TagSyntax& tags = syntax().tags;
    in.SkipSpace();
    in.TakeRepeated(tags.value_close);
    std::optional<KeyTag> tag = in.Attempt([&] { return TakeKeyTag(in, tags, *parameters_); });
    if (!tag) return AtOtherText(in, out);
    types_ = parameters_->Of(tag->key, given_);
    if (tag->is_string == true && (types_ & kJsonString) != 0) types_ &= kJsonText;
    if (tag->is_string == false && (types_ & ~kJsonText) != 0) types_ = kJsonAny;
    AddPiece(
        PieceKind::kArguments,
        absl::StrCat(given_.empty() ? "" : ",", "\"", EscapeJson(tag->key), "\":", streams() ? "\"" : ""),
        out);
    parameter_ = given_.insert_or_assign(std::move(tag->key), "").first;
    return Enter(&NameTagsReader::BeforeValue);
  }

  // Anything but a parameter ends the call, also if the model has left out the marker for that. A broken
  // parameter leaves the object open, so that no client takes what came before for all of it.
  ScanResult AtOtherText(Scanner& in, std::vector<Piece>& out) const {
    const bool broken = in.Sees(syntax().tags.key_open);
    const bool cut = in.AtEnd() && !in.at_end_token();
    if (in.starved()) return ScanResult::kGoing;
    return broken || cut ? ScanResult::kCut : Close(out);
  }

  ScanResult BeforeValue(Scanner& in, std::vector<Piece>& /*out*/) {
    const bool on_own_lines = syntax().tags.values_on_own_lines && in.Take("\n");
    if (in.starved()) return ScanResult::kGoing;
    value_.emplace(context_, in,
                   TagValue::Place{*parameters_, given_, parameter_->first, on_own_lines, masked_});
    return Enter(&NameTagsReader::InValue);
  }

  ScanResult InValue(Scanner& in, std::vector<Piece>& out) {
    const size_t sent = text_.size();
    const ScanResult result = value_->Advance(in, text_);
    if (streams()) AddPiece(PieceKind::kArguments, EscapeJson(std::string_view(text_).substr(sent)), out);
    if (result == ScanResult::kCut && !streams())
      AddPiece(PieceKind::kArguments, "\"" + EscapeJson(text_), out);
    if (result != ScanResult::kDone) return result;
    AddPiece(PieceKind::kArguments, streams() ? "\"" : TypedValue(text_, types_), out);
    parameter_->second = absl::StripAsciiWhitespace(text_).substr(0, kMaxGivenBytes);
    text_.clear();
    return Enter(&NameTagsReader::BeforeKey);
  }

  // The type of any other value is known only at its end.
  bool streams() const { return types_ == kJsonText; }

  State state_ = &NameTagsReader::InHeader;
  JsonSkipper skipper_;
  ByName<std::string> given_;
  ByName<std::string>::iterator parameter_;
  uint8_t types_ = kJsonAny;
  std::optional<TagValue> value_;
  std::string text_;
};

}  // namespace

std::unique_ptr<CallReader> NewNameTagsReader(const CallContext& context) {
  return std::make_unique<NameTagsReader>(context);
}

}  // namespace iskra
