// Reads the regular expressions of JSON Schema.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "server/schema/text/char_set.h"

namespace iskra::schema {

inline constexpr int kUnlimited = std::numeric_limits<int>::max();

// Validators differ: in Python \w has every letter, and in ECMAScript only those of ASCII.
enum class Reading : uint8_t {
  kNarrow,  // What matches in all of them.
  kWide,    // What matches in any.
};

struct Regex {
  enum class Kind : uint8_t {
    kSequence,
    kChoice,
    kChar,      // One of `chars`.
    kRepeat,    // From `min` to `max` times its part.
    kAhead,     // Its part matches here.
    kNotAhead,  // It does not.
    kBehind,    // The last character was one of `chars`.
    kStart,
    kEnd,
  };

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts;
  CharSet chars;
  int min = 0;
  int max = 0;
};

// ECMAScript's syntax, and Python's (?P<name>), \A, \Z and a leading (?i) or (?s). Throws Inexpressible for
// mistakes, backreferences, and lookbehinds of several characters.
Regex ParseRegex(std::string_view source, Reading reading);

}  // namespace iskra::schema
