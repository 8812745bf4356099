#include "server/parsers/schema_types.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "server/parsers/json_text.h"

namespace iskra {
namespace {

using Schema = SchemaTypes::Schema;
using NamedTypes = std::pair<std::string_view, uint8_t>;

// With Python's names, which hand-written schemas often have.
constexpr auto kTypeNames = std::to_array<NamedTypes>({{"string", kJsonText},
                                                       {"str", kJsonText},
                                                       {"integer", kJsonInteger},
                                                       {"int", kJsonInteger},
                                                       {"number", kJsonNumber},
                                                       {"float", kJsonNumber},
                                                       {"boolean", kJsonBoolean},
                                                       {"bool", kJsonBoolean},
                                                       {"null", kJsonNull},
                                                       {"array", kJsonArray},
                                                       {"list", kJsonArray},
                                                       {"object", kJsonObject},
                                                       {"dict", kJsonObject}});

// Where nothing gives a type, these show that a string is meant.
constexpr std::array kStringKeywords = {"pattern", "minLength", "maxLength", "contentEncoding"};

uint8_t TypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTypeNames, absl::AsciiStrToLower(name), &NamedTypes::first);
  return found == kTypeNames.end() ? uint8_t{kJsonAny} : found->second;
}

uint8_t TypeOfValue(const Schema& value) {
  if (value.is_number_integer()) return kJsonInteger;
  if (!value.is_string()) return TypeNamed(value.type_name());
  const auto& text = value.get_ref<const std::string&>();
  return absl::StripAsciiWhitespace(text) == text ? kJsonString : kJsonText;
}

// What `type`, `enum` and `const` allow. If they contradict each other, the last one counts.
uint8_t OwnTypes(const Schema& schema) {
  uint8_t types = kJsonAny;
  const auto narrow = [&](uint8_t allowed) {
    if (allowed != 0) types = (types & allowed) != 0 ? types & allowed : allowed;
  };
  uint8_t named = 0;
  // Iterating over a string gives that string.
  for (const Schema& name : SchemaTypes::Member(schema, "type")) {
    named |= TypeNamed(name.is_string() ? name.get<std::string>() : name.type_name());
  }
  narrow(named);
  uint8_t listed = 0;
  for (const Schema& value : SchemaTypes::Member(schema, "enum")) listed |= TypeOfValue(value);
  narrow(listed);
  if (schema.contains("const")) narrow(TypeOfValue(schema["const"]));
  return types;
}

// One step of a JSON pointer in a URI.
std::string DecodeStep(std::string_view step) {
  std::string text;
  for (std::string byte; !step.empty();) {
    const bool escaped =
        step.size() >= 3 && step[0] == '%' && absl::HexStringToBytes(step.substr(1, 2), &byte);
    text += escaped ? byte[0] : step[0];
    step.remove_prefix(escaped ? 3 : 1);
  }
  return absl::StrReplaceAll(text, {{"~1", "/"}, {"~0", "~"}});
}

}  // namespace

const Schema& SchemaTypes::Member(const Schema& object, std::string_view key) {
  static const Schema kNone;
  const auto member = object.find(key);
  return member == object.end() ? kNone : *member;
}

SchemaTypes::SchemaTypes(const Schema& root) : root_(root) {
  Index();
  nodes_.resize(objects_.size());
  for (const Schema* object : objects_) Link(*object);
  Solve();
}

// The library finds a member by going through them all.
void SchemaTypes::Index() {
  for (std::vector<const Schema*> open = {&root_}; !open.empty();) {
    const Schema& part = *open.back();
    open.pop_back();
    if (!part.is_structured()) continue;
    for (const Schema& inner : part) open.push_back(&inner);
    if (!part.is_object()) continue;
    indices_[&part] = objects_.size();
    objects_.push_back(&part);
    for (const auto& [key, value] : part.get_ref<const Schema::object_t&>()) {
      members_[std::pair(&part, std::string_view(key))] = &value;
      if (!value.is_string()) continue;
      if (key == "$id") anchors_[value.get<std::string>()] = &part;
      if (key == "$anchor" || key == "$dynamicAnchor") anchors_["#" + value.get<std::string>()] = &part;
    }
  }
}

