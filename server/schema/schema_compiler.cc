#include "server/schema/schema_compiler.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <stdexcept>
#include <utility>
#include <vector>

#include "server/schema/shape_finder.h"

namespace iskra::schema {
namespace {

using Json = nlohmann::ordered_json;

// Up to so many keys or unique items are spelled out, so that one that is used up is not even begun.
constexpr int kMaxSpelledValues = 256;
constexpr size_t kMaxKeyRegions = 64;

Digest ScalarDigest(const Json& value) {
  if (value.is_number()) return NumberDigest(NumberValue(value));
  if (!value.is_string()) return absl::HashOf(value.dump());
  return std::ranges::fold_left(CodePoints(value.get_ref<const std::string&>()), kEmptyStringDigest,
                                AddToDigest);
}

// Its values of the types that have few, or with `all` of every scalar type. Nothing if there are too many.
std::optional<std::vector<Json>> Scalars(const Shape& shape, bool all) {
  std::vector<Json> values;
  if ((shape.types & Shape::kNull) != 0) values.emplace_back(nullptr);
  if ((shape.types & Shape::kFalse) != 0) values.emplace_back(false);
  if ((shape.types & Shape::kTrue) != 0) values.emplace_back(true);
  if ((shape.types & Shape::kNumber) != 0 && shape.listed_numbers) {
    for (const Json* number : *shape.listed_numbers) values.push_back(*number);
  } else if ((shape.types & Shape::kNumber) != 0 && all) {
    const auto integers = shape.numbers.Integers(kMaxSpelledValues);
    if (!integers) return std::nullopt;
    values.insert(values.end(), integers->begin(), integers->end());
  }
  if ((shape.types & Shape::kString) != 0 && all) {
    const auto strings = shape.strings.dfa.Strings(kMaxSpelledValues);
    if (!strings) return std::nullopt;
    for (const std::string& text : *strings) {
      if (shape.strings.Accepts(text)) values.emplace_back(text);
    }
  }
  return values;
}

Terms With(Terms terms, Term term) {
  AddTerm(terms, term);
  return terms;
}

class RuleBuilder {
 public:
  RuleBuilder(const Json& schema, const Notation& notation, bool negates)
      : schema_(schema), notation_(notation), finder_(schema, negates) {}

  CompiledSchema Build() {
    const Terms terms = {{&schema_}};
    if (notation_.key_open.empty()) {
      rules_->root = Value(terms);
    } else {
      Choice cases;
      for (const Shape& shape : Find(terms)) {
        if ((shape.types & Shape::kObject) != 0) cases.options.push_back(Object(shape.object, true));
      }
      rules_->root = rules_->Add(std::move(cases));
    }
    while (!pending_.empty()) {
      const auto [shapes, rule] = pending_.back();
      pending_.pop_back();
      for (const Shape& shape : *shapes) AddOptions(shape, shape.types, std::get<Choice>(rule->form));
    }
    if (!rules_->Prune()) throw std::invalid_argument("no value that can be written satisfies it");
    return {std::move(rules_), std::move(unenforced_)};
  }

 private:
  const Shapes& Find(const Terms& terms) {
    const Shapes& shapes = finder_.Find(terms);
    for (const Shape& shape : shapes) {
      if (unenforced_.empty()) unenforced_ = shape.unenforced;
    }
    return shapes;
  }

  // The rule is filled in later, so that recursive schemas end.
  const Rule* Value(const Terms& terms) {
    Rule*& rule = values_[terms];
    if (rule == nullptr) pending_.emplace_back(&Find(terms), rule = rules_->Add(Choice()));
    return rule;
  }

  bool is_json() const { return notation_.quote.empty(); }

  const Rule* Scalar(const Json& value) {
    if (value.is_string() && !is_json()) return String({Dfa::Listing({{value.get<std::string>()}})}, true);
    return rules_->Add(Literal{value.dump(), ScalarDigest(value)});
  }

  const Rule* Characters(const StringSet& strings, bool is_listed, std::optional<char> raw_until) {
    const std::optional<StringSet> settled = strings.Settled();
    return settled ? rules_->Add(Text{*settled, raw_until, is_listed}) : nothing_;
  }

  const Rule* String(StringSet strings, bool is_listed) {
    strings.Intersect({notation_.raw_text});
    if (is_json()) return rules_->Join({quote_, Characters(strings, is_listed, std::nullopt)});
    return rules_->Join({quote_, Characters(strings, is_listed, notation_.quote[0]), quote_});
  }

