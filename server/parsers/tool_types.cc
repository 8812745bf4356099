#include "server/parsers/tool_types.h"

#include <pcre2.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "nlohmann/json.hpp"
#include "server/parsers/schema_types.h"

namespace iskra {
namespace {

using Schema = SchemaTypes::Schema;

// A request's patterns are tried on every key that a model writes.
constexpr size_t kMaxKeyPatterns = 32;
constexpr size_t kMaxKeyPatternBytes = 1024;
constexpr std::string_view kMatchLimit = "(*LIMIT_MATCH=10000)";

bool KeyMatches(std::string_view pattern, std::string_view key) {
  const std::string source = std::string(kMatchLimit).append(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF, &error, &offset,
                    nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  return code != nullptr && pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(key.data()), key.size(), 0,
                                        0, match.get(), nullptr) >= 0;
}

// Of two sets that both apply. If they contradict each other, the first counts.
uint8_t BothTypes(uint8_t first, uint8_t second) { return (first & second) != 0 ? first & second : first; }

// Gathers the parameters from every part that speaks of the arguments as a whole.
class ParameterFinder {
 public:
  explicit ParameterFinder(const Schema& root) : types_(root), open_(1, {&root, std::nullopt}) {}

  ParameterTypes Run() && {
    // The parts that always hold come first, so that one which a branch shares still counts as such.
    while (!open_.empty()) {
      const auto [part, branch] = open_.front();
      open_.pop_front();
      if (!part->is_object() || !visited_.insert(part).second) continue;
      AddParameters(*part, branch);
      for (const Schema* inner : types_.Conjuncts(*part)) open_.emplace_front(inner, branch);
      for (const char* keyword : {"anyOf", "oneOf", "dependentSchemas", "dependencies"}) {
        for (const Schema& option : Member(*part, keyword)) AddBranch(option);
      }
      if (!part->contains("if")) continue;
      AddListed(Member(*part, "if"), AddBranch(Member(*part, "then")));
      AddBranch(Member(*part, "else"));
    }
    if (others_ != 0) found_.others = others_;
    return std::move(found_);
  }

 private:
  static constexpr auto& Member = SchemaTypes::Member;

  size_t AddBranch(const Schema& option) {
    open_.emplace_back(&option, found_.branches.size());
    found_.branches.emplace_back();
    return found_.branches.size() - 1;
  }

  void AddListed(const Schema& part, size_t branch) {
    for (const auto& [key, schema] : Member(part, "properties").items()) {
      const auto add = [&](const Schema& value) {
        if (value.is_structured()) return;
        found_.branches[branch][key].insert(value.is_string() ? value.get<std::string>() : value.dump());
      };
      if (schema.contains("const")) add(schema["const"]);
      std::ranges::for_each(Member(schema, "enum"), add);
    }
  }

  void AddParameters(const Schema& part, std::optional<size_t> branch) {
    if (branch) AddListed(part, *branch);
    for (const auto& [key, schema] : Member(part, "properties").items()) {
      ParameterTypes::Parameter& parameter = found_.named[key];
      const uint8_t types = types_.Of(schema);
      if (!branch) {
        parameter.always = BothTypes(parameter.always, types);
      } else if (types != kJsonAny) {
        parameter.in_branches.emplace_back(*branch, types);
      }
    }
    for (const auto& [pattern, schema] : Member(part, "patternProperties").items()) {
      if (found_.patterns.size() == kMaxKeyPatterns || pattern.size() > kMaxKeyPatternBytes) continue;
      found_.patterns.emplace_back(pattern, types_.Of(schema));
    }
    for (const char* keyword : {"additionalProperties", "unevaluatedProperties"}) {
      if (const Schema& schema = Member(part, keyword); schema.is_object()) others_ |= types_.Of(schema);
    }
  }

  SchemaTypes types_;
  std::deque<std::pair<const Schema*, std::optional<size_t>>> open_;
  absl::flat_hash_set<const Schema*> visited_;
  ParameterTypes found_;
  uint8_t others_ = 0;
};

}  // namespace

uint8_t ParameterTypes::Of(std::string_view key, const ByName<std::string>& given) const {
  std::optional<uint8_t> types;
  if (const auto parameter = named.find(key); parameter != named.end()) {
    uint8_t in_any = 0;
    uint8_t in_fitting = 0;
    for (const auto& [branch, allowed] : parameter->second.in_branches) {
      const bool fits = std::ranges::all_of(given, [&](const auto& earlier) {
        const auto listed = branches[branch].find(earlier.first);
        return listed == branches[branch].end() || listed->second.contains(earlier.second);
      });
      in_any |= allowed;
      if (fits) in_fitting |= allowed;
    }
    types = BothTypes(parameter->second.always, in_fitting != 0 ? in_fitting : in_any);
  }
  for (const auto& [pattern, allowed] : patterns) {
    if (KeyMatches(pattern, key)) types = BothTypes(types.value_or(kJsonAny), allowed);
  }
  return types.value_or(others);
}

ToolTypes ReadToolTypes(const Schema& tools) {
  ToolTypes result;
  for (const Schema& tool : tools) {
    const Schema& function = SchemaTypes::Member(tool, "function");
    const Schema& name = SchemaTypes::Member(function, "name");
    result[name.is_string() ? name.get<std::string>() : ""] =
        ParameterFinder(SchemaTypes::Member(function, "parameters")).Run();
  }
  return result;
}

}  // namespace iskra
