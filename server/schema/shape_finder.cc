// The table of keywords, and those that combine schemas. keywords.cc has those that limit one type.
#include "server/schema/shape_finder.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "server/grammar/work_budget.h"

namespace iskra::schema {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxShapes = 2048;  // Of one value.
constexpr int kMaxSchemaDepth = 300;
constexpr int kMaxProbeDepth = 60;  // Deeper than this, a required property is taken to be possible.

void Append(Shapes& shapes, Shapes more) {
  std::ranges::move(more, std::back_inserter(shapes));
  if (shapes.size() > kMaxShapes) throw Inexpressible("it has too many cases");
  if (!shapes.empty()) NoteHeld(std::ssize(shapes) * shapes.back().bytes());
}

uint8_t TypeOf(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? Shape::kTrue : Shape::kFalse;
  if (value.is_structured()) return value.is_array() ? Shape::kArray : Shape::kObject;
  return value.is_null() ? Shape::kNull : value.is_string() ? Shape::kString : Shape::kNumber;
}

uint8_t TypesNamed(const Json& name) {
  static const std::map<Json, uint8_t> kTypes = {
      {"null", Shape::kNull},     {"boolean", Shape::kFalse | Shape::kTrue},
      {"number", Shape::kNumber}, {"integer", Shape::kNumber},
      {"string", Shape::kString}, {"array", Shape::kArray},
      {"object", Shape::kObject}};
  const auto found = kTypes.find(name);
  if (found == kTypes.end())
    throw std::invalid_argument(absl::StrCat("the type ", name.dump(), " is unknown"));
  return found->second;
}

bool DifferentConstants(const Json& one, const Json& other) {
  return one.contains("const") && other.contains("const") && one["const"].is_primitive() &&
         one["const"] != other["const"];
}

}  // namespace

struct ShapeFinder::Keyword {
  const char* name;
  uint8_t types;  // Values of other types pass it.
  bool (Json::*well_formed)() const noexcept;
  Shapes (ShapeFinder::*apply)(Shape, const Use&);
};

// Every keyword that asserts something, from draft 3 to 2020-12. The standard makes all others annotations.
// then, else, minContains and maxContains are read with the keywords that they belong to. Properties come in
// the order in which these meet them.
std::span<const ShapeFinder::Keyword> ShapeFinder::Keywords() {
  using enum Shape::Type;
  using F = ShapeFinder;
  static constexpr Keyword kKeywords[] = {
      {"type", kAnyType, nullptr, &F::Type},
      {"$ref", kAnyType, &Json::is_string, &F::Ref},
      {"const", kAnyType, nullptr, &F::Const},
      {"enum", kAnyType, &Json::is_array, &F::Enum},
      {"minimum", kNumber, &Json::is_number, &F::Bound},
      {"maximum", kNumber, &Json::is_number, &F::Bound},
      {"exclusiveMinimum", kNumber, nullptr, &F::Bound},
      {"exclusiveMaximum", kNumber, nullptr, &F::Bound},
      {"multipleOf", kNumber, &Json::is_number, &F::MultipleOf},
      {"minLength", kString, nullptr, &F::Size},
      {"maxLength", kString, nullptr, &F::Size},
      {"pattern", kString, &Json::is_string, &F::Pattern},
      {"format", kString, &Json::is_string, &F::Format},
      {"minItems", kArray, nullptr, &F::Size},
      {"maxItems", kArray, nullptr, &F::Size},
      {"prefixItems", kArray, &Json::is_array, &F::PrefixItems},
      {"items", kArray, nullptr, &F::Items},
      {"additionalItems", kArray, nullptr, &F::AdditionalItems},
      {"uniqueItems", kArray, &Json::is_boolean, &F::UniqueItems},
      {"contains", kArray, nullptr, &F::Contains},
      {"minProperties", kObject, nullptr, &F::Size},
      {"maxProperties", kObject, nullptr, &F::Size},
      {"properties", kObject, &Json::is_object, &F::Properties},
      {"patternProperties", kObject, &Json::is_object, &F::PatternProperties},
      {"additionalProperties", kObject, nullptr, &F::AdditionalProperties},
      {"propertyNames", kObject, nullptr, &F::PropertyNames},
      {"allOf", kAnyType, &Json::is_array, &F::AllOf},
      {"anyOf", kAnyType, &Json::is_array, &F::AnyOf},
      {"oneOf", kAnyType, &Json::is_array, &F::OneOf},
      {"required", kObject, nullptr, &F::Required},
      {"if", kAnyType, nullptr, &F::If},
      {"not", kAnyType, nullptr, &F::Not},
      {"dependencies", kObject, &Json::is_object, &F::Dependencies},
      {"dependentRequired", kObject, &Json::is_object, &F::Dependencies},
      {"dependentSchemas", kObject, &Json::is_object, &F::Dependencies},
      {"unevaluatedItems", kArray, nullptr, &F::UnevaluatedItems},
      {"unevaluatedProperties", kObject, nullptr, &F::UnevaluatedProperties},
      {"$dynamicRef", kAnyType, nullptr, &F::Unsupported},
      {"$recursiveRef", kAnyType, nullptr, &F::Unsupported},
      {"divisibleBy", kNumber, nullptr, &F::Unsupported},
      {"disallow", kAnyType, nullptr, &F::Unsupported},
      {"extends", kAnyType, nullptr, &F::Unsupported},
  };
  return kKeywords;
}