  void AddOptions(const Shape& shape, uint8_t types, Choice& choice) {
    std::vector<const Rule*>& options = choice.options;
    const std::vector<Json> scalars = *Scalars(shape, false);
    for (const Json& value : scalars) options.push_back(Scalar(value));
    if ((types & Shape::kNumber) != 0 && !shape.listed_numbers) options.push_back(rules_->Add(shape.numbers));
    if ((types & Shape::kString) != 0) options.push_back(String(shape.strings, shape.lists_strings));
    if ((types & Shape::kArray) != 0) options.push_back(Bracketed("[", Array(shape.array), "]"));
    if ((types & Shape::kObject) != 0) options.push_back(Bracketed("{", Object(shape.object, false), "}"));
  }

  const Rule* Bracketed(std::string_view open, const Rule* list, std::string_view close) {
    return rules_->Join({rules_->Bytes(open), spaces_, list, rules_->Bytes(close)});
  }

  // All values of `terms`, if they are a few scalars.
  std::optional<std::vector<Json>> FewValues(const Terms& terms) {
    std::map<Digest, Json> values;
    for (const Shape& shape : Find(terms)) {
      const std::optional<std::vector<Json>> scalars = Scalars(shape, true);
      if (!scalars || (shape.types & (Shape::kArray | Shape::kObject)) != 0) return std::nullopt;
      for (const Json& value : *scalars) values.emplace(ScalarDigest(value), value);
      if (values.size() > kMaxSpelledValues) return std::nullopt;
    }
    const auto all = std::views::values(values);
    return std::vector<Json>(all.begin(), all.end());
  }

  void AddItems(const Terms& terms, bool marked, List& list) {
    const std::optional<std::vector<Json>> few = list.unique ? FewValues(terms) : std::nullopt;
    if (!few) return list.others.push_back({.head = Value(terms), .tail = spaces_, .marked = marked});
    for (const Json& value : *few)
      list.others.push_back(
          {.head = Scalar(value), .tail = spaces_, .marked = marked, .digest = ScalarDigest(value)});
  }

  const Rule* Array(const ArrayShape& shape) {
    List list{.separator = comma_,
              .unique = shape.unique,
              .min = shape.min,
              .max = shape.max,
              .min_marked = shape.min_contained,
              .max_marked = shape.max_contained};
    // An item is marked if it counts for `contains`. Under an upper limit the others must not be able to.
    const auto unmarked = [&](const Terms& terms) {
      return shape.max_contained == kUnlimited ? terms : With(terms, !*shape.contains);
    };
    const bool goes_on = (!shape.is_tuple || shape.names_rest || shape.min > std::ssize(shape.prefix)) &&
                         shape.max > std::ssize(shape.prefix) && !Find(shape.rest).empty();
    int marks = goes_on ? 0 : shape.min_contained;  // That the prefix must supply.
    for (const Terms& item : shape.prefix) {
      const bool marked = marks > 0 && !Find(With(item, *shape.contains)).empty();
      marks -= marked;
      list.listed.push_back({.head = Value(marked ? With(item, *shape.contains) : unmarked(item)),
                             .tail = spaces_,
                             .marked = marked});
    }
    if (goes_on) AddItems(unmarked(shape.rest), false, list);
    if (goes_on && shape.contains) AddItems(With(shape.rest, *shape.contains), true, list);
    return marks > 0 ? nothing_ : rules_->Add(std::move(list));
  }

  // What follows a key.
  const Rule* PropertyTail(const Terms& terms, const std::string* key, bool tagged) {
    if (!tagged) return rules_->Join({spaces_, colon_, spaces_, Value(terms), spaces_});
    Choice strings;
    Choice others;
    for (const Shape& shape : Find(terms)) {
      AddOptions(shape, shape.types & ~Shape::kString, others);
      if ((shape.types & Shape::kString) == 0) continue;
      StringSet text = shape.strings;
      text.Intersect({shape.is_free ? notation_.raw_text : notation_.raw_text & notation_.plain_text(key)});
      strings.options.push_back(Characters(text, shape.lists_strings, notation_.value_close[0]));
    }
    const Rule* close = rules_->Bytes(notation_.value_close);
    return rules_->Add(Choice{
        {rules_->Join({rules_->Bytes(notation_.before_string), rules_->Add(std::move(strings)), close}),
         rules_->Join({rules_->Bytes(notation_.before_json), rules_->Add(std::move(others)), close})}});
  }

  List::Member Property(const std::string& name, const Terms& value, bool tagged) {
    const Digest digest = ScalarDigest(name);
    const std::string key = tagged ? notation_.key_open + name : is_json() ? Json(name).dump() : name;
    return {.head = rules_->Add(Literal{key, digest}),
            .tail = PropertyTail(value, &name, tagged),
            .digest = digest};
  }

