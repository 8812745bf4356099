// Gemma's calls: call:NAME{key:<|"|>text<|"|>,list:[1,{on:true}]}. These are turned into JSON as they come.
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "server/parsers/call_reader.h"
#include "server/parsers/raw_value.h"

namespace iskra {
namespace {

// Where in the arguments the reader stands.
struct LiteralPlace {
  std::string_view quote;
  const ParameterTypes* parameters = nullptr;
  ByName<std::string> given;  // Without their texts.
  std::string closers;        // Of the open brackets, the innermost last.

  bool IsNew(const std::string& key) const { return parameters->named.contains(key) && !given.contains(key); }

  // Takes a key and its colon.
  std::optional<std::string> AttemptKey(Scanner& in) const {
    const auto plain = [](char byte) { return !std::string_view(":,{}<\"\n").contains(byte); };
    return in.Attempt([&]() -> std::optional<std::string> {
      const bool quoted = in.Take(quote) || in.Take("\"");
      const size_t begin = in.position();
      TakeName(in, parameters->named, plain);
      // The key has colons of its own if a string or bracket follows a later one.
      in.Attempt([&] {
        while (in.Take(":") && !TakeName(in, ToolTypes(), plain).empty()) {
          if (in.Foresee([&] { return in.Take(":") && (in.Sees(quote) || in.Sees("{")); })) return true;
        }
        return false;
      });
      const std::string_view key = in.Since(begin);
      if (quoted && !in.Take(quote)) in.Take("\"");
      if (!in.Take(":")) return std::nullopt;
      return std::string(quoted || parameters->named.contains(key) ? key : absl::StripAsciiWhitespace(key));
    });
  }
};

class LiteralString final : public RawValue {
 public:
  LiteralString(const CallContext& context, const Scanner& in, const LiteralPlace& place, bool masked)
      : RawValue(context, in), place_(place), masked_(masked) {}

 private:
  void Look(Scanner& in) override {
    if (in.Sees(place_.quote)) return AtQuote(in);
    if (!masked_ && in.TakeAny(syntax().openers)) return EnterInnerCall();
    // The closing quote may have been left out.
    const size_t at = in.position();
    const bool closer = in.SeesAny(syntax().closers);
    const bool may_end = !masked_ && (closer || in.Sees(",") || in.Sees("}") || in.Sees("]"));
    const Tail tail = may_end ? in.Foresee([&] { return TakeTail(in); }) : Tail::kText;
    if (!in.TakeByte()) return;
    const bool credible = !quoting_ && !(closer && tail == Tail::kCallEndThenText);
    if (credible) Offer(in, {.rank = DoubtfulRank(tail), .text_end = at, .resume = at});
    if (closer) LeaveInnerCall(tail);
  }

  void AtQuote(Scanner& in) {
    const size_t at = in.position();
    size_t after = at + place_.quote.size();
    const Tail tail = masked_ ? Tail::kNothing : in.Foresee([&] {
      while (in.Take(place_.quote)) {
        after = in.position();
        if (quoting_) break;
      }
      return TakeTail(in);
    });
    const bool repeats = at == begin_ && tail == Tail::kText &&
                         in.Foresee([&] { return in.Take(place_.quote) && !in.Sees(" "); });
    if (in.starved()) return;
    in.Seek(tail == Tail::kText ? at + place_.quote.size() : after);

    Rank rank = PlainRank(tail);
    const bool before_new_key = tail == Tail::kNewKey && !has_end() && !in_inner_call_;
    if (quoting_ && !before_new_key)
      rank = DoubtfulRank(tail == Tail::kOddKey ? Tail::kCallEndThenText : tail);
    Offer(in, {.rank = rank, .text_end = at, .resume = in.position(), .unpaired = quoting_});
    if (repeats) MayRepeatOpening(in.position());
    quoting_ = !quoting_ && tail == Tail::kText;
  }

  Tail TakeTail(Scanner& in) const {
    for (size_t depth = place_.closers.size(); depth > 0; --depth) {
      in.SkipSpace();
      const bool comma = in.TakeRepeated(",");
      const std::string_view closer = std::string_view(place_.closers).substr(depth - 1, 1);
      if (in.Take(closer)) continue;
      if (in.SeesAny(syntax().closers)) break;
      if (closer == "]") return comma && SeesValue(in) ? Tail::kOddKey : Tail::kText;
      const std::optional<std::string> key = place_.AttemptKey(in);
      if (key && depth == 1 && place_.IsNew(*key)) return Tail::kNewKey;
      return key && comma ? Tail::kOddKey : Tail::kText;
    }
    in.TakeRepeated("}");
    return TakeCallEnd(in, syntax());
  }

  bool SeesValue(Scanner& in) const {
    constexpr std::string_view kStarts[] = {"{", "[", "-", "true", "false", "null", "None"};
    return in.Sees(place_.quote) || in.SeesAny(kStarts) || absl::ascii_isdigit(in.Peek().value_or(0));
  }

  const LiteralPlace& place_;
  bool masked_;
  bool quoting_ = false;  // The value has an odd number of quotes.
};

class NameLiteralReader final : public CallReader {
 public:
  using CallReader::CallReader;

  ScanResult Step(Scanner& in, std::vector<Piece>& out) override { return (this->*state_)(in, out); }