const Schema* SchemaTypes::Resolve(std::string_view reference) const {
  if (const auto anchor = anchors_.find(reference); anchor != anchors_.end()) return anchor->second;
  const auto [document, pointer] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(reference, absl::MaxSplits('#', 1)));
  const auto named = anchors_.find(document);
  if (!document.empty() && named == anchors_.end()) return nullptr;
  const Schema* target = document.empty() ? &root_ : named->second;
  for (const std::string_view step : absl::StrSplit(pointer, '/', absl::SkipEmpty())) {
    const std::string key = DecodeStep(step);
    if (const auto member = members_.find(std::pair(target, std::string_view(key)));
        member != members_.end()) {
      target = member->second;
    } else if (size_t index = 0;
               target->is_array() && absl::SimpleAtoi(key, &index) && index < target->size()) {
      target = &(*target)[index];
    } else {
      return nullptr;
    }
  }
  return target;
}

std::vector<const Schema*> SchemaTypes::Conjuncts(const Schema& schema) const {
  std::vector<const Schema*> parts;
  for (const char* keyword : {"$ref", "$dynamicRef"}) {
    const Schema& reference = Member(schema, keyword);
    if (reference.is_string()) parts.push_back(Resolve(reference.get_ref<const std::string&>()));
  }
  for (const Schema& part : Member(schema, "allOf")) parts.push_back(&part);
  std::erase_if(parts, [](const Schema* part) { return part == nullptr || !part->is_object(); });
  return parts;
}

void SchemaTypes::Link(const Schema& schema) {
  const size_t index = indices_.at(&schema);
  nodes_[index].own = OwnTypes(schema);
  if (Member(schema, "nullable") == true) nodes_[index].granted = kJsonNull;
  for (const Schema* part : Conjuncts(schema)) {
    nodes_[indices_.at(part)].parents.push_back(index);
    ++nodes_[index].needed;
  }
  const auto add_choice = [&](const std::vector<const Schema*>& options) {
    if (options.empty()) return;
    Node choice{.own = kJsonAny, .needed = 1, .parents = {index}};
    for (const Schema* option : options) {
      if (option->is_object()) {
        nodes_[indices_.at(option)].parents.push_back(nodes_.size());
      } else if (*option != false) {
        choice.granted = kJsonAny;
      }
    }
    nodes_.push_back(std::move(choice));
    ++nodes_[index].needed;
  };
  for (const char* keyword : {"anyOf", "oneOf"}) {
    std::vector<const Schema*> options;
    for (const Schema& option : Member(schema, keyword)) options.push_back(&option);
    add_choice(options);
  }
  if (schema.contains("if")) add_choice({&Member(schema, "then"), &Member(schema, "else")});
  const Schema& barred = Member(schema, "not");
  if (barred.size() == 1 && barred.contains("type") && OwnTypes(barred) != kJsonAny) {
    nodes_[index].own &= static_cast<uint8_t>(~OwnTypes(barred));
  }
}

// Each type spreads from the parts that need no other, along every link at most once.
void SchemaTypes::Solve() {
  for (unsigned type = 1; type <= kJsonAny; type <<= 1) {
    std::vector<size_t> agreeing(nodes_.size());
    std::vector<size_t> reached;
    const auto consider = [&](size_t index) {
      Node& node = nodes_[index];
      const uint8_t allowed = node.granted | (agreeing[index] >= node.needed ? node.own : 0);
      if ((allowed & ~node.types & type) == 0) return;
      node.types |= type;
      reached.push_back(index);
    };
    for (size_t index = 0; index < nodes_.size(); ++index) consider(index);
    while (!reached.empty()) {
      const size_t child = reached.back();
      reached.pop_back();
      for (const size_t parent : nodes_[child].parents) {
        ++agreeing[parent];
        consider(parent);
      }
    }
  }
}

uint8_t SchemaTypes::Of(const Schema& schema) const {
  if (!schema.is_object()) return kJsonAny;
  const Node& node = nodes_[indices_.at(&schema)];
  // A part that contradicts its conjuncts, or needs itself, is taken at its own word.
  const uint8_t types = node.types != 0 ? node.types : node.own;
  if (types != 0 && types != kJsonAny) return types;
  const bool string =
      std::ranges::any_of(kStringKeywords, [&](const char* key) { return schema.contains(key); });
  return string ? kJsonText : kJsonAny;
}

}  // namespace iskra
