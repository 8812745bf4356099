#include "server/schema/shape.h"

#include <algorithm>

#include "server/grammar/work_budget.h"

namespace iskra::schema {

void AddTerm(Terms& terms, Term term) {
  if (!std::ranges::contains(terms, term)) terms.push_back(term);
}

Terms& ArrayShape::Item(size_t index) {
  if (index >= prefix.size()) prefix.resize(index + 1, rest);
  return prefix[index];
}

void ArrayShape::LimitItemsFrom(size_t index, Term term) {
  if (index > 0) Item(index - 1);
  for (size_t i = index; i < prefix.size(); ++i) AddTerm(prefix[i], term);
  AddTerm(rest, term);
  names_rest = true;
}

ObjectShape::Property& ObjectShape::Named(const std::string& name) {
  Spend();
  if (const auto found = std::ranges::find(properties, name, &Property::name); found != properties.end())
    return *found;
  Property& property = properties.emplace_back(name);
  for (const KeyRule& rule : rules) {
    if (rule.keys.Accepts(name)) AddTerm(property.value, rule.value);
  }
  return property;
}

void ObjectShape::LimitValues(const Dfa& keys, Term value) {
  for (Property& property : properties) {
    if (keys.Accepts(property.name)) AddTerm(property.value, value);
  }
  rules.push_back({keys, value});
}

void Shape::DropEmptyTypes() {
  if (listed_numbers)
    std::erase_if(*listed_numbers, [&](const auto* number) { return !numbers.Allows(NumberValue(*number)); });
  if ((types & kNumber) != 0 && (listed_numbers ? listed_numbers->empty() : numbers.empty()))
    types &= ~kNumber;
  if ((types & kString) != 0 && !strings.Settled()) types &= ~kString;
  if (std::max(array.min, array.min_contained) > array.max || array.min_contained > array.max_contained)
    types &= ~kArray;
  const int required = std::ranges::count(object.properties, true, &ObjectShape::Property::required);
  if (std::max(object.min, required) > object.max) types &= ~kObject;
}

int64_t Shape::bytes() const {
  return sizeof(Shape) + 128 * (object.properties.size() + object.rules.size() + array.prefix.size()) +
         8 * (satisfied.size() + (listed_numbers ? listed_numbers->size() : 0));
}

long double NumberValue(const nlohmann::ordered_json& number) { return number.get<long double>(); }

}  // namespace iskra::schema
