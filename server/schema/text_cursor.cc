#include "server/schema/text_cursor.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "absl/strings/ascii.h"

namespace iskra::schema {
namespace {

char32_t FromSurrogates(char32_t high, char32_t low) {
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

}  // namespace

// Whether one of these characters may come next.
bool TextCursor::Admits(const Text& text, char32_t first, char32_t last) const {
  const Dfa& dfa = text.strings.dfa;
  if (first > last) return false;
  for (const Dfa::Edge& edge : dfa.EdgesFrom(state, first)) {
    if (edge.first > last) break;
    if (dfa.distance(edge.target) < text.strings.max_length - length) return true;
  }
  return false;
}

// Likewise, as \u and digits.
bool TextCursor::AdmitsEscaped(const Text& text, char32_t first, char32_t last) const {
  if (!text.is_listed) return Admits(text, first, last);
  return Admits(text, first, std::min(last, U'\x1F')) || Admits(text, std::max(first, U'\x7F'), last);
}

bool TextCursor::Take(const Text& text, char32_t c) {
  const int next = text.strings.dfa.Next(state, c);
  *this = {.state = next, .length = length + 1, .bits = c};
  return next >= 0 && text.strings.dfa.distance(next) <= text.strings.max_length - length;
}

bool TextCursor::GoOnWithUtf8(const Text& text) {
  if (missing == 0) return Take(text, bits);
  const char32_t least = total == 2 ? 0x80 : total == 3 ? 0x800 : 0x10000;
  return Admits(text, std::max<char32_t>(least, bits << (6 * missing)), ((bits + 1) << (6 * missing)) - 1);
}

// A character past U+FFFF is two escapes, and neither may stand alone.
bool TextCursor::TakeHexDigit(const Text& text, uint8_t byte) {
  if (!absl::ascii_isxdigit(byte)) return false;
  bits = bits << 4 | (byte <= '9' ? byte - '0' : absl::ascii_tolower(byte) - 'a' + 10);
  const int shift = 4 * --missing;
  const char32_t first = (bits << shift) & 0xFFFF;
  const char32_t last = first + (1 << shift) - 1;
  if (phase == Phase::kPairHex) {
    const char32_t high = (bits << shift) >> 16;
    if (last < 0xDC00 || first > 0xDFFF) return false;
    if (missing == 0) return Take(text, FromSurrogates(high, first));
    return Admits(text, FromSurrogates(high, std::max(first, U'\xDC00')),
                  FromSurrogates(high, std::min(last, U'\xDFFF')));
  }
  if (AdmitsEscaped(text, first, last)) return missing > 0 || Take(text, bits);
  if (last < 0xD800 || first > 0xDBFF) return false;
  if (missing == 0) phase = Phase::kPairBackslash;
  return Admits(text, FromSurrogates(std::max(first, U'\xD800'), 0xDC00),
                FromSurrogates(std::min(last, U'\xDBFF'), 0xDFFF));
}

bool TextCursor::Advance(const Text& text, uint8_t byte) {
  switch (phase) {
    case Phase::kBetween:
      if (byte >= 0x80) {
        total = std::countl_one(byte);
        missing = total - 1;
        bits = byte & (0x7F >> total);
        phase = Phase::kUtf8;
        return total >= 2 && total <= 4 && GoOnWithUtf8(text);
      }
      if (text.raw_until || (byte >= ' ' && byte != '"' && byte != '\\')) return Take(text, byte);
      phase = Phase::kEscape;
      bits = 0;
      return byte == '\\' &&
             (AdmitsEscaped(text, 0, kLastChar) || Admits(text, '"', '"') || Admits(text, '\\', '\\'));
    case Phase::kUtf8:
      bits = bits << 6 | (byte & 0x3F);
      --missing;
      return (byte & 0xC0) == 0x80 && GoOnWithUtf8(text);
    case Phase::kEscape:
      if (const size_t i = std::string_view("\"\\/bfnrt").find(byte); i != std::string_view::npos)
        return Take(text, "\"\\/\b\f\n\r\t"[i]);
      phase = Phase::kHex;
      missing = 4;
      return byte == 'u' && AdmitsEscaped(text, 0, kLastChar);
    case Phase::kPairBackslash:
      phase = Phase::kPairU;
      return byte == '\\';
    case Phase::kPairU:
      phase = Phase::kPairHex;
      missing = 4;
      return byte == 'u';
    case Phase::kHex:
    case Phase::kPairHex:
      return TakeHexDigit(text, byte);
  }
  std::unreachable();
}

}  // namespace iskra::schema
