// What the parsers know of the offered functions: their names and the JSON types of their parameters.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nlohmann/json_fwd.hpp"
#include "server/parsers/json_text.h"

namespace iskra {

template <typename Value>
using ByName = std::map<std::string, Value, std::less<>>;

struct ParameterTypes {
  struct Parameter {
    uint8_t always = kJsonAny;
    std::vector<std::pair<size_t, uint8_t>> in_branches;  // With the index of each.
  };

  // `given` has the text of the call's earlier parameters, which may rule out some branches.
  uint8_t Of(std::string_view key, const ByName<std::string>& given) const;

  ByName<Parameter> named;
  // For each alternative of the whole schema, the parameters that it allows only certain texts, and those.
  std::vector<ByName<std::set<std::string, std::less<>>>> branches;
  std::vector<std::pair<std::string, uint8_t>> patterns;
  uint8_t others = kJsonAny;
};

using ToolTypes = ByName<ParameterTypes>;

// `tools` is a list of {function: {name, parameters}}. Any schema will do, and a missing name reads as empty.
// Takes time linear in the size of `tools`.
ToolTypes ReadToolTypes(const nlohmann::ordered_json& tools);

}  // namespace iskra