 private:
  using State = ScanResult (NameLiteralReader::*)(Scanner&, std::vector<Piece>&);

  ScanResult Enter(State state, const Scanner& in, std::string_view json, std::vector<Piece>& out) {
    AddPiece(PieceKind::kArguments, json, out);
    state_ = state;
    begin_ = in.position();
    return ScanResult::kGoing;
  }

  ScanResult Open(char bracket, const Scanner& in, std::vector<Piece>& out) {
    place_.closers += bracket == '{' ? '}' : ']';
    comma_ = "";
    return Enter(&NameLiteralReader::BeforeItem, in, {&bracket, 1}, out);
  }

  ScanResult InHeader(Scanner& in, std::vector<Piece>& out) {
    const std::string_view name = in.Attempt([&]() -> std::string_view {
      if (!in.TakeRepeated(syntax().start) && !context_.opened) return {};
      const std::string_view taken = TakeName(in, context_.options.tools, IsNameByte);
      if (!MayCall(taken)) return {};
      in.SkipSpace();
      return in.TakeRepeated("{") || in.SeesAny(syntax().closers) ? taken : std::string_view();
    });
    if (name.empty()) return in.starved() ? ScanResult::kGoing : ScanResult::kFailed;
    Begin(name, out);
    place_ = {.quote = syntax().tags.value_open, .parameters = parameters_};
    return Open('{', in, out);
  }

  ScanResult BeforeItem(Scanner& in, std::vector<Piece>& out) {
    in.SkipSpace();
    in.TakeRepeated(",");
    if (in.Take("}") || in.Take("]") || SeesCallMarker(in, syntax())) {
      AddPiece(PieceKind::kArguments, {&place_.closers.back(), 1}, out);
      place_.closers.pop_back();
      comma_ = ",";
      return place_.closers.empty() ? ScanResult::kDone : ScanResult::kGoing;
    }
    const bool in_list = place_.closers.back() == ']';
    const std::optional<std::string> key = in_list ? std::nullopt : place_.AttemptKey(in);
    if (!key && (!in_list || !in.Peek())) return in.starved() ? ScanResult::kGoing : ScanResult::kCut;
    types_ = kJsonAny;
    if (place_.closers.size() == 1) {
      types_ = parameters_->Of(*key, {});
      place_.given.try_emplace(*key);
    }
    const std::string json = key ? absl::StrCat("\"", EscapeJson(*key), "\":") : "";
    return Enter(&NameLiteralReader::BeforeValue, in, absl::StrCat(std::exchange(comma_, ","), json), out);
  }

  ScanResult BeforeValue(Scanner& in, std::vector<Piece>& out) {
    in.SkipSpace();
    if (in.Take(place_.quote)) {
      string_.emplace(context_, in, place_, masked_);
      return Enter(&NameLiteralReader::InString, in, "\"", out);
    }
    if (in.Take("{")) return Open('{', in, out);
    if (in.Take("[")) return Open('[', in, out);
    const bool json = in.Sees("\"");
    if (in.starved()) return ScanResult::kGoing;
    return Enter(json ? &NameLiteralReader::InJsonString : &NameLiteralReader::InWord, in, "", out);
  }

  ScanResult InString(Scanner& in, std::vector<Piece>& out) {
    std::string text;
    const ScanResult result = string_->Advance(in, text);
    AddPiece(PieceKind::kArguments, EscapeJson(text), out);
    return result == ScanResult::kDone ? Enter(&NameLiteralReader::BeforeItem, in, "\"", out) : result;
  }

  ScanResult InJsonString(Scanner& in, std::vector<Piece>& out) {
    const ScanResult result = CopyArguments(skipper_, in, syntax(), out);
    return result == ScanResult::kDone ? Enter(&NameLiteralReader::BeforeItem, in, "", out) : result;
  }

  // A number, a constant, or a string that lacks a quote or both. A comma that no item follows is part of it.
  ScanResult InWord(Scanner& in, std::vector<Piece>& out) {
    const std::string_view word = in.Since(begin_);
    const auto before_item = [&] {
      return in.TakeRepeated(",") && (place_.closers.back() == ']' || in.Sees("}") || place_.AttemptKey(in));
    };
    const bool quoted = in.Take(place_.quote);
    if (quoted || in.Sees("}") || in.Sees("]") || SeesCallMarker(in, syntax()) || in.Foresee(before_item)) {
      const std::string json =
          quoted ? TypedValue(word, kJsonText) : TypedValue(absl::StripAsciiWhitespace(word), types_);
      return Enter(&NameLiteralReader::BeforeItem, in, json, out);
    }
    if (in.TakeByte() || in.starved()) return ScanResult::kGoing;
    AddPiece(PieceKind::kArguments, EscapeJson(word), out);
    return ScanResult::kCut;
  }

  State state_ = &NameLiteralReader::InHeader;
  LiteralPlace place_;
  size_t begin_ = 0;  // Of the word that is being read.
  std::string_view comma_;
  uint8_t types_ = kJsonAny;
  std::optional<LiteralString> string_;
  JsonSkipper skipper_;
};

}  // namespace

std::unique_ptr<CallReader> NewNameLiteralReader(const CallContext& context) {
  return std::make_unique<NameLiteralReader>(context);
}

}  // namespace iskra
