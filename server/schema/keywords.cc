// The keywords that limit one type of value. Where there are many ways to fail one, such as any item being
// wrong, its negation takes the plainest.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "server/grammar/work_budget.h"
#include "server/schema/shape_finder.h"
#include "server/schema/text/formats.h"

namespace iskra::schema {
namespace {

using Json = nlohmann::ordered_json;

int Count(const Json& value) {
  if (!value.is_number() || value < 0 || std::floor(NumberValue(value)) != NumberValue(value))
    throw Inexpressible("it needs a count");
  return static_cast<int>(std::min<long double>(NumberValue(value), kUnlimited - 1));
}

size_t TupleSize(const Json& schema, const char* keyword) {
  const auto items = schema.find(keyword);
  return items != schema.end() && items->is_array() ? items->size() : 0;
}

Shape WithWrongItem(Shape shape, size_t index, const Json& schema) {
  shape.array.min = std::max(shape.array.min, static_cast<int>(index) + 1);
  AddTerm(shape.array.Item(index), {&schema, true});
  return shape;
}

Shapes LimitItems(Shape shape, size_t first, const Json& schema, bool negated) {
  if (negated) return {WithWrongItem(std::move(shape), first, schema)};
  shape.array.LimitItemsFrom(first, {&schema});
  return {std::move(shape)};
}

Shape WithWrongProperty(Shape shape, const std::string& name, const Json& schema) {
  ObjectShape::Property& property = shape.object.Named(name);
  property.required = true;
  AddTerm(property.value, {&schema, true});
  return shape;
}

// One of the listed properties among `keys` fails `schema`.
Shapes WithWrongValue(const Shape& shape, const Dfa& keys, const Json& schema) {
  Shapes result;
  for (const ObjectShape::Property& property : shape.object.properties) {
    if (keys.Accepts(property.name)) result.push_back(WithWrongProperty(shape, property.name, schema));
  }
  return result;
}

void RefuseNegation(bool negated) {
  if (negated) throw Inexpressible("not, oneOf or if asks for a value that fails it");
}

}  // namespace

Shapes ShapeFinder::Bound(Shape shape, const Use& use) {
  // In draft 4 the exclusive keywords are flags.
  if (use.value.is_boolean()) return use.negated ? Shapes() : Shapes{std::move(shape)};
  if (!use.value.is_number()) throw Inexpressible("it needs a number");
  const bool upper = use.name.ends_with("aximum");
  const bool exclusive = use.name.starts_with("exclusive") ||
                         use.schema.value(upper ? "exclusiveMaximum" : "exclusiveMinimum", Json()) == true;
  const auto limit = upper != use.negated ? &NumberSet::AtMost : &NumberSet::AtLeast;
  (shape.numbers.*limit)(NumberValue(use.value), exclusive != use.negated);
  return {std::move(shape)};
}

Shapes ShapeFinder::Size(Shape shape, const Use& use) {
  const auto [min, max] = use.name.ends_with("Length")
                              ? std::tie(shape.strings.min_length, shape.strings.max_length)
                          : use.name.ends_with("Items") ? std::tie(shape.array.min, shape.array.max)
                                                        : std::tie(shape.object.min, shape.object.max);
  if (use.name.starts_with("max") != use.negated) {
    max = std::min(max, Count(use.value) - use.negated);
  } else {
    min = std::max(min, Count(use.value) + use.negated);
  }
  return {std::move(shape)};
}

Shapes ShapeFinder::MultipleOf(Shape shape, const Use& use) {
  const long double step = NumberValue(use.value);
  const bool binary = step > 0 && std::fmod(step, 0x1p-10L) == 0;
  RefuseNegation(use.negated && !binary);
  if (use.negated) shape.numbers.AvoidMultiplesOf(step);
  if (!use.negated && !shape.numbers.MultipleOf(step)) throw Inexpressible("it has too many digits");
  // The digits are still held to it. But 19.99 / 0.01 is no integer in floating point.
  if (!binary)
    shape.unenforced = "multipleOf (validators differ on fractions other than 0.5, 0.25 and the like)";
  return {std::move(shape)};
}

Shapes ShapeFinder::Pattern(Shape shape, const Use& use) {
  const std::string& pattern = use.value.get_ref<const std::string&>();
  if (!use.negated && !patterns_.contains(pattern)) patterns_.emplace(pattern, PatternStrings(pattern));
  shape.strings.Intersect(use.negated ? StringSet{~PatternDfa(pattern, Reading::kWide)} : patterns_[pattern]);
  return {std::move(shape)};
}

Shapes ShapeFinder::Format(Shape shape, const Use& use) {
  const StringSet* strings = FormatStrings(use.value.get_ref<const std::string&>());
  if (strings == nullptr && use.negated) return {};
  RefuseNegation(use.negated);
  if (strings != nullptr) shape.strings.Intersect(*strings);
  return {std::move(shape)};
}

Shapes ShapeFinder::PrefixItems(Shape shape, const Use& use) {
  Shapes failures;
  for (size_t i = 0; i < use.value.size(); ++i) {
    if (use.negated) failures.push_back(WithWrongItem(shape, i, use.value[i]));
    if (use.negated) Spend(shape.bytes());
    if (!use.negated) AddTerm(shape.array.Item(i), {&use.value[i]});
  }
  shape.array.is_tuple = true;
  return use.negated ? failures : Shapes{std::move(shape)};
}

Shapes ShapeFinder::Items(Shape shape, const Use& use) {
  if (use.value.is_array()) return PrefixItems(std::move(shape), use);
  return LimitItems(std::move(shape), TupleSize(use.schema, "prefixItems"), use.value, use.negated);
}

Shapes ShapeFinder::AdditionalItems(Shape shape, const Use& use) {
  const size_t first = TupleSize(use.schema, "items");
  if (first == 0) return use.negated ? Shapes() : Shapes{std::move(shape)};
  return LimitItems(std::move(shape), first, use.value, use.negated);
}

Shapes ShapeFinder::UnevaluatedItems(Shape shape, const Use& use) {
  RefuseNegation(use.negated);
  size_t first = 0;
  for (const Json* schema : shape.satisfied | std::views::drop(use.first_satisfied)) {
    const size_t listed = TupleSize(*schema, "items");
    if (schema->contains(listed > 0 ? "additionalItems" : "items")) return {std::move(shape)};
    first = std::max({first, listed, TupleSize(*schema, "prefixItems")});
  }
  return LimitItems(std::move(shape), first, use.value, false);
}

Shapes ShapeFinder::UniqueItems(Shape shape, const Use& use) {
  if (use.value == false && use.negated) return {};
  RefuseNegation(use.negated);
  shape.array.unique |= use.value == true;
  return {std::move(shape)};
}

Shapes ShapeFinder::Contains(Shape shape, const Use& use) {
  const int min = Count(use.schema.value("minContains", Json(1)));
  const int max = use.schema.contains("maxContains") ? Count(use.schema["maxContains"]) : kUnlimited;
  RefuseNegation(use.negated && (min != 1 || max != kUnlimited));
  ArrayShape& array = shape.array;
  if (use.negated) {
    array.LimitItemsFrom(0, {&use.value, true});
  } else if (array.contains && array.contains != Term{&use.value}) {
    throw Inexpressible("an array has more than one");
  } else {
    std::tie(array.contains, array.min_contained, array.max_contained) =
        std::tuple(Term{&use.value}, min, max);
  }
  return {std::move(shape)};
}

Shapes ShapeFinder::Properties(Shape shape, const Use& use) {
  Shapes failures;
  for (const auto& [name, schema] : use.value.items()) {
    if (use.negated) failures.push_back(WithWrongProperty(shape, name, schema));
    if (use.negated) Spend(shape.bytes());
    if (!use.negated) AddTerm(shape.object.Named(name).value, {&schema});
  }
  shape.object.lists_keys = true;
  return use.negated ? failures : Shapes{std::move(shape)};
}

Shapes ShapeFinder::Required(Shape shape, const Use& use) {
  static const Json kNothing = false;
  if (!use.value.is_array() || !std::ranges::all_of(use.value, &Json::is_string))
    throw Inexpressible("it needs a list of names");
  Shapes failures;
  for (const Json& name : use.value) {
    if (use.negated) AddTerm(failures.emplace_back(shape).object.Named(name).value, {&kNothing});
    if (use.negated) Spend(shape.bytes());
    if (!use.negated) shape.object.Named(name).required = true;
  }
  return use.negated ? failures : Shapes{std::move(shape)};
}

Shapes ShapeFinder::PatternProperties(Shape shape, const Use& use) {
  Shapes failures;
  for (const auto& [pattern, schema] : use.value.items()) {
    if (use.negated)
      std::ranges::move(WithWrongValue(shape, PatternDfa(pattern), schema), std::back_inserter(failures));
    if (!use.negated) shape.object.LimitValues(PatternDfa(pattern, Reading::kWide), {&schema});
  }
  shape.object.lists_keys = true;
  return use.negated ? failures : Shapes{std::move(shape)};
}

// Those that its properties and patternProperties may leave to additionalProperties.
Dfa ShapeFinder::UndeclaredKeys(const Json& schema) {
  if (const auto known = undeclared_keys_.find(&schema); known != undeclared_keys_.end())
    return known->second;
  const auto names_in = [&](const char* keyword) {
    std::vector<std::string> names;
    if (const auto map = schema.find(keyword); map != schema.end() && map->is_object()) {
      for (const auto& item : map->items()) names.push_back(item.key());
    }
    return names;
  };
  Dfa keys = ~Dfa::Listing(names_in("properties"));
  for (const std::string& pattern : names_in("patternProperties")) keys = keys & ~PatternDfa(pattern);
  return undeclared_keys_[&schema] = keys;
}

Shapes ShapeFinder::AdditionalProperties(Shape shape, const Use& use) {
  if (use.negated) return WithWrongValue(shape, UndeclaredKeys(use.schema), use.value);
  shape.object.LimitValues(UndeclaredKeys(use.schema), {&use.value});
  return {std::move(shape)};
}

Shapes ShapeFinder::UnevaluatedProperties(Shape shape, const Use& use) {
  RefuseNegation(use.negated);
  Dfa keys;
  for (const Json* schema : shape.satisfied | std::views::drop(use.first_satisfied)) {
    if (schema->contains("additionalProperties")) return {std::move(shape)};
    keys = keys & UndeclaredKeys(*schema);
  }
  shape.object.LimitValues(keys, {&use.value});
  return {std::move(shape)};
}

Shapes ShapeFinder::PropertyNames(Shape shape, const Use& use) {
  RefuseNegation(use.negated);
  AddTerm(shape.object.names, {&use.value});
  return {std::move(shape)};
}

}  // namespace iskra::schema
