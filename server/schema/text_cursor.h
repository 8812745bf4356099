// Reads a Text byte by byte: UTF-8, and in a JSON string the escapes.
#pragma once

#include <cstdint>

#include "server/schema/rules.h"

namespace iskra::schema {

struct TextCursor {
  enum class Phase : uint8_t { kBetween, kUtf8, kEscape, kHex, kPairBackslash, kPairU, kPairHex };

  int state = 0;      // Of the automaton.
  int length = 0;     // In characters.
  char32_t bits = 0;  // Of the character that is under way, or else the last one.
  Phase phase = Phase::kBetween;
  uint8_t missing = 0;  // Bytes or digits.
  uint8_t total = 0;    // Bytes.

  // Returns false, and is then of no use, unless the text can still be finished.
  bool Advance(const Text& text, uint8_t byte);

  // Whether `byte` can be what follows the text, unless that is too short.
  bool EndsAt(const Text& text, int byte) const {
    return phase == Phase::kBetween && byte == static_cast<uint8_t>(text.raw_until.value_or('"')) &&
           text.strings.dfa.states()[state].accepts;
  }

  // Equal for cursors after which the same bytes may follow, but for the length.
  uint64_t Place() const {
    return phase == Phase::kBetween ? state : absl::HashOf(state, bits, phase, missing, total);
  }

 private:
  bool Admits(const Text& text, char32_t first, char32_t last) const;
  bool AdmitsEscaped(const Text& text, char32_t first, char32_t last) const;
  bool Take(const Text& text, char32_t c);
  bool GoOnWithUtf8(const Text& text);
  bool TakeHexDigit(const Text& text, uint8_t byte);
};

}  // namespace iskra::schema
