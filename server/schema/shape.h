// A schema without references, combinations or negations: only limits on each type of value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "server/schema/number_set.h"
#include "server/schema/text/regex_dfa.h"

namespace iskra::schema {

// A value must satisfy this schema, or must not.
struct Term {
  const nlohmann::ordered_json* schema = nullptr;
  bool negated = false;

  Term operator!() const { return {schema, !negated}; }
  auto operator<=>(const Term&) const = default;
};

// All of them hold.
using Terms = std::vector<Term>;

void AddTerm(Terms& terms, Term term);

struct ArrayShape {
  std::vector<Terms> prefix;
  Terms rest;
  int min = 0;
  int max = kUnlimited;
  bool unique = false;
  bool is_tuple = false;    // A schema lists items by position,
  bool names_rest = false;  // and one speaks of those after them.
  std::optional<Term> contains;
  int min_contained = 0;
  int max_contained = kUnlimited;

  Terms& Item(size_t index);
  void LimitItemsFrom(size_t index, Term term);
};

struct ObjectShape {
  struct Property {
    std::string name;
    Terms value;
    bool required = false;
  };
  struct KeyRule {
    Dfa keys;
    Term value;
  };

  std::vector<Property> properties;  // Their terms include those of the rules.
  std::vector<KeyRule> rules;
  Terms names;
  int min = 0;
  int max = kUnlimited;
  bool lists_keys = false;  // A schema says which keys it expects.

  Property& Named(const std::string& name);
  void LimitValues(const Dfa& keys, Term value);
};

struct Shape {
  enum Type : uint8_t {
    kNull = 1,
    kFalse = 2,
    kTrue = 4,
    kNumber = 8,
    kString = 16,
    kArray = 32,
    kObject = 64,
    kAnyType = 127
  };

  uint8_t types = kAnyType;
  bool is_free = true;  // No keyword has limited it.
  NumberSet numbers;
  std::optional<std::vector<const nlohmann::ordered_json*>> listed_numbers;
  StringSet strings;
  bool lists_strings = false;
  ArrayShape array;
  ObjectShape object;

  // The schemas that it satisfies, for unevaluatedProperties and unevaluatedItems.
  std::vector<const nlohmann::ordered_json*> satisfied;
  std::string unenforced;  // A keyword that it leaves out, and why.

  // Clears the types that its own limits leave without a value.
  void DropEmptyTypes();
  int64_t bytes() const;
};

// One of them holds.
using Shapes = std::vector<Shape>;

long double NumberValue(const nlohmann::ordered_json& number);

}  // namespace iskra::schema
