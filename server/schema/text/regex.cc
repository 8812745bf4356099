#include "server/schema/text/regex.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "server/grammar/work_budget.h"
#include "server/schema/text/dfa.h"

namespace iskra::schema {
namespace {

using enum Regex::Kind;

constexpr int kMaxGroupDepth = 100;
constexpr size_t kMaxProperties = 16;  // Different ones, as each takes a pass over all of Unicode.

Reading Opposite(Reading reading) { return reading == Reading::kNarrow ? Reading::kWide : Reading::kNarrow; }
CharSet Single(char32_t c) { return {{c, c}}; }

Regex OneOf(CharSet chars, Regex::Kind kind = kChar) {
  Spend(sizeof(CharSet::Range) * chars.ranges().size());
  return {.kind = kind, .chars = std::move(chars)};
}

template <typename... Parts>
Regex Compose(Regex::Kind kind, Parts... parts) {
  Regex regex{.kind = kind};
  (regex.parts.push_back(std::move(parts)), ...);
  return regex;
}

// \d, \s or \w.
CharSet Shorthand(char32_t letter, Reading reading) {
  const bool narrow = reading == Reading::kNarrow;
  if (letter == 's') {
    const CharSet spaces = {{9, 13},          {' ', ' '},       {0xA0, 0xA0},
                            {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                            {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    return narrow ? spaces : spaces | CharSet{{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}};
  }
  if (narrow)
    return letter == 'd' ? CharSet{{'0', '9'}} : CharSet{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  static const CharSet kDigits = *CharSet::FromPcre(R"(\p{Nd})");
  static const CharSet kWord = *CharSet::FromPcre(R"([\p{L}\p{M}\p{N}\p{Pc}])");
  return letter == 'd' ? kDigits : kWord;
}

// \b, or with `boundary` false \B.
Regex WordBoundary(bool boundary, Reading reading) {
  const CharSet word = Shorthand('w', reading);
  const CharSet other = ~Shorthand('w', Opposite(reading));
  Regex before_word = Compose(kAhead, OneOf(word));
  Regex before_other = Compose(kChoice, Regex{kEnd}, Compose(kAhead, OneOf(other)));
  if (!boundary) std::swap(before_word, before_other);
  return Compose(kChoice, Compose(kSequence, OneOf(word, kBehind), before_other),
                 Compose(kSequence, Compose(kChoice, Regex{kStart}, OneOf(other, kBehind)), before_word));
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view source) : source_(CodePoints(source)), rest_(source_) {}

  Regex Parse(Reading reading) {
    const bool both = Take(U"(?is)") || Take(U"(?si)");
    ignores_case_ = both || Take(U"(?i)");
    dot_is_all_ = both || Take(U"(?s)");
    Regex regex = Choice(reading, 0);
    if (!rest_.empty()) throw Inexpressible("a bracket closes nothing");
    return regex;
  }

 private:
  bool Take(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t TakeChar() {
    if (rest_.empty()) throw Inexpressible("it ends too soon");
    return std::exchange(rest_, rest_.substr(1))[0];
  }

  std::string TakeUntil(char32_t end) {
    std::u32string text;
    for (char32_t c = TakeChar(); c != end; c = TakeChar()) text += c;
    return Utf8(text);
  }

  std::optional<int> TakeCount() {
    const size_t digits = std::min(rest_.find_first_not_of(U"0123456789"), rest_.size());
    int count = 0;
    if (digits == 0) return std::nullopt;
    if (!absl::SimpleAtoi(Utf8(rest_.substr(0, digits)), &count)) throw Inexpressible("a count is too large");
    rest_.remove_prefix(digits);
    return count;
  }

  Regex Choice(Reading reading, int depth) {
    if (depth > kMaxGroupDepth) throw Inexpressible("its groups are nested too deeply");
    Regex choice{.kind = kChoice};
    do {
      Regex& sequence = choice.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        Spend(sizeof(Regex));
        sequence.parts.push_back(Repeated(Atom(reading, depth)));
      }
      if (sequence.parts.size() == 1) sequence = auto(std::move(sequence.parts[0]));
    } while (Take(U"|"));
    return choice.parts.size() == 1 ? std::move(choice.parts[0]) : std::move(choice);
  }

  // A brace that begins no count stands for itself.
  std::optional<std::pair<int, int>> TakeQuantifier() {
    if (Take(U"*")) return {{0, kUnlimited}};
    if (Take(U"+")) return {{1, kUnlimited}};
    if (Take(U"?")) return {{0, 1}};
    const std::u32string_view before = rest_;
    if (!Take(U"{")) return std::nullopt;
    const std::optional<int> min = TakeCount();
    const std::optional<int> max = Take(U",") ? TakeCount().value_or(kUnlimited) : min;
    if (max && Take(U"}")) {
      if (min.value_or(0) > *max) throw Inexpressible("its counts are out of order");
      return {{min.value_or(0), *max}};
    }
    rest_ = before;
    return std::nullopt;
  }

  Regex Repeated(Regex atom) {
    const auto counts = TakeQuantifier();
    if (!counts) return atom;
    Take(U"?");  // A lazy repeat matches the same strings.
    Regex repeat = Compose(kRepeat, std::move(atom));
    std::tie(repeat.min, repeat.max) = *counts;
    return repeat;
  }

  Regex Atom(Reading reading, int depth) {
    if (TakeQuantifier()) throw Inexpressible("it repeats nothing");
    if (Take(U"(")) {
      Regex group = Group(reading, depth + 1);
      if (!Take(U")")) throw Inexpressible("a bracket is not closed");
      return group;
    }
    if (Take(U"^") || Take(U"\\A")) return {kStart};
    if (Take(U"\\Z") || Take(U"\\z")) return {kEnd};
    if (Take(U"$")) {  // In Python it also matches before a last line break.
      if (reading == Reading::kNarrow) return {kEnd};
      return Compose(kChoice, Regex{kEnd},
                     Compose(kAhead, Compose(kSequence, OneOf(Single('\n')), Regex{kEnd})));
    }
    if (Take(U"\\b")) return WordBoundary(true, reading);
    if (Take(U"\\B")) return WordBoundary(false, reading);
    if (Take(U".")) {
      const CharSet breaks = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
      return OneOf(~(dot_is_all_ ? CharSet() : reading == Reading::kNarrow ? breaks : Single('\n')));
    }
    if (Take(U"[^")) return OneOf(~Class(Opposite(reading)));
    return OneOf(Take(U"[") ? Class(reading) : Folded(Member(reading), reading));
  }

  Regex Group(Reading reading, int depth) {
    if (Take(U"?=")) return Compose(kAhead, Choice(reading, depth));
    if (Take(U"?!")) return Compose(kNotAhead, Choice(Opposite(reading), depth));
    if (const bool negative = Take(U"?<!"); negative || Take(U"?<=")) {
      const Regex last = Choice(negative ? Opposite(reading) : reading, depth);
      if (last.kind != kChar) throw Inexpressible("it looks behind by more than one character");
      return negative ? Compose(kChoice, Regex{kStart}, OneOf(~last.chars, kBehind))
                      : OneOf(last.chars, kBehind);
    }
    if (Take(U"?<") || Take(U"?P<")) {
      TakeUntil('>');
    } else if (!Take(U"?:") && Take(U"?")) {
      throw Inexpressible("it has an unknown kind of group");
    }
    return Choice(reading, depth);
  }

  CharSet Class(Reading reading) {
    const auto is_single = [](const CharSet& set) {
      return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].second;
    };
    if (rest_.starts_with(']')) throw Inexpressible("validators differ on a class that begins with ]");
    CharSet chars;
    while (!Take(U"]")) {
      if (rest_.starts_with(U"[:")) throw Inexpressible("validators differ on POSIX classes");
      CharSet first = Member(reading);
      if (is_single(first) && !rest_.starts_with(U"-]") && Take(U"-")) {
        const CharSet last = Member(reading);
        if (is_single(last) && last < first) throw Inexpressible("a range is out of order");
        first = is_single(last) ? CharSet{{first.ranges()[0].first, last.ranges()[0].first}}
                                : first | Single('-') | last;
      }
      for (size_t i = 0; i < chars.ranges().size(); i += 16) Spend();
      chars = chars | first;
    }
    return Folded(chars, reading);
  }

  // Beyond ASCII, a narrow reading folds nothing, and a wide one takes all characters for the same.
  CharSet Folded(CharSet chars, Reading reading) const {
    if (!ignores_case_) return chars;
    const CharSet beyond = {{0x80, kLastChar}};
    const CharSet kin = {{'i', 'i'}, {'k', 'k'}, {'s', 's'}};  // Of letters such as the Kelvin sign.
    if (reading == Reading::kWide && (chars & beyond) != CharSet()) chars = chars | beyond | kin;
    for (char32_t c = 'a'; c <= 'z'; ++c) {
      if (chars.contains(c) || chars.contains(c - 32)) chars = chars | Single(c) | Single(c - 32);
    }
    if (reading == Reading::kNarrow || (chars & kin) == CharSet()) return chars;
    return chars | CharSet{{0x130, 0x131}, {0x17F, 0x17F}, {0x212A, 0x212A}};
  }

  // A character or an escape.
  CharSet Member(Reading reading) {
    if (!Take(U"\\")) return Single(TakeChar());
    const char32_t c = TakeChar();
    if (c == 'd' || c == 's' || c == 'w') return Shorthand(c, reading);
    if (c == 'D' || c == 'S' || c == 'W') return ~Shorthand(c + 32, Opposite(reading));
    if (c == 'p' || c == 'P') return c == 'p' ? Property() : ~Property();
    if (c == 'x' || c == 'u') return Single(Numbered(c == 'x' ? 2 : 4));
    if (c == '0' && !TakeCount()) return Single(0);
    if (const size_t i = std::u32string_view(U"btnvfr").find(c); i < 6) return Single('\b' + i);
    if (c > 0x7F || !absl::ascii_isalnum(c)) return Single(c);
    throw Inexpressible(absl::ascii_isdigit(c) || c == 'k' ? "it has a backreference"
                                                           : "it has an unknown escape");
  }

  char32_t Numbered(int digits) {
    std::u32string hex;
    if (Take(U"{")) hex = CodePoints(TakeUntil('}'));
    for (int i = hex.empty() ? digits : 0; i > 0; --i) hex += TakeChar();
    uint32_t c = 0;
    if (!absl::SimpleHexAtoi(Utf8(hex), &c) || c > kLastChar) throw Inexpressible("it has a bad escape");
    if (c >= 0xD800 && c <= 0xDFFF) throw Inexpressible("validators differ on surrogates");
    return c;
  }

  const CharSet& Property() {
    const std::string name = Take(U"{") ? TakeUntil('}') : Utf8(std::u32string(1, TakeChar()));
    if (properties_.contains(name)) return properties_[name];
    const std::optional<CharSet> chars =
        properties_.size() < kMaxProperties ? CharSet::FromPcre("\\p{" + name + "}") : std::nullopt;
    if (!chars) throw Inexpressible("it has an unknown Unicode property, or too many");
    return properties_[name] = *chars;
  }

  const std::u32string source_;
  std::u32string_view rest_;
  bool ignores_case_ = false;
  bool dot_is_all_ = false;
  std::map<std::string, CharSet> properties_;
};

}  // namespace

Regex ParseRegex(std::string_view source, Reading reading) { return RegexParser(source).Parse(reading); }

}  // namespace iskra::schema
