// Turns a regular expression into an automaton.
#pragma once

#include <optional>
#include <string_view>

#include "server/schema/text/dfa.h"
#include "server/schema/text/regex.h"

namespace iskra::schema {

// The strings of an automaton that have a length within bounds. Counting is cheaper than a state for each
// length.
struct StringSet {
  Dfa dfa;
  int min_length = 0;
  int max_length = kUnlimited;

  void Intersect(const StringSet& other);
  bool Accepts(std::string_view text) const;

  // The same strings, such that the distance to an accepting state shows whether a beginning can be finished.
  // Nothing if there are none.
  std::optional<StringSet> Settled() const;
};

// The strings in which `pattern` finds a match. Both throw Inexpressible.
Dfa PatternDfa(std::string_view pattern, Reading reading = Reading::kNarrow);
StringSet PatternStrings(std::string_view pattern);

}  // namespace iskra::schema