const Shapes& ShapeFinder::Find(const Terms& terms) {
  std::optional<Shapes>& found = found_[terms];
  if (found) return *found;
  const absl::Cleanup restore = [&, outer = std::exchange(applying_, {})] { applying_ = outer; };
  Shapes shapes(1);
  for (const Term term : terms) shapes = Apply(std::move(shapes), term);
  found = Possible(std::move(shapes));
  for (const Shape& shape : *found) Spend(shape.bytes());
  return *found;
}

Shapes ShapeFinder::Apply(Shapes shapes, Term term) {
  Shapes result;
  for (const Shape& shape : shapes) Append(result, Apply(shape, term));
  return result;
}

Shapes ShapeFinder::Apply(const Shape& shape, Term term) {
  const Json& schema = *term.schema;
  if (schema.is_boolean()) return schema.get<bool>() != term.negated ? Shapes{shape} : Shapes();
  if (!schema.is_object())
    throw std::invalid_argument(absl::StrCat("it has a JSON ", schema.type_name(), " in place of a schema"));
  if (std::ranges::contains(applying_, term)) return {};  // It refers to itself for the same value.
  if (depth_ > kMaxSchemaDepth) throw std::invalid_argument("it is nested too deeply");
  applying_.push_back(term);
  ++depth_;
  const absl::Cleanup leave = [&] {
    applying_.pop_back();
    --depth_;
  };

  Shapes result;
  if (!term.negated) result.emplace_back(shape).satisfied.push_back(&schema);
  for (const Keyword& keyword : Keywords()) {
    const auto value = schema.find(keyword.name);
    // Some clients write null for what is not set.
    if (value == schema.end() || (value->is_null() && keyword.apply != &ShapeFinder::Const)) continue;
    const Use use{schema, *value, term.negated, keyword.name, shape.satisfied.size()};
    if (term.negated) {
      Append(result, Apply(shape, keyword, use));
    } else {
      for (const Shape& one : std::exchange(result, {})) Append(result, Apply(one, keyword, use));
    }
  }
  for (Shape& one : result) {
    if (term.negated) one.satisfied.resize(shape.satisfied.size());
  }
  return result;
}

Shapes ShapeFinder::Apply(const Shape& shape, const Keyword& keyword, const Use& use) {
  Spend();
  if ((shape.types & keyword.types) == 0) return use.negated ? Shapes() : Shapes{shape};
  Shape limited = shape;
  limited.is_free = false;
  if (use.negated) limited.types &= keyword.types;
  try {
    if (keyword.well_formed != nullptr && !(use.value.*keyword.well_formed)())
      throw Inexpressible("its value has the wrong type");
    Shapes result = (this->*keyword.apply)(limited, use);
    std::erase_if(result, [](const Shape& one) { return one.types == 0; });
    return result;
  } catch (const Inexpressible& reason) {
    limited.unenforced = absl::StrCat(keyword.name, " (", reason.what(), ")");
    return {limited};
  }
}