  // The keys that are not listed, split by the terms of their values.
  std::vector<std::pair<Dfa, Terms>> KeyRegions(const ObjectShape& shape) {
    std::vector<std::string> listed;
    for (const ObjectShape::Property& property : shape.properties) listed.push_back(property.name);
    std::vector<std::pair<Dfa, Terms>> regions = {{~Dfa::Listing(listed), {}}};
    for (const ObjectShape::KeyRule& rule : shape.rules) {
      for (const auto& [keys, terms] : std::exchange(regions, {})) {
        const Terms limited = With(terms, rule.value);
        if (!finder_.Find(limited).empty()) regions.emplace_back(keys & rule.keys, limited);
        regions.emplace_back(keys & ~rule.keys, terms);
      }
      std::erase_if(regions, [](const auto& region) { return region.first.empty(); });
      if (regions.size() > kMaxKeyRegions)
        throw Inexpressible("its patternProperties overlap in too many ways");
    }
    // Where a schema says which keys it expects, a model is not invited to invent others.
    if (shape.lists_keys && shape.min <= std::ssize(shape.properties))
      std::erase_if(regions, [](const auto& region) { return region.second.empty(); });
    return regions;
  }

  void AddOtherProperties(StringSet keys, const Terms& value, bool tagged, List& list) {
    static const Dfa kBareKeys = PatternDfa(R"(^[\w.$@/\u00C0-\u1FFF\u3040-\uD7FF-]+( [\w.$@/-]+)*$)");
    const bool bare = tagged || !is_json();
    if (bare) keys.Intersect({kBareKeys});
    if (const auto few = keys.dfa.Strings(kMaxSpelledValues)) {
      for (const std::string& name : *few) {
        if (keys.Accepts(name)) list.others.push_back(Property(name, value, tagged));
      }
      return;
    }
    const Rule* head =
        bare ? Characters(keys, false, tagged ? notation_.before_json[0] : ':') : String(keys, false);
    if (tagged) head = rules_->Join({rules_->Bytes(notation_.key_open), head});
    list.others.push_back({.head = head, .tail = PropertyTail(value, nullptr, tagged)});
  }

  const Rule* Object(const ObjectShape& shape, bool tagged) {
    List list{.is_object = true,
              .separator = tagged ? rules_->Join({}) : comma_,
              .unique = true,
              .min = shape.min,
              .max = shape.max};
    std::vector<StringSet> names;
    for (const Shape& name : Find(shape.names)) {
      if ((name.types & Shape::kString) != 0) names.push_back(name.strings);
    }
    for (const ObjectShape::Property& property : shape.properties) {
      List::Member& member = (notation_.any_order ? list.others : list.listed)
                                 .emplace_back(Property(property.name, property.value, tagged));
      member.required = property.required;
      member.marked = property.required && notation_.any_order;
      list.min_marked += member.marked;
      if (std::ranges::none_of(names, [&](const StringSet& set) { return set.Accepts(property.name); }))
        member.head = nothing_;
    }
    for (const auto& [keys, value] : KeyRegions(shape)) {
      for (StringSet allowed : names) {
        allowed.Intersect({keys});
        AddOtherProperties(std::move(allowed), value, tagged, list);
      }
    }
    return rules_->Add(std::move(list));
  }

  const Json& schema_;
  const Notation& notation_;
  ShapeFinder finder_;
  std::shared_ptr<Rules> rules_ = std::make_shared<Rules>();
  std::string unenforced_;
  std::map<Terms, Rule*> values_;
  std::vector<std::pair<const Shapes*, Rule*>> pending_;

  const Rule* const nothing_ = rules_->Add(Choice());
  const Rule* const spaces_ = is_json() ? rules_->Add(Spaces()) : rules_->Join({});
  const Rule* const quote_ = rules_->Bytes(is_json() ? "\"" : notation_.quote);
  const Rule* const colon_ = rules_->Bytes(":");
  const Rule* const comma_ = rules_->Join({rules_->Bytes(","), spaces_});
};

}  // namespace

absl::StatusOr<CompiledSchema> CompileSchema(const Json& schema, const Notation& notation,
                                             const WorkBudget& budget) {
  CompiledSchema compiled;
  const auto attempt = [&](bool negates) {
    return WorkBudget(budget).Run([&] { compiled = RuleBuilder(schema, notation, negates).Build(); });
  };
  const absl::Status status = attempt(true);
  // Negations are what multiplies the cases, and what may leave none.
  const bool worth_retry = absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status);
  if (status.ok() || (worth_retry && attempt(false).ok())) return compiled;
  return status;
}

}  // namespace iskra::schema
