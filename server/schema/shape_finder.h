// Rewrites schemas into shapes, which is their disjunctive normal form, one level of the value at a time.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "server/schema/references.h"
#include "server/schema/shape.h"

namespace iskra::schema {

// Its calls throw for a schema that makes no sense, and must run under a WorkBudget.
class ShapeFinder {
 public:
  using Json = nlohmann::ordered_json;

  // The document must outlive it. Without `negates`, what needs a negation is unenforced.
  ShapeFinder(const Json& root, bool negates) : references_(root), negates_(negates) {}

  // Every value of the result satisfies `terms`, but for what its shape names as unenforced.
  const Shapes& Find(const Terms& terms);

 private:
  // One keyword of one schema. Its handler limits `shape` to the values that pass it, or with `negated` to
  // those that fail it. It throws Inexpressible if it cannot.
  struct Use {
    const Json& schema;
    const Json& value;
    bool negated;
    std::string_view name;
    size_t first_satisfied;  // Where the schema's own part of Shape::satisfied begins.
  };
  struct Keyword;
  static std::span<const Keyword> Keywords();

  Shapes Apply(Shapes shapes, Term term);
  Shapes Apply(const Shape& shape, Term term);
  Shapes Apply(const Shape& shape, const Keyword& keyword, const Use& use);
  Shapes Possible(Shapes shapes);
  bool Impossible(const Terms& terms);
  Shapes Exclude(Shapes shapes, const Json& schema);
  Dfa UndeclaredKeys(const Json& schema);
  const Json& SchemaOf(const Json& constant);
  Shapes OneOfValues(const Shape& shape, std::span<const Json> values, bool negated);

  Shapes Type(Shape shape, const Use& use);
  Shapes Ref(Shape shape, const Use& use);
  Shapes Const(Shape shape, const Use& use);
  Shapes Enum(Shape shape, const Use& use);
  Shapes AllOf(Shape shape, const Use& use);
  Shapes AnyOf(Shape shape, const Use& use);
  Shapes OneOf(Shape shape, const Use& use);
  Shapes Not(Shape shape, const Use& use);
  Shapes If(Shape shape, const Use& use);
  Shapes Unsupported(Shape shape, const Use& use);

  Shapes Bound(Shape shape, const Use& use);
  Shapes Size(Shape shape, const Use& use);
  Shapes MultipleOf(Shape shape, const Use& use);
  Shapes Pattern(Shape shape, const Use& use);
  Shapes Format(Shape shape, const Use& use);

  Shapes PrefixItems(Shape shape, const Use& use);
  Shapes Items(Shape shape, const Use& use);
  Shapes AdditionalItems(Shape shape, const Use& use);
  Shapes UnevaluatedItems(Shape shape, const Use& use);
  Shapes UniqueItems(Shape shape, const Use& use);
  Shapes Contains(Shape shape, const Use& use);

  Shapes Properties(Shape shape, const Use& use);
  Shapes Required(Shape shape, const Use& use);
  Shapes PatternProperties(Shape shape, const Use& use);
  Shapes AdditionalProperties(Shape shape, const Use& use);
  Shapes UnevaluatedProperties(Shape shape, const Use& use);
  Shapes PropertyNames(Shape shape, const Use& use);
  Shapes Dependencies(Shape shape, const Use& use);

  const References references_;
  const bool negates_;
  std::map<Terms, std::optional<Shapes>> found_;  // Empty while they are being found.
  std::map<const Json*, Json> constant_schemas_;
  std::map<const Json*, Dfa> undeclared_keys_;
  std::map<std::string_view, StringSet> patterns_;
  Terms applying_;  // To the value at hand.
  int depth_ = 0;
};

}  // namespace iskra::schema