bool ShapeFinder::Impossible(const Terms& terms) {
  const auto known = found_.find(terms);
  if (known != found_.end() ? !known->second : depth_ > kMaxProbeDepth) return false;
  ++depth_;
  const absl::Cleanup leave = [&] { --depth_; };
  return Find(terms).empty();
}

// Drops those that are seen to have no value.
Shapes ShapeFinder::Possible(Shapes shapes) {
  for (Shape& shape : shapes) {
    shape.DropEmptyTypes();
    for (const ObjectShape::Property& property : shape.object.properties) {
      if ((shape.types & Shape::kObject) != 0 && property.required && Impossible(property.value))
        shape.types &= ~Shape::kObject;
    }
    const ArrayShape& array = shape.array;
    for (int i = 0; i < array.min && i <= std::ssize(array.prefix) && (shape.types & Shape::kArray) != 0;
         ++i) {
      if (Impossible(i < std::ssize(array.prefix) ? array.prefix[i] : array.rest))
        shape.types &= ~Shape::kArray;
    }
  }
  std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
  return shapes;
}

// Most often they have nothing in common with it, and then need not be split by the ways to fail it.
Shapes ShapeFinder::Exclude(Shapes shapes, const Json& schema) {
  if (!negates_) throw Inexpressible("it leaves too many cases, or none");
  Shapes result;
  for (Shape& shape : shapes) {
    const bool disjoint = Possible(Apply(shape, {&schema})).empty();
    Append(result, disjoint ? Shapes{std::move(shape)} : Possible(Apply(shape, {&schema, true})));
  }
  return result;
}

Shapes ShapeFinder::Type(Shape shape, const Use& use) {
  const Json names = use.value.is_array() ? use.value : Json::array({use.value});
  uint8_t types = 0;
  for (const Json& name : names) types |= TypesNamed(name);
  const bool integers =
      std::ranges::contains(names, Json("integer")) && !std::ranges::contains(names, Json("number"));
  if (integers && use.negated) {
    types &= ~Shape::kNumber;
    shape.numbers.AvoidMultiplesOf(1);
  } else if (integers && !shape.numbers.MultipleOf(1)) {
    throw Inexpressible("its multipleOf has too many digits");
  }
  shape.types &= use.negated ? ~types : types;
  return {std::move(shape)};
}

Shapes ShapeFinder::Ref(Shape shape, const Use& use) {
  const Json* target = references_.Follow(use.schema);
  if (target == nullptr) throw Inexpressible("it names another document");
  return Apply(shape, {target, use.negated});
}

// The schema that only this array or object satisfies.
const Json& ShapeFinder::SchemaOf(const Json& constant) {
  Json& schema = constant_schemas_[&constant];
  if (!schema.is_null()) return schema;
  Spend(64 * std::ssize(constant.dump()));
  if (constant.is_array()) {
    schema = {{"type", "array"}, {"minItems", constant.size()}, {"maxItems", constant.size()}};
    for (const Json& item : constant) schema["prefixItems"].push_back({{"const", item}});
    return schema;
  }
  schema = {{"type", "object"}, {"maxProperties", constant.size()}};
  for (const auto& [key, value] : constant.items()) {
    schema["properties"][key] = {{"const", value}};
    schema["required"].push_back(key);
  }
  return schema;
}

Shapes ShapeFinder::OneOfValues(const Shape& shape, std::span<const Json> values, bool negated) {
  Shapes result = {shape};
  Shape& scalars = result[0];
  uint8_t types = 0;
  std::vector<std::string> strings;
  std::vector<const Json*> numbers;
  for (const Json& value : values) {
    Spend();
    if (value.is_primitive()) types |= TypeOf(value);
    if (value.is_string()) strings.push_back(value);
    if (value.is_number() && negated) scalars.numbers.Avoid(NumberValue(value));
    const auto equal = [&](const Json* other) { return NumberValue(*other) == NumberValue(value); };
    if (value.is_number() && (!shape.listed_numbers || std::ranges::any_of(*shape.listed_numbers, equal)))
      numbers.push_back(&value);
  }
  const Dfa listed = Dfa::Listing(strings);
  if (!strings.empty()) scalars.strings.Intersect({negated ? ~listed : listed});
  scalars.types &= negated ? ~types | Shape::kNumber | Shape::kString : types;
  if (!negated) {
    scalars.listed_numbers = std::move(numbers);
    scalars.lists_strings = true;
  }
  for (const Json& value : values) {
    if (value.is_structured() && negated) result = Exclude(std::move(result), SchemaOf(value));
    if (value.is_structured() && !negated) Append(result, Apply(shape, {&SchemaOf(value)}));
  }
  for (Shape& one : result) one.satisfied.resize(shape.satisfied.size());
  return result;
}

Shapes ShapeFinder::Const(Shape shape, const Use& use) {
  return OneOfValues(shape, {&use.value, 1}, use.negated);
}

Shapes ShapeFinder::Enum(Shape shape, const Use& use) {
  return OneOfValues(shape, use.value.get_ref<const Json::array_t&>(), use.negated);
}

Shapes ShapeFinder::AllOf(Shape shape, const Use& use) {
  Shapes result = use.negated ? Shapes() : Shapes{shape};
  for (const Json& part : use.value) {
    if (use.negated) Append(result, Apply(shape, {&part, true}));
    if (!use.negated) result = Apply(std::move(result), {&part});
  }
  return result;
}

Shapes ShapeFinder::AnyOf(Shape shape, const Use& use) {
  Shapes result = use.negated ? Shapes{shape} : Shapes();
  for (const Json& part : use.value) {
    if (use.negated) result = Exclude(std::move(result), part);
    if (!use.negated) Append(result, Apply(shape, {&part}));
  }
  return result;
}

Shapes ShapeFinder::OneOf(Shape shape, const Use& use) {
  Shapes result = use.negated ? AnyOf(shape, use) : Shapes();
  try {
    for (const Json& part : use.value) {
      Shapes own = Possible(Apply(shape, {&part}));
      for (const Json& other : use.value) {
        Spend();
        if (&other == &part || own.empty() || DifferentConstants(part, other)) continue;
        if (!use.negated) own = Exclude(std::move(own), other);
        if (use.negated && &other > &part) Append(result, Possible(Apply(own, {&other})));
      }
      if (!use.negated) Append(result, std::move(own));
    }
  } catch (const Inexpressible& reason) {
    if (use.negated) throw;
    shape.unenforced = absl::StrCat("oneOf (", reason.what(), ")");
    return AnyOf(shape, use);
  }
  return result;
}

Shapes ShapeFinder::Not(Shape shape, const Use& use) {
  return use.negated ? Apply(shape, {&use.value}) : Exclude({std::move(shape)}, use.value);
}

Shapes ShapeFinder::If(Shape shape, const Use& use) {
  Shapes result;
  for (const bool holds : {true, false}) {
    Shapes cases = holds ? Possible(Apply(shape, {&use.value})) : Exclude({shape}, use.value);
    const auto branch = use.schema.find(holds ? "then" : "else");
    if (branch != use.schema.end()) cases = Apply(std::move(cases), {&*branch, use.negated});
    if (branch != use.schema.end() || !use.negated) Append(result, Possible(std::move(cases)));
  }
  return result;
}

Shapes ShapeFinder::Dependencies(Shape shape, const Use& use) {
  static const Json kNothing = false;
  Shapes result = use.negated ? Shapes() : Shapes{shape};
  for (const auto& [name, demand] : use.value.items()) {
    for (Shape& one : use.negated ? Shapes{shape} : std::exchange(result, {})) {
      Shape present = one;
      present.types &= Shape::kObject;
      present.object.Named(name).required = true;
      AddTerm(one.object.Named(name).value, {&kNothing});
      if (!use.negated) Append(result, Possible({std::move(one)}));
      Append(result, Possible(demand.is_array() ? Required(present, {use.schema, demand, use.negated})
                                                : Apply(present, {&demand, use.negated})));
    }
  }
  return result;
}

Shapes ShapeFinder::Unsupported(Shape /*shape*/, const Use& /*use*/) {
  throw Inexpressible("it is not supported");
}

}  // namespace iskra::schema
